"""Gives images the labels that a tagger was taught. After an interruption, the same command carries on.

laso tag --tagger=tagger --images=photos --output=tags.csv
laso tag --tagger=tagger --images=photos --xmp --watch
"""

import io
import signal
import sys
import threading

from absl import flags

from laso_tf import cli
from laso_tf.errors import UserError
from laso_tf.tfrecords import table_flags

_TAGGER = flags.DEFINE_string("tagger", None, "The tagger's folder.", required=True)
_IMAGES = flags.DEFINE_string("images", None, cli.IMAGES_HELP, required=True)
_LABELS = flags.DEFINE_list("labels", None, "Write only these labels; by default all of the tagger's.")
_OUTPUT = flags.DEFINE_string(
    "output",
    None,
    "A .csv, .jsonl, .parquet or COCO .json file. With `-`, or nothing else to write, tags are printed.",
)
_FORMAT = flags.DEFINE_enum(
    "format",
    None,
    ["csv", "jsonl", "coco", "label_studio", "parquet"],
    "The output's format; by default its name says.",
)
_DOCUMENT_ROOT = flags.DEFINE_string(
    "document_root", None, "For Label Studio: the folder that it serves local files from."
)
_XMP = flags.DEFINE_bool("xmp", False, "Keep the labels as keywords in XMP sidecars beside the photos.")
_TAKE_OVER = flags.DEFINE_bool(
    "take_over",
    False,
    "With --xmp: from now on, correct the keywords that other taggers wrote for these labels.",
)
_RESTORE = flags.DEFINE_bool(
    "restore", False, "With --xmp: undo the changes of keywords that a photo manager may have made by itself."
)
_DRY_RUN = flags.DEFINE_bool("dry_run", False, "Write no file, and show how each sidecar would change.")
_GALLERY = flags.DEFINE_string("gallery", None, "An .html page to write, with each label's images.")
_FOLDERS = flags.DEFINE_string("folders", None, "A folder to fill with a folder of links for each label.")
_COPY = flags.DEFINE_bool("copy", False, "Fill --folders with copies, not links.")
_TRUTH = flags.DEFINE_string(
    "truth", None, "True labels to score against: anything that `laso convert` reads."
)
_JSON = flags.DEFINE_bool("json", False, "Print the summary, with the figures of --truth, as JSON.")
_STRICT = flags.DEFINE_bool("strict", False, "Stop at a file that cannot be read, and write no table.")
_WATCH = flags.DEFINE_bool("watch", False, "Keep running, and tag files as they arrive in the folder.")
_SETTLE = flags.DEFINE_float(
    "settle", 2, "With --watch: the seconds for which a file must not change, to count as whole."
)
_RAY = flags.DEFINE_string(
    "ray",
    None,
    "Tag a folder or a bucket with Ray: `local`, or a cluster's address.",
)
_WORKERS = flags.DEFINE_integer("workers", None, "Ray's workers; by default one a machine.", lower_bound=1)
_open_store = cli.declare_store_flags()


def main() -> None:
    from laso_tf.tagging.job import Job
    from laso_tf.tagging.request import Request

    request = Request(
        tagger=_TAGGER.value,
        images=_IMAGES.value,
        output=_OUTPUT.value,
        format=_FORMAT.value,
        xmp=_XMP.value,
        take_over=_TAKE_OVER.value,
        restore=_RESTORE.value,
        gallery=_GALLERY.value,
        folders=_FOLDERS.value,
        copy=_COPY.value,
        truth=_TRUTH.value,
        reading=table_flags.read_options(),
        labels=_LABELS.value,
        dry_run=_DRY_RUN.value,
        strict=_STRICT.value,
        json=_JSON.value,
        document_root=_DOCUMENT_ROOT.value,
        ray=_RAY.value,
        workers=_WORKERS.value,
        watch=_WATCH.value,
        settle=_SETTLE.value,
    )
    if request.prints_tags and isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")  # As in a file.
    report = sys.stderr if request.prints_tags else sys.stdout
    if request.watch:
        from laso_tf.tagger.tagger import Tagger
        from laso_tf.tagging.watching import Watcher

        watcher = Watcher(request, Tagger.open(request.tagger, store=_open_store()))
        print(watcher.run(_stop_on_signals()), file=report)
        return
    job = Job(request, _open_store())
    print(job.run(), file=report)
    if job.sidecars.failed:
        raise UserError(f"{job.sidecars.failed:,} photo(s) did not get their keywords, as named above.")


def _stop_on_signals() -> threading.Event:
    """The first Ctrl+C or SIGTERM sets the event, and a second Ctrl+C interrupts."""
    stop = threading.Event()

    def handle(*_: object) -> None:
        stop.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, handle)
    return stop


if __name__ == "__main__":
    cli.run(main)
