"""The page's questions, for programs that get their answers in another way."""

import os
from collections.abc import Sequence

import numpy as np

from laso_tf import blas, progress
from laso_tf.backbones.extractor import Extractor
from laso_tf.backbones.store import FeatureStore
from laso_tf.data import sources
from laso_tf.data.refs import ImageRef
from laso_tf.data.sources import Images, Path
from laso_tf.errors import UserError
from laso_tf.learning import questions
from laso_tf.tagging import folder
from laso_tf.tagging.fitting import Fitter
from laso_tf.tagging.record import Answer


def ask(
    tagger: Path,
    images: Images,
    count: int = 5,
    *,
    labels: Sequence[str] | None = None,
    store: FeatureStore | None = None,
) -> dict[str, list[ImageRef]]:
    """For each label, the `count` images whose answers should teach it most.

    Give the answers to `teach` as `{label: {image: True | False}}`, with `origin="asked"`. An image's `name`
    is its path.
    """
    path, store = os.fspath(tagger), store or FeatureStore()
    opened = folder.load(path)
    opened = opened if labels is None else opened.only(labels)
    pool: dict[str, tuple[ImageRef, np.ndarray, np.ndarray]] = {}
    listed = sources.list_images(images)
    with progress.bar(None, "Scoring", len(listed), unit="image") as bar:
        for found in Extractor(opened.backbone, store).chunks(listed):
            if found.images:
                rows = zip(
                    found.images, found.features.vectors, opened.detectors.logits(found.features), strict=True
                )
                pool |= {str(row[0].digest): row for row in rows}
            bar.update(len(found.images) + len(found.bad))
    if not pool:
        raise UserError("None of the files could be read as an image. Give a folder of images, or a dataset.")
    refs, vectors, logits = zip(*pool.values(), strict=True)
    stacked, fitter, chosen = np.stack(vectors), Fitter(opened.backbone, store), {}
    with folder.reading(path) as record, blas.one_thread():
        for learned, scores in zip(opened.learned, np.transpose(logits), strict=True):
            said = record.statements(learned.label.id)
            closed = np.array(
                [d in said and (said[d].is_word or said[d].answer == Answer.SKIP) for d in pool]
            )
            picks = questions.choose(scores, stacked, closed, fitter.lesson(record, learned.label)[1], count)
            chosen[learned.label.name] = [refs[row] for row in picks]
    return chosen
