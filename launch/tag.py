"""Gives images the labels that a tagger was taught. After an interruption, the same command carries on.

laso tag --tagger=tagger --images=photos --output=tags.csv
"""

import io
import sys
from typing import TYPE_CHECKING, Any

from absl import flags

from laso_tf import cli
from laso_tf.errors import UserError

if TYPE_CHECKING:
    from laso_tf.tagging.job import Request

_TAGGER = flags.DEFINE_string("tagger", None, "The tagger's folder.", required=True)
_IMAGES = flags.DEFINE_string("images", None, "A folder, a dataset or one image.", required=True)
_LABELS = flags.DEFINE_list("labels", None, "Write only these labels; by default all of the tagger's.")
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
_RAY = flags.DEFINE_string(
    "ray",
    None,
    "Tag a folder or a bucket into a .parquet --output with Ray: `local`, or a cluster's address.",
)
_WORKERS = flags.DEFINE_integer("workers", None, "Ray's workers; by default one a machine.", lower_bound=1)
_open_store = cli.declare_store_flags()


def main() -> None:
    from laso_tf.tagging.job import Job, Request

    request = Request(
        tagger=_TAGGER.value,
        images=_IMAGES.value,
        output=_OUTPUT.value,
        format=_FORMAT.value,
        xmp=_XMP.value,
        gallery=_GALLERY.value,
        truth=_TRUTH.value,
        labels=_LABELS.value,
        dry_run=_DRY_RUN.value,
        document_root=_DOCUMENT_ROOT.value,
    )
    if _RAY.value:
        return _run_on_ray(request, _RAY.value)
    if _WORKERS.value:
        raise UserError(
            "--workers counts Ray's workers. Pass --ray too, or leave it out: all cores are used."
        )
    if request.prints_tags and isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(
            encoding="utf-8", errors="backslashreplace", newline=""
        )  # As --output has them.
    job = Job(request, _open_store())
    print(job.run(), file=sys.stderr if request.prints_tags else sys.stdout)
    if job.sidecars_failed:
        raise UserError(f"{job.sidecars_failed:,} photo(s) did not get their keywords, as named above.")


def _run_on_ray(request: "Request", address: str) -> None:
    from laso_tf.tagging import ray_job
    from laso_tf.tagging.batches import BatchTagger
    from laso_tf.tagging.job import unfamiliar_note

    others = [
        f"--{name}" for name in ("format", "xmp", "gallery", "truth", "dry_run") if getattr(request, name)
    ]
    if others or not request.output:
        cure = f"Leave out {' and '.join(others)}" if others else "Give --output=tags.parquet"
        raise UserError(f"--ray writes one Parquet file, and nothing else. {cure}.")
    store: dict[str, Any] = {name: flags.FLAGS[name].value for name in ("cache_dir", "cache_gb", "engine")}
    tagger = BatchTagger(request.load_tagger(), **store)
    outcome = ray_job.tag_to_parquet(tagger, request.images, request.output, address, _WORKERS.value)
    skipped = f" {outcome.unreadable:,} more cannot be read, as named above." if outcome.unreadable else ""
    print(f"Tagged {outcome.tagged:,} images.{skipped}")
    if outcome.unfamiliar:
        print(unfamiliar_note(outcome.unfamiliar))
    print(f"Saved {ray_job.without_secrets(request.output)}")


if __name__ == "__main__":
    cli.run(main)
