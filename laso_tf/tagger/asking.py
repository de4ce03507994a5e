"""`Tagger.ask`: the images of a collection whose answers should teach each label most."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from laso_tf import blas, progress
from laso_tf.backbones.extractor import Extractor
from laso_tf.data.refs import ImageRef
from laso_tf.errors import UserError
from laso_tf.learning import questions
from laso_tf.tagger.fitting import Fitter
from laso_tf.tagger.migrations.file_digests import Matcher
from laso_tf.tagger.prediction import Predictor
from laso_tf.tagger.record import Record


@dataclasses.dataclass(frozen=True)
class Pool:
    """Distinct images, with their (images, d) embeddings and (images, labels) logits."""

    images: Sequence[ImageRef]
    vectors: np.ndarray
    logits: np.ndarray


def score(predictor: Predictor, images: Sequence[ImageRef], extractor: Extractor) -> Pool:
    rows: dict[str, tuple[ImageRef, np.ndarray, np.ndarray]] = {}
    with progress.bar(None, "Scoring", len(images), unit="image") as bar:
        for found in extractor.chunks(images):
            if found.images:
                logits = predictor.log_odds(found.features)
                for row in zip(found.images, found.features.vectors, logits, strict=True):
                    rows[str(row[0].digest)] = row
            bar.update(len(found.images) + len(found.bad))
    if not rows:
        raise UserError("None of the files could be read as an image. Give a folder of images, or a dataset.")
    refs, vectors, all_logits = zip(*rows.values(), strict=True)
    return Pool(refs, np.stack(vectors), np.stack(all_logits))


def choose(
    pool: Pool, predictor: Predictor, record: Record, fitter: Fitter, count: int
) -> dict[str, list[ImageRef]]:
    """By label, among the images that have no answer for it."""
    chosen = {}
    with blas.one_thread():
        matcher = Matcher.of(record, record.image_names())
        aliases = matcher.match(pool.images, pool.vectors) if matcher else {}
        for fitted, logits in zip(predictor.fitted, pool.logits.T, strict=True):
            answered = {aliases.get(key, key) for key in record.annotations(fitted.label.id, implied=False)}
            excluded = np.array([image.digest in answered for image in pool.images])
            data = fitter.training_set(record, fitted.label)
            rows = questions.choose(logits, pool.vectors, excluded, data, count)
            chosen[fitted.label.name] = [pool.images[row] for row in rows]
    return chosen
