# Third-party packages come from the Python on PATH: install requirements.txt into it first.

# Launchers live beside the library but are imported from inside it, as they are once installed.
LAUNCHER_FILES = glob([
    "launch/*.py",
    "launch/recipes/*.flags",
    "tfrecords/*.py",
])

[genrule(
    name = "place_" + path.replace("/", "_"),
    srcs = [path],
    outs = ["laso_tf/" + path],
    cmd = "cp $< $@",
) for path in LAUNCHER_FILES]

py_library(
    name = "library",
    srcs = glob(["laso_tf/**/*.py"]) + ["laso_tf/" + path for path in LAUNCHER_FILES if path.endswith(".py")],
    data = glob(["laso_tf/**"], exclude = ["**/*.py", "**/*.pyc"]) + ["laso_tf/" + path for path in LAUNCHER_FILES if path.endswith(".flags")],
    imports = ["."],
    visibility = ["//visibility:public"],
)

# bazel run //:train -- --help
[py_binary(
    name = path.split("/")[1][:-len(".py")],
    srcs = [path],
    legacy_create_init = False,
    main = path,
    deps = [":library"],
) for path in glob(
    [
        "launch/*.py",
        "tfrecords/*.py",
    ],
    exclude = [
        "*/__init__.py",
        "*/*_flags.py",
    ],
)]

# One test target for each folder of tests: bazel test //:operators_test
[py_test(
    name = folder + "_test",
    size = "large",
    srcs = glob(["tests/**/*.py"]),
    args = ["tests/" + folder],
    data = ["pyproject.toml"] + glob(["*.md", "benchmarks/**/*.py", "docs/*.md"]) + glob(["tests/**"], exclude = ["**/*.py", "**/*.pyc"]),
    legacy_create_init = False,
    main = "tests/main.py",
    deps = [":library"],
) for folder in {path.split("/")[1]: None for path in glob(["tests/*/**/test_*.py"])}]
