"""The parts of a lesson: choosing a backbone, reading images, and adding annotations and unlabelled images."""

import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence

import numpy as np

from laso_tf import progress
from laso_tf.backbones import text
from laso_tf.backbones.backbone import Backbone, agreed, pretrained
from laso_tf.backbones.extractor import Extractor, Found
from laso_tf.backbones.word_lists import ENGLISH
from laso_tf.data import sources
from laso_tf.data.refs import ImageRef
from laso_tf.embeddings.store import FeatureStore
from laso_tf.errors import UserError
from laso_tf.learning.annotations import Origin
from laso_tf.learning.sample import MAX_SAMPLE
from laso_tf.runs.run import Run
from laso_tf.tagger import examples, labels, name_likeness, proper_names
from laso_tf.tagger.examples import AnnotationTable
from laso_tf.tagger.fitting import key_of
from laso_tf.tagger.labels import Annotation, Answer
from laso_tf.tagger.migrations.file_digests import Matcher
from laso_tf.tagger.proper_names import Reason
from laso_tf.tagger.record import Record

SAMPLE_PER_LESSON = 800
Names = str | Sequence[str] | Mapping[str, str]


def choose_backbone(current: Backbone | None, run: Run | None, asked: Backbone | str | None) -> Backbone:
    """The one that is asked for, or else the tagger's, which a run must share. New taggers get the default."""
    if asked is None and run is None:
        return current or text.SIGLIP
    choices = {
        "the tagger": current if asked is None else None,
        "--run": run.backbone if run else None,
        "--backbone": pretrained(asked) if asked else None,
    }
    return agreed(choices)


def descriptions(names: Names) -> dict[str, str | None]:
    """By name. None leaves a label's description as it is."""
    if isinstance(names, Mapping):
        return {
            labels.clean_name(name): None if words is None else labels.clean_description(words)
            for name, words in names.items()
        }
    return dict.fromkeys(map(labels.clean_name, [names] if isinstance(names, str) else names))


def translator(backbone: Backbone, language: str, store: FeatureStore) -> proper_names.Translate | None:
    if language == ENGLISH or not backbone.reads_text:
        return None
    return functools.partial(text.TextEncoder(backbone, store).translate, language=language)


def screen(paths: Sequence[str], backbone: Backbone, language: str, store: FeatureStore) -> dict[str, Reason]:
    """The keywords of a list that cannot be learned from their names: by their paths, or else by the text tower."""
    if not backbone.reads_text:
        return proper_names.reasons(paths)
    translate = translator(backbone, language, store)
    found = proper_names.reasons(paths, translate)
    unsure = [path for path in proper_names.bare_names(paths) if path not in found]
    if translate and unsure:
        unsure = [path for path, word in zip(unsure, translate(unsure), strict=True) if not word]
    return found | name_likeness.reasons(unsure, backbone, store)


def training_images(run: Run) -> list[ImageRef]:
    try:
        images = list(run.partition().training.images)
    except UserError:
        progress.note(
            f"The dataset of {run.path} has moved, so only its backbone is used. Give --unlabelled."
        )
        return []
    progress.note("With no --unlabelled, the run's training images take their place.")
    return images


def with_negatives(
    table: AnnotationTable, named: Sequence[str], images: Sequence[ImageRef], store: FeatureStore
) -> AnnotationTable:
    """Adds images that have none of the lesson's labels."""
    if not (names := list(dict.fromkeys([*table.labels, *named]))):
        raise UserError("--subtract needs labels to subtract from. Give a --name, or --examples.")
    rows = np.flatnonzero((table.cells >= examples.FIRST_YES).any(axis=1)).tolist()
    positives = set(store.digests([table.images[row] for row in rows]))
    for image, digest in zip(images, store.digests(images), strict=True):
        if digest in positives:
            raise UserError(
                f"{image.name} is both an example and an image to subtract. Take it out of one of them."
            )
    return table.joined(AnnotationTable.filled(names, images, examples.cell(False, Origin.PICKED)))


def read_examples(table: AnnotationTable, extractor: Extractor) -> tuple[AnnotationTable, Found]:
    """Brings the table's images into the store, and gives them their digests."""
    labels.check_size(len({image.digest or image.path for image in table.images}), len(set(table.labels)))
    found = extractor.features(table.images).refuse_unreadable()
    return dataclasses.replace(table, images=found.images), found


def in_sample_order(images: Sequence[ImageRef]) -> list[ImageRef]:
    """A fixed random order of the photos, followed by the videos and other files, which take no photo's place."""
    photos = list(filter(sources.may_be_photo, images))
    shuffled = [photos[row] for row in np.random.default_rng(0).permutation(len(photos))]
    return shuffled + [image for image in images if not sources.may_be_photo(image)]


def read_sample(images: Sequence[ImageRef], extractor: Extractor, patches: bool = False) -> Found:
    """Brings a fixed random subset of the images into the store."""
    found = extractor.features(in_sample_order(images)[:SAMPLE_PER_LESSON], patches=patches)
    found.note_unreadable()
    return found


def former_places(digests: set[str], names: Mapping[str, str], store: FeatureStore) -> list[ImageRef]:
    """The files where these images were when they were annotated under those `names`, or last read."""
    paths = dict.fromkeys([*(names.get(digest, "") for digest in digests), *store.last_seen(digests)])
    return [ImageRef(path, path) for path in paths if os.path.isfile(path)]


def recover(
    lacking: set[str], matcher: Matcher | None, images: Sequence[ImageRef], extractor: Extractor
) -> tuple[list[ImageRef], dict[str, str]]:
    """Finds annotated images that lack this backbone's embeddings, as after a move, among `images` or in the store.

    It also gives the aliases that it found on the way.
    """
    if not lacking:
        return [], {}
    pairs = zip(images, extractor.store.digests(images), strict=True)
    present = {digest: image.known_as(digest) for image, digest in pairs if isinstance(digest, str)}
    aliases = matcher.match(list(present.values()), None) if matcher else {}
    wanted = {aliases.get(key, key) for key in lacking}
    stored = extractor.store.get(extractor.key, wanted, ["vector"])
    refs = [present.get(digest, ImageRef("", "", digest=digest)) for digest in wanted & {*present, *stored}]
    return extractor.features(refs).images, aliases


def recognise(record: Record, images: Sequence[ImageRef], vectors: np.ndarray | None) -> None:
    """Ties these images to what the record holds on them under another key. `vectors` are on its backbone."""
    if images and (matcher := Matcher.of(record)):
        record.add_aliases(matcher.match(images, vectors))


def keep_features(record: Record, extractor: Extractor, images: Sequence[ImageRef]) -> None:
    """Copies into the record the embeddings that it lacks of these images, which have digests."""
    key = key_of(extractor.backbone)
    embedded = record.embedded(key)
    for found in extractor.chunks([image for image in images if image.digest not in embedded]):
        record.put_features(key, [str(image.digest) for image in found.images], found.features)


def join_sample(record: Record, images: Sequence[ImageRef], extractor: Extractor) -> None:
    """Adds unlabelled images. Past the limit the lowest keys stay, which is random and independent of order."""
    if not images:
        return
    embedded = record.embedded(key_of(extractor.backbone))
    digests = {digest for digest in record.sample() if digest in embedded}
    digests.update(str(image.digest) for image in images)
    kept = set(sorted(digests, key=record.stable_key)[:MAX_SAMPLE])
    images = [image for image in images if image.digest in kept]
    keep_features(record, extractor, images)
    record.set_sample(kept)


def annotate(record: Record, table: AnnotationTable) -> int:
    """Adds what is new to the record. Gives how many earlier yeses its lists leave out, which are kept."""
    names = {str(image.digest): image.name for image in table.images}
    digests, rows = np.unique([str(image.digest) for image in table.images], return_inverse=True)
    merged: dict[labels.Label, np.ndarray] = {}
    for label, cells in zip(record.add_labels(table.labels), table.cells.T, strict=True):
        np.maximum.at(merged.setdefault(label, np.zeros(len(digests), np.int8)), rows.astype(int), cells)
    kept_yeses = 0
    for label, cells in merged.items():
        current = record.annotations(label.id)
        for value in np.unique(cells).tolist():
            if meaning := examples.CELLS[value]:
                given = digests[cells == value].tolist()
                new = {digest: names[digest] for digest in given if _is_news(current.get(digest), *meaning)}
                record.annotate(label, new, *meaning)
                if value == examples.IMPLIED:
                    kept_yeses += sum(d in current and current[d].answer == Answer.YES for d in given)
    return kept_yeses


def _is_news(current: Annotation | None, answer: Answer, origin: Origin) -> bool:
    if answer == Answer.WITHDRAWN:
        return current is not None
    if current is None or origin == Origin.IMPLIED:
        return current is None
    if not current.is_explicit or current.answer != answer:
        return True
    return examples.ORIGINS.index(origin) > examples.ORIGINS.index(current.origin)
