"""`laso search`: from typed queries and a user's images to ranked images, or to words."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from laso_tf import paths, progress
from laso_tf.backbones import text
from laso_tf.backbones.backbone import Backbone, agreed, pretrained
from laso_tf.backbones.extractor import Extractor, Found
from laso_tf.clips.reader import ClipReader
from laso_tf.data import listing, sources
from laso_tf.data.refs import ImageRef
from laso_tf.data.sources import Images, Path
from laso_tf.embeddings.store import FeatureStore
from laso_tf.errors import UserError
from laso_tf.features import Features
from laso_tf.operators import expressions
from laso_tf.operators.expressions import Expression, Words
from laso_tf.runs.run import Run
from laso_tf.searching import algebra
from laso_tf.searching.index import Index, Match, label_named, language_of
from laso_tf.tagger.tagger import Tagger, opened

TOP = 10


@dataclasses.dataclass(frozen=True)
class Result:
    """The query's own images are never among its matches."""

    query_images: list[ImageRef]
    matches: list[Match]


def search(
    query: str | Images,
    images: Images,
    *,
    top: int | None = None,
    min_probability: float | None = None,
    exact: bool = False,
    examples: Mapping[str, Images] | None = None,
    tagger: Tagger | Path | None = None,
    run: Path | None = None,
    backbone: Backbone | str | None = None,
    language: str | None = None,
    store: FeatureStore | None = None,
) -> list[Match]:
    """The images that best match an expression such as `a.jpg - {cage}` or `{dog} + {frisbee}`, the best first.

    Args:
        query: the expression, or one image. A name in it is a key of `examples`, a path, or the end of the path
            of one of `images`.
        images: a folder, a dataset, files, or images in memory. A match's `row` is its place among them,
            and in a video its `time` is that of the best frame.
        top: how many at most. It is 10 by default, or unlimited with `min_probability`.
        min_probability: leaves out images that are less likely to show what the query's words ask for.
        examples: images for the query to name, such as `{"a": pil_image}`.
        exact: reads the regions of every image. Otherwise words read those of the likeliest tenth.
        tagger: words that name one of its labels mean that label. It gives its backbone.
        run: it gives its backbone and its learned operators.
        backbone: one, or its name. By default it is the tagger's, the run's, or SigLIP 2.
        language: that of the words, such as `de`. By default it is the tagger's, or English.
    """
    if not isinstance(query, str):
        examples = {"query": query}
        query = "query"
    searcher = Searcher([expressions.parse(query)], images, examples, tagger, run, backbone, store, language)
    return searcher.results(top, min_probability, exact)[0].matches


def explain(
    query: str | Images,
    images: Images = (),
    *,
    top: int = 5,
    examples: Mapping[str, Images] | None = None,
    language: str | None = None,
    store: FeatureStore | None = None,
) -> list[str]:
    """Up to `top` words for what an expression holds, the strongest first. `images` only serve to find names."""
    if not isinstance(query, str):
        examples = {"query": query}
        query = "query"
    return Searcher(
        [expressions.parse(query)], images, examples, store=store, language=language
    ).explanations(top)[0]


class Searcher:
    """Answers several queries with one read of the embeddings. It refuses a bad one before any long work."""

    def __init__(
        self,
        queries: Sequence[Expression],
        images: Images,
        examples: Mapping[str, Images] | None = None,
        tagger: Tagger | Path | None = None,
        run: Path | None = None,
        backbone: Backbone | str | None = None,
        store: FeatureStore | None = None,
        language: str | None = None,
    ) -> None:
        self._queries = queries
        self._tagger = None if tagger is None else opened(tagger)
        self._language = language_of(language, self._tagger)
        self._run = None if run is None else Run.open(paths.expanded(run))
        backbones = {
            "--run": self._run.backbone if self._run else None,
            "--tagger": self._tagger.backbone if self._tagger else None,
            "--backbone": pretrained(backbone) if backbone else None,
        }
        self._extractor = Extractor(agreed(backbones) if any(backbones.values()) else text.SIGLIP, store)

        for query in queries:
            algebra.refuse_intersection_of_words(query)
        terms = dict.fromkeys(words for query in queries for words in expressions.words(query))
        self._texts = [
            term for term in terms if not (self._tagger and label_named(self._tagger.predictor, term))
        ]
        for words in self._texts:
            algebra.require_text_tower(self._extractor.backbone, f"search for {{{words}}}")
            if self._tagger:
                progress.note(f"The tagger has no label {words!r}, so it is read as plain words.")

        self._images = sources.list_images(images)
        self._query_images = {
            name: _single_image(name, examples[name])
            if examples and name in examples
            else _find(name, self._images)
            for query in queries
            for name in expressions.names(query)
        }

    def results(self, top: int | None, min_probability: float | None, exact: bool) -> list[Result]:
        if top is not None and top < 1:
            raise UserError(f"--top is {top}. Ask for at least one image.")
        if min_probability is not None:
            if not 0 <= min_probability <= 1:
                raise UserError(f"--min_probability is {min_probability}. Give a number from 0 to 1.")
            if not all(map(expressions.words, self._queries)):
                raise UserError("Only words and labels have a probability. Add some, or cut off with --top.")
        refs, features = self._embed_query_images()
        with ThreadPoolExecutor(1) as pool:
            caching = pool.submit(self._cache_text_embeddings)
            found = ClipReader(self._extractor).read_through(self._extractor.features(self._images))
            caching.result()
        found.note_unreadable()
        if not found.images:
            raise UserError("None of the images could be read. Give a folder of images, or a dataset.")

        index = Index(found.images, found.features.vectors, self._run, self._extractor)
        top = top or (TOP if min_probability is None else len(index))
        results = []
        for expression in self._queries:
            query_images = [refs[name] for name in expressions.names(expression)]
            without = [row for image in query_images for row in index.rows_of(image.digest)]
            query = index.query(expression, features, self._tagger, self._language)
            matches = index.search(query, top, without, min_probability or 0, exact)
            results.append(Result(query_images, [_with_input_row(match, found) for match in matches]))
        return results

    def explanations(self, top: int) -> list[list[str]]:
        algebra.require_text_tower(self._extractor.backbone, "explain a query")
        index = Index.empty(self._extractor)
        _, features = self._embed_query_images()
        queries = (index.query(each, features, self._tagger, self._language) for each in self._queries)
        return [index.explain(query, top) for query in queries]

    def _cache_text_embeddings(self) -> None:
        if self._texts:
            encoder = text.TextEncoder(self._extractor.backbone, self._extractor.store)
            encoder.embed_labels([text.LabelText(words, language=self._language) for words in self._texts])

    def _embed_query_images(self) -> tuple[dict[str, ImageRef], dict[str, Features]]:
        """By name: each image with its digest, and its features."""
        names = list(self._query_images)
        found = self._extractor.features(list(self._query_images.values()), patches=True).refuse_unreadable()
        features = {name: found.features.take(slice(row, row + 1)) for row, name in enumerate(names)}
        return dict(zip(names, found.images, strict=True)), features


def of_text(words: str) -> Expression:
    """Words as they were typed, in which no sign means anything."""
    if not words.strip():
        raise UserError("The text to search for is empty. Give some words.")
    return Words(" ".join(words.split()))


def _with_input_row(match: Match, found: Found) -> Match:
    """The index leaves out unreadable images, but the caller's rows count them."""
    return dataclasses.replace(match, row=int(found.rows[match.row]))


def _single_image(name: str, given: Images) -> ImageRef:
    if len(listed := sources.list_images(given)) != 1:
        raise UserError(
            f"{name!r} stands for {len(listed)} images. Give one, and join several with `|` or `&`."
        )
    return listed[0]


def _find(name: str, images: Sequence[ImageRef]) -> ImageRef:
    """The file at that path, or else the one image whose path ends with it."""
    path = os.path.normpath(os.path.expanduser(name))
    if os.path.isfile(path):
        return ImageRef(path, os.path.abspath(path))
    candidates = [image for image in images if (os.sep + image.name).endswith(os.sep + path)]
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        raise UserError(
            f"{name} may be any of {listing.some([image.name for image in candidates])}. Give more of its path."
        )
    hint = " To subtract or add, put spaces around the sign." if {"-", "+"} & {*name} else ""
    hint += "" if listing.suffix(name) else f" Words go in braces: {{{name}}}."
    raise UserError(f"The query names {name!r}, which is neither a file nor one of the images.{hint}")
