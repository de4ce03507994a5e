"""What Bazel's built-in toolchains load from rules_java. The rules themselves are native."""

def java_import(**kwargs):
    native.java_import(**kwargs)

def java_runtime(**kwargs):
    native.java_runtime(**kwargs)
