"""The functions of `laso_tf`. Each takes a `Tagger` or its folder, and calls the tagger's methods."""

import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from laso_tf import paths
from laso_tf.backbones.backbone import Backbone, pretrained
from laso_tf.backbones.extractor import Extractor
from laso_tf.backbones.text import SIGLIP, TextEncoder
from laso_tf.data import sources
from laso_tf.data.options import ReadOptions
from laso_tf.data.refs import ImageRef
from laso_tf.data.sources import Images, Path
from laso_tf.embeddings.store import FeatureStore
from laso_tf.errors import UserError
from laso_tf.runs.run import Run
from laso_tf.tagger import keyword_list, teaching
from laso_tf.tagger.examples import Examples
from laso_tf.tagger.keyword_list import Keywords
from laso_tf.tagger.prediction import Tags
from laso_tf.tagger.tagger import Tagger, opened
from laso_tf.tagging.sidecars import lessons


def load(path: Path) -> Tagger:
    """Opens the tagger in a folder."""
    return Tagger.open(path)


def teach(
    examples: Examples | None = None,
    *,
    name: teaching.Names = (),
    keywords: Keywords | None = None,
    language: str | None = None,
    unlabelled: Images | None = None,
    output: Tagger | Path | None = None,
    origin: str | None = None,
    sidecars: Images | None = None,
    trust_keywords: bool = False,
    subtract: Images | None = None,
    run: Path | None = None,
    backbone: Backbone | str | None = None,
    names: str | None = None,
    known_classifiers: bool = True,
    one_of: str | None = None,
    or_none: bool | None = None,
    synonyms: Mapping[str, Sequence[str]] | None = None,
    strictness: float | None = None,
    reading: ReadOptions | None = None,
    store: FeatureStore | None = None,
) -> Tagger:
    """`laso teach`. The other arguments are those of `Tagger.teach`.

    Args:
        output: a folder to save the tagger in. A tagger that is there, or is given, is taught more.
        sidecars: photos whose keywords a person has corrected since `tag --xmp`. A new tagger learns their own
            keywords, or those that are named.
        trust_keywords: learns from their keywords even where nothing shows that a person edited those.
        run: a trained run, for its backbone and, without `unlabelled`, its training images.
        known_classifiers: False is `names="ignore"`.
    """
    tagger = output if isinstance(output, Tagger) else Tagger(output, store=store)
    trained = None if run is None else Run.open(paths.expanded(run))
    chosen = teaching.choose_backbone(tagger.backbone if tagger.exists else None, trained, backbone)
    lesson = None
    if sidecars is not None:
        if not (tagger.exists or examples is None):
            raise UserError(
                "A new tagger starts from --sidecars or from --examples. Teach one after the other."
            )
        keywords = list(keywords) if isinstance(keywords, Iterator) else keywords  # They are read twice.
        named = _named(name, keywords, reading) if examples is None else []
        sidecars = sources.list_images(sidecars)
        uses_names = known_classifiers and names != "ignore"
        lesson = lessons.read(
            tagger, sidecars, chosen, named, trust=trust_keywords, uses_names=uses_names, language=language
        )
        if new := lesson.new_labels:
            examples, keywords = new.examples, new.keywords or keywords
            reading = dataclasses.replace(reading or ReadOptions(), absent="unknown")
            strictness = new.strictness if strictness is None else strictness
        if unlabelled is None and not tagger.exists:
            unlabelled = sidecars
    elif trust_keywords:
        raise UserError("--trust_keywords is for --sidecars. Give those photos too.")
    if not (tagger.exists or examples is not None or name or keywords is not None):
        raise UserError("There is nothing to teach. Give a --name, --keywords or --examples.")
    if trained and unlabelled is None and not tagger.predictor.unlabelled:
        unlabelled = teaching.training_images(trained)
    tagger.teach(
        examples,
        name=name,
        keywords=keywords,
        language=language,
        unlabelled=unlabelled,
        origin=origin,
        corrections=lesson.edits.answers if lesson and lesson.edits else None,
        subtract=subtract,
        backbone=chosen if backbone or trained else None,
        names=names if known_classifiers else "ignore",
        one_of=one_of,
        or_none=or_none,
        synonyms=synonyms,
        strictness=strictness,
        reading=reading,
    )
    if lesson:
        lesson.remember(tagger)
        tagger.changes[:0] = lesson.report()
    return tagger


def _named(name: teaching.Names, keywords: Keywords | None, reading: ReadOptions | None) -> list[str]:
    encoding = reading.encoding if reading else None
    listed = [] if keywords is None else keyword_list.read(keywords, encoding).keywords
    return [*teaching.descriptions(name), *(keyword.name for keyword in listed)]


def tag(
    tagger: Tagger | Path,
    images: Images,
    *,
    labels: str | Sequence[str] | None = None,
    store: FeatureStore | None = None,
) -> Iterator[Tags]:
    """`Tagger.tag`: a row for every input, in order."""
    return opened(tagger, store).tag(images, labels)


def ask(
    tagger: Tagger | Path,
    images: Images,
    count: int = 5,
    *,
    labels: str | Sequence[str] | None = None,
    store: FeatureStore | None = None,
) -> dict[str, list[ImageRef]]:
    """`Tagger.ask`: for each label, the images whose answers should teach it most."""
    return opened(tagger, store).ask(images, count, labels=labels)


def show(tagger: Tagger | Path, label: str | None = None, *, in_full: bool = False) -> str:
    """`Tagger.show`: a table of the labels and their quality or, for one label, its annotations too."""
    return opened(tagger).show(label, in_full=in_full)


def edit(
    tagger: Tagger | Path,
    label: str | None = None,
    *,
    precision: float | str | None = None,
    truth: Path | None = None,
    images: Path | None = None,
    reading: ReadOptions | None = None,
    undo: bool = False,
    redo: bool = False,
    purge: bool = False,
    store: FeatureStore | None = None,
    **changes: Any,
) -> Tagger:
    """`laso edit`: `Tagger.edit`, `check`, `undo`, `redo` or `purge`. `images` is `truth`'s folder."""
    is_check = any(value is not None for value in (precision, truth, images))
    is_edit = changes.get("remove") or any(
        value is not None for name, value in changes.items() if name != "remove"
    )
    count = sum([is_check, is_edit, undo, redo, purge])
    if is_check and (precision is None or truth is None or count > 1):
        raise UserError("Give --precision with --truth, and with no other change.")
    if count != 1:
        raise UserError(
            "Give --undo, --redo or --purge by itself, or a change such as --rename. `laso edit --help` lists them."
        )
    tagger = tagger if isinstance(tagger, Tagger) else Tagger.open(tagger, store=store)
    if precision is not None and truth is not None:
        reading = reading or ReadOptions()
        if images is not None:
            reading = dataclasses.replace(reading, images=os.fspath(images))
        return tagger.check(precision, truth, label=label, reading=reading)
    if is_edit:
        return tagger.edit(label, **changes)
    return tagger.undo() if undo else tagger.redo() if redo else tagger.purge()


def embed(
    images: Images | None = None,
    *,
    text: str | Sequence[str] | None = None,
    backbone: Backbone | str | None = None,
    store: FeatureStore | None = None,
) -> np.ndarray:
    """(inputs, d) float32 embeddings of images, or of texts. An image that cannot be read gets a row of NaN.

    Under the default backbone both kinds have unit length and share one space, so their product is a cosine.
    """
    if (images is None) == (text is None):
        raise UserError("Give either images or text to embed.")
    backbone = pretrained(backbone) if backbone else SIGLIP
    if images is None:
        if not backbone.reads_text:
            raise UserError(f"{backbone.name} has no text tower. Use {SIGLIP.name}, the default.")
        return TextEncoder(backbone, store or FeatureStore()).encode(
            [text] if isinstance(text, str) else text or []
        )
    listed = sources.list_images(images)
    extractor = Extractor(backbone, store)
    found = (extractor if store else extractor.unstored_if_in_memory(listed)).features(listed)
    if not found.images:
        found.refuse_unreadable()
    found.note_unreadable()
    vectors = np.full((len(listed), found.features.vectors.shape[1]), np.nan, np.float32)
    vectors[found.rows] = found.features.vectors
    return vectors
