"""`laso COMMAND`: finds the launcher, and gives every launcher the same help, errors and exit codes."""

import collections
import difflib
import importlib
import io
import os
import re
import sys
import textwrap
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

from absl import app, flags, logging

from laso_tf import cpus, paths
from laso_tf.embeddings import DEFAULT_MAX_GB, ENGINES
from laso_tf.errors import UserError

if TYPE_CHECKING:
    from laso_tf.embeddings.store import FeatureStore

# command: (package of its launcher, summary)
COMMANDS = {
    "demo": ("launch", "run the whole flow on generated scenes, offline"),
    "convert": ("tfrecords", "turn annotations and images into a dataset"),
    "describe": ("tfrecords", "show what a dataset holds"),
    "suggest": ("launch", "say what a folder holds, as a keyword file to edit and teach"),
    "teach": ("launch", "learn labels from their names, a few examples, or both"),
    "tag": ("launch", "give images the labels that a tagger was taught"),
    "show": ("launch", "list a tagger's labels, their quality and their examples"),
    "edit": (
        "launch",
        "rename, describe or remove a label, set its threshold, forget examples, undo or redo",
    ),
    "embed": ("launch", "write images' embeddings to a file"),
    "search": ("launch", "find images by words or by example, or say what a query holds"),
    "label": ("launch", "name, correct, check and write out tags on a local page"),
    "train": ("launch", "train a classifier and the three set operators"),
    "evaluate": ("launch", "score a run's operators by mAP and retrieval"),
    "fewshot": ("launch", "run the few-shot benchmark"),
    "active": ("launch", "run the benchmark of learning from yes-or-no answers"),
    "report": ("launch", "write one HTML page for one or more runs"),
    "reproduce": ("launch", "train, score and report the papers' tables"),
    "prepare": ("launch", "download and convert the networks now, for a container or offline use"),
    "export": ("launch", "write a SavedModel, or an ONNX or LiteRT model"),
    "serve": ("launch", "answer requests for an exported model over HTTP"),
}
IMAGES_HELP = (
    "A folder, a dataset, one image, or a .txt file with a path on each line (`-` for standard input)."
)
STRICTNESS_HELP = "For all labels, from -5 to 5. Above 0 gives fewer and surer tags, and below 0 more."
# absl keeps the last value of a repeated flag. For these, that would drop a user's images or labels in silence.
_SINGLE_FLAGS = (
    *("examples", "images", "unlabelled", "sidecars", "subtract", "input", "truth", "tagger"),
    *(
        "output",
        "gallery",
        "label",
        "labels",
        "rename",
        "describe",
        "threshold",
        "one_of",
        "group",
        "folders",
    ),
)
# In these, `~` is no folder. A query expands its own paths.
_TEXT_FLAGS = ("query", "text", "label_separator", "unknown_value")
_HELP_FLAGS = {"-h", "-help", "--help", "--helpshort", "--helpfull"}
_HELP_INDENT = 24
_CPUS = flags.DEFINE_integer(
    "cpus",
    None,
    f"CPUs to use; by default ${cpus.VARIABLE}, or all that the process is allowed.",
    lower_bound=1,
)


def main() -> NoReturn:
    """The `laso` entry point."""
    if len(sys.argv) > 2 and sys.argv[1] == "help":
        sys.argv[1:] = [sys.argv[2], "--help"]
    command = sys.argv[1] if len(sys.argv) > 1 else "help"
    if command == "help" or command in _HELP_FLAGS:
        print("usage: laso COMMAND [--flag=value ...]\n")
        print("\n".join(f"  {name:10}{summary}" for name, (_, summary) in COMMANDS.items()))
        print("\n`laso COMMAND --help` lists a command's flags.")
        sys.exit(0)
    if command == "--version":
        from importlib import metadata

        print(f"laso {metadata.version('laso-tf')}")
        sys.exit(0)
    if command not in COMMANDS:
        close = difflib.get_close_matches(command, COMMANDS, n=1)
        cure = f"Did you mean `laso {close[0]}`?" if close else "`laso --help` lists them."
        _fail("laso", f"there is no command {command!r}. {cure}", status=2)
    launcher = importlib.import_module(f"laso_tf.{COMMANDS[command][0]}.{command}")
    sys.argv[:2] = [f"laso {command}"]
    run(launcher.main)


def run(launcher_main: Callable[[], None]) -> NoReturn:
    """Parses the flags, then calls a launcher's `main`, which imports what is slow to load."""
    name = os.path.basename(sys.argv[0])
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Names need not fit the terminal's encoding.
        if sys.platform == "win32":  # Its files and pipes would get the ANSI code page.
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    logging.set_verbosity(logging.ERROR)
    try:
        if _HELP_FLAGS.intersection(sys.argv[1:]):
            print(_help(name, sys.modules[launcher_main.__module__].__doc__ or ""), flush=True)
            sys.exit(0)
        app.run(lambda _: launcher_main(), flags_parser=lambda argv: _parse(name, argv))
    except UserError as error:
        _fail(name, str(error))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        _fail(name, f"{error}. Check the path, its permissions and the free space.")
    except KeyboardInterrupt:
        _fail(name, "interrupted.", status=130)
    sys.exit(0)


def declare_store_flags() -> Callable[[], "FeatureStore"]:
    """For launchers that use features: declares the store's flags, and gives a way to open it by them."""
    folder = flags.DEFINE_string(
        "cache_dir", None, "Where features are stored; by default $LASO_CACHE_DIR or the user's cache folder."
    )
    max_gb = flags.DEFINE_float("cache_gb", DEFAULT_MAX_GB, "Size cap of the feature store.", lower_bound=0)
    engine = flags.DEFINE_enum("engine", "auto", ENGINES, "What runs the backbone.")

    def open_store() -> "FeatureStore":
        from laso_tf.embeddings.store import FeatureStore

        return FeatureStore(folder.value, max_gb.value, engine.value)

    return open_store


def _parse(name: str, argv: list[str]) -> list[str]:
    argv = [argv[0], *map(_with_underscores, argv[1:])]
    try:
        rest: list[str] = flags.FLAGS(argv)
    except flags.Error as error:
        _fail(name, f"{_explained(error, argv)}\n`{name} --help` lists the flags.", status=2)
    if rest[1:]:
        _fail(name, _unexpected(rest[1]), status=2)
    typed = collections.Counter(
        word.lstrip("-").partition("=")[0] for word in argv[1:] if word.startswith("-")
    )
    for flag in _SINGLE_FLAGS:
        if typed[flag] > 1 and flag in flags.FLAGS:
            _fail(
                name,
                f"--{flag} is given more than once, and takes one value. Run the command for each.",
                status=2,
            )
    if (
        "output" in flags.FLAGS
        and flags.FLAGS["output"].value == "-"
        and "`-`" not in flags.FLAGS["output"].help
    ):
        _fail(name, "this --output cannot be printed. Give a name in place of `-`.", status=2)
    _expand_home_folders()
    _keep_to_the_cpus()
    return rest


def _with_underscores(word: str) -> str:
    """`--dry-run` and `--no-browser` are `--dry_run` and `--nobrowser`."""
    if not word.startswith("--"):
        return word
    name, equals, value = word[2:].partition("=")
    prefix = "no" if name.startswith("no-") else ""
    flag = name.removeprefix("no-").replace("-", "_")
    return f"--{prefix}{flag}{equals}{value}" if flag in flags.FLAGS else word


def _unexpected(argument: str) -> str:
    return f"unexpected argument {argument!r}. Write flags as --name=value."


def _explained(error: flags.Error, argv: list[str]) -> str:
    """absl says of a missing flag only that it "must have a value other than None"."""
    missing = [
        f"--{name} is required. {flags.FLAGS[name].help}"
        for name in flags.FLAGS
        if f"Flag --{name} must have a value" in str(error)
    ]
    if not missing:
        return str(error)
    if argv[1:] and not argv[1].startswith("-"):
        missing.insert(0, _unexpected(argv[1]))
    return "\n".join(missing)


def _expand_home_folders() -> None:
    for name in flags.FLAGS:
        flag = flags.FLAGS[name]
        if not flag.present or name in _TEXT_FLAGS:
            continue
        if isinstance(flag.value, str):
            flag.value = paths.expanded(flag.value)
        elif isinstance(flag.value, list):
            flag.value = [paths.expanded(item) if isinstance(item, str) else item for item in flag.value]


def _keep_to_the_cpus() -> None:
    """Through the environment, which reaches child processes, and BLAS before it has started its threads."""
    if _CPUS.value:
        os.environ[cpus.VARIABLE] = str(_CPUS.value)
    if cpus.count() < cpus.visible():
        for name in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS":
            os.environ.setdefault(name, str(cpus.count()))


def _help(name: str, description: str) -> str:
    """The launcher's own flags come first, in the order of their definition."""
    lines = [f"usage: {name} [--flag=value ...]\n", description.strip(), "\nflags:"]
    for module, defined in reversed(flags.FLAGS.flags_by_module_dict().items()):
        if not module.startswith("absl."):
            lines += map(_flag_help, defined)
    return "\n".join(lines)


def _flag_help(flag: flags.Flag) -> str:
    """absl's own listing ends nearly every flag with lines such as `(default: '[]')`."""
    usage, text = (
        f"--{flag.name}",
        flag.help.removesuffix(";\n    repeat this option to specify a list of values"),
    )
    if flag.boolean and flag.default is not False:
        usage = f"--[no]{flag.name}"
    if choices := re.match(r"<(.+?)>: ", text):
        usage, text = f"{usage}={choices[1]}", text[choices.end() :]
    if isinstance(flag, flags.MultiFlag) and "Repeat" not in text:
        text += " Repeatable."
    if flag.default is not False and flag.default not in (None, "", []):
        default = (
            f"{flag.default:g}" if isinstance(flag.default, float) else str(flag.default_as_str).strip("'")
        )
        text += f" Default: {default}."
    if len(usage) < _HELP_INDENT - 3:
        return textwrap.fill(
            text, 100, initial_indent=f"  {usage:{_HELP_INDENT - 2}}", subsequent_indent=" " * _HELP_INDENT
        )
    return f"  {usage}\n" + textwrap.indent(textwrap.fill(text, 100 - _HELP_INDENT), " " * _HELP_INDENT)


def _fail(name: str, message: str, status: int = 1) -> NoReturn:
    print(f"{name}: {message}", file=sys.stderr)
    sys.exit(status)
