"""Finds images by example: `|` asks for what either image shows, `&` for what both do, and `-` takes away.

laso search --images=photos --query='a.jpg - (b.jpg & c.jpg)'

A name is a path, or the end of the path of one of --images. Put one with spaces or signs in double quotes.
"""

import sys

from absl import flags

from laso_tf import cli

_IMAGES = flags.DEFINE_string("images", None, "The folder or dataset to search.", required=True)
_QUERIES = flags.DEFINE_multi_string("query", None, "An expression over images.", required=True)
_RUN = flags.DEFINE_string("run", None, "A run, for its backbone and its learned operators.")
_TOP = flags.DEFINE_integer("top", 10, "How many images to give.", 1)
_SCORES = flags.DEFINE_bool("scores", False, "Print each image's score, and a tab, before its path.")
_GALLERY = flags.DEFINE_string("gallery", None, "An .html page to write, with the images.")
_BACKBONE = flags.DEFINE_string(
    "backbone", None, "A pretrained backbone; by default dinov2_small, or the run's."
)
_open_store = cli.declare_store_flags()


def main() -> None:
    from laso_tf import progress
    from laso_tf.backbones.backbone import Backbone
    from laso_tf.searching import queries
    from laso_tf.tagging import gallery

    if _GALLERY.value:
        gallery.check_output(_GALLERY.value)
    backbone, store = Backbone(_BACKBONE.value) if _BACKBONE.value else None, _open_store()
    answers = queries.answer(_QUERIES.value, _IMAGES.value, _TOP.value, _RUN.value, backbone, store)
    listings = [
        "\n".join(
            f"{match.score:.4f}\t{match.image}" if _SCORES.value else match.image for match in answer.matches
        )
        for answer in answers
    ]
    sys.stdout.reconfigure(errors="surrogateescape")  # type: ignore[union-attr]  # File names need not be UTF-8.
    print("\n\n".join(listings))
    if _GALLERY.value:
        sections = [answer.section() for answer in answers]
        gallery.write(_GALLERY.value, f"Search in {_IMAGES.value}", sections, store.folder)
        progress.note(f"Saved {_GALLERY.value}")


if __name__ == "__main__":
    cli.run(main)
