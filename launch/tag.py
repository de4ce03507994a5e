"""Gives images the labels that a tagger was taught. After an interruption, the same command carries on.

laso tag --tagger=tagger --images=photos --output=tags.csv
"""

import io
import sys

from absl import flags

from laso_tf import cli

_TAGGER = flags.DEFINE_string("tagger", None, "The tagger's folder.", required=True)
_IMAGES = flags.DEFINE_string("images", None, "A folder, a dataset or one image.", required=True)
_OUTPUT = flags.DEFINE_string(
    "output", None, "A .csv, .jsonl or COCO .json file. With nothing else to write, the tags are printed."
)
_FORMAT = flags.DEFINE_enum(
    "format", None, ["csv", "jsonl", "coco", "label_studio"], "The output's format; by default its name says."
)
_DOCUMENT_ROOT = flags.DEFINE_string(
    "document_root", None, "For Label Studio: the folder that it serves local files from."
)
_XMP = flags.DEFINE_bool("xmp", False, "Keep the labels as keywords in XMP sidecars beside the photos.")
_DRY_RUN = flags.DEFINE_bool("dry_run", False, "Write no file, and show how each sidecar would change.")
_GALLERY = flags.DEFINE_string("gallery", None, "An .html page to write, with each label's images.")
_TRUTH = flags.DEFINE_string(
    "truth", None, "True labels to score against: anything that `laso convert` reads."
)
_open_store = cli.declare_store_flags()


def main() -> None:
    from laso_tf.errors import UserError
    from laso_tf.tagging.job import Job, Request

    request = Request(
        tagger=_TAGGER.value,
        images=_IMAGES.value,
        output=_OUTPUT.value,
        format=_FORMAT.value,
        xmp=_XMP.value,
        gallery=_GALLERY.value,
        truth=_TRUTH.value,
        dry_run=_DRY_RUN.value,
        document_root=_DOCUMENT_ROOT.value,
    )
    if request.prints_tags and isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(
            encoding="utf-8", errors="backslashreplace", newline=""
        )  # As --output has them.
    job = Job(request, _open_store())
    print(job.run(), file=sys.stderr if request.prints_tags else sys.stdout)
    if job.sidecars_failed:
        raise UserError(f"{job.sidecars_failed:,} photo(s) did not get their keywords, as named above.")


if __name__ == "__main__":
    cli.run(main)
