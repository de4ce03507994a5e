"""Says what a folder holds, as a keyword file to edit and then teach.

laso suggest --images=photos > keywords.txt
laso teach --keywords=keywords.txt --unlabelled=photos --output=tagger
"""

import sys
from typing import TYPE_CHECKING

from absl import flags

from laso_tf import cli

if TYPE_CHECKING:
    from laso_tf.suggesting.suggestions import Suggestions

_PICTURES_IN_A_ROW = 5

_IMAGES = flags.DEFINE_string("images", None, cli.IMAGES_HELP, required=True)
_GALLERY = flags.DEFINE_string("gallery", None, "An .html page to write, with images of each keyword.")
_BACKBONE = flags.DEFINE_string(
    "backbone", None, "The backbone that you will teach with; by default siglip2_base."
)
_open_store = cli.declare_store_flags()


def main() -> None:
    from laso_tf import progress
    from laso_tf.data import listing
    from laso_tf.suggesting import suggestions

    if _GALLERY.value:
        from laso_tf.tagging import gallery

        gallery.check_output(_GALLERY.value)
    store = _open_store()
    found = suggestions.suggest(_IMAGES.value, backbone=_BACKBONE.value, store=store)
    print(found, flush=True)
    if found and not sys.stdout.isatty():
        count = listing.counted(len(found), "keyword")
        progress.note(f"Suggested {count}. Edit the list, then give it to `laso teach --keywords`.")
    if _GALLERY.value:
        _write_gallery(_GALLERY.value, found, store.folder)
        progress.note(f"Saved {_GALLERY.value}")


def _write_gallery(path: str, found: "Suggestions", cache_folder: str) -> None:
    from laso_tf.tagging import gallery

    sections = []
    for keyword in found:
        tiles = [gallery.Tile(image, "") for image in found.images(keyword)]
        best, rest = tiles[:_PICTURES_IN_A_ROW], tiles[_PICTURES_IN_A_ROW:]
        rows = {"Best matches": best, "Just tagged": rest[-_PICTURES_IN_A_ROW:]}
        sections.append(
            gallery.Section(keyword.name, f"On {len(tiles):,} of {len(found.sample):,} images.", rows)
        )
    gallery.write(path, f"Keywords for {_IMAGES.value}", sections, cache_folder)


if __name__ == "__main__":
    cli.run(main)
