"""Finds images and videos by words and by example. `+` or `|` asks for both, `&` for what two share, `-` takes away.

laso search --images=photos --text='a dog on a beach'
laso search --images=photos --query='a.jpg - {cage}'
laso search --explain --query='lion.jpg & bear.jpg'

Words go in braces. A name is a path, or the end of the path of one of --images; put one with spaces or signs
in double quotes.
"""

import sys
from typing import TYPE_CHECKING

from absl import flags

from laso_tf import cli
from laso_tf.errors import UserError

if TYPE_CHECKING:
    from laso_tf.searching.queries import Result

_MAX_GALLERY_IMAGES = 2000

_IMAGES = flags.DEFINE_string("images", None, "The folder or dataset to search.")
_QUERIES = flags.DEFINE_multi_string("query", [], "An expression over images and {words}.")
_TEXTS = flags.DEFINE_multi_string("text", [], "Words to search for, just as they are.")
_EXPLAIN = flags.DEFINE_bool("explain", False, "Say in words what each query holds, instead of searching.")
_TAGGER = flags.DEFINE_string("tagger", None, "A tagger, whose labels can then stand in braces.")
_RUN = flags.DEFINE_string("run", None, "A run, for its backbone and its learned operators.")
_TOP = flags.DEFINE_integer(
    "top", None, "How many to give; by default 10 images, all with --min_probability, or 5 words.", 1
)
_MIN_PROBABILITY = flags.DEFINE_float(
    "min_probability", None, "Leave out images less likely to show what the words ask for.", 0, 1
)
_EXACT = flags.DEFINE_bool(
    "exact", False, "Read the regions of every image, not only of the likeliest tenth."
)
_SCORES = flags.DEFINE_bool("scores", False, "Print each image's score, and a tab, before its path.")
_TIMES = flags.DEFINE_bool(
    "times",
    False,
    "Print the seconds of a video's best frame, or nothing for an image, and a tab, before its path.",
)
_LANGUAGE = flags.DEFINE_string(
    "language", None, "Of the words, such as de; by default the tagger's, or English."
)
_GALLERY = flags.DEFINE_string("gallery", None, "An .html page to write, with the images.")
_BACKBONE = flags.DEFINE_string(
    "backbone", None, "A pretrained backbone; by default siglip2_base, or the run's or the tagger's."
)
_open_store = cli.declare_store_flags()


def main() -> None:
    from laso_tf import progress
    from laso_tf.operators import expressions
    from laso_tf.searching import queries

    parsed = [*map(expressions.parse, _QUERIES.value), *map(queries.of_text, _TEXTS.value)]
    if not parsed:
        raise UserError("Say what to search for, with --text='a dog' or --query='a.jpg - {cage}'.")
    if _EXPLAIN.value and (
        _GALLERY.value or _SCORES.value or _TIMES.value or _MIN_PROBABILITY.value is not None
    ):
        raise UserError(
            "--explain finds no images. Leave out --gallery, --scores, --times and --min_probability."
        )
    if not (_IMAGES.value or _EXPLAIN.value):
        raise UserError("Say where to search, with --images=FOLDER.")
    if _GALLERY.value:
        from laso_tf.tagging import gallery

        gallery.check_output(_GALLERY.value)
    store = _open_store()
    searcher = queries.Searcher(
        parsed, _IMAGES.value or (), None, _TAGGER.value, _RUN.value, _BACKBONE.value, store, _LANGUAGE.value
    )
    if _EXPLAIN.value:
        print("\n".join(", ".join(words) for words in searcher.explanations(_TOP.value or 5)))
        return
    results = searcher.results(_TOP.value, _MIN_PROBABILITY.value, _EXACT.value)
    sys.stdout.reconfigure(errors="surrogateescape")  # type: ignore[union-attr]  # File names need not be UTF-8.
    sys.stdout.write("\n".join(map(_listing, results)))
    by_query = list(zip([*_QUERIES.value, *_TEXTS.value], results, strict=True))
    for typed, result in by_query:
        if not result.matches:
            progress.note(f"No image matches {typed!r}.")
    if _GALLERY.value:
        _write_gallery(_GALLERY.value, by_query, store.folder)
        progress.note(f"Saved {_GALLERY.value}")


def _listing(result: "Result") -> str:
    """A line for each match."""
    lines = []
    for match in result.matches:
        cells = [f"{match.score:.4f}"] if _SCORES.value else []
        cells += ["" if match.time is None else f"{match.time:.2f}"] if _TIMES.value else []
        lines.append("\t".join([*cells, match.image]) + "\n")
    return "".join(lines)


def _write_gallery(path: str, by_query: "list[tuple[str, Result]]", cache_folder: str) -> None:
    from laso_tf.tagging import gallery

    sections = []
    for typed, result in by_query:
        shown = result.matches[:_MAX_GALLERY_IMAGES]
        rows = {
            "The query's images": [gallery.Tile(image, "") for image in result.query_images],
            "Matches": [gallery.Tile(match.source, f"{match.score:.2f}") for match in shown],
        }
        sections.append(gallery.Section(typed, "", rows))
    gallery.write(path, f"Search in {_IMAGES.value}", sections, cache_folder)


if __name__ == "__main__":
    cli.run(main)
