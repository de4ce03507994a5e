"""What Bazel's built-in toolchains load from rules_cc. The rules themselves are native."""

def cc_toolchain(**kwargs):
    native.cc_toolchain(**kwargs)

def cc_toolchain_suite(**kwargs):
    native.cc_toolchain_suite(**kwargs)
