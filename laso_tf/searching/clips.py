"""A clip as a query sees it: by its best frame, held back for the clip's length as its tags are."""

import dataclasses

import numpy as np

from laso_tf.backbones.extractor import Extractor
from laso_tf.clips.pooling import PooledOdds
from laso_tf.clips.reader import ClipReader
from laso_tf.data.refs import ImageRef
from laso_tf.learning.classifiers import normalised_product
from laso_tf.searching.algebra import Query


@dataclasses.dataclass(frozen=True)
class BestFrame:
    """With its cosine, and its (classifiers,) logits, as `Query.scores` takes them."""

    image: ImageRef
    cosine: float
    logits: np.ndarray


def best_frame(query: Query, clip: ImageRef, extractor: Extractor, centre: np.ndarray) -> BestFrame:
    """All conditions are judged on one frame. Raises `BadImage` if the clip cannot be read."""
    has_classifiers = bool(query.conditions or query.expansions)
    direction = np.zeros_like(centre) if query.direction is None else query.direction
    parts = []
    for frames in ClipReader(extractor).frames(clip, patches=has_classifiers):
        features = frames.features
        cosines = normalised_product(features.vectors - centre, direction[:, None])[:, 0]
        logits = query.log_odds(features) if has_classifiers else np.zeros((len(features), 0), np.float32)
        parts.append((frames.starts, cosines, logits))
    starts, cosines, logits = map(np.concatenate, zip(*parts, strict=True))

    pooled = PooledOdds(logits.shape[1])
    pooled.add(starts, logits)
    for column, condition in enumerate(query.required):
        of_clip = pooled.log_odds[column]
        if condition.predictor and condition.predictor.model.is_joint:
            of_clip = condition.predictor.score_clip(clip, extractor).log_odds[0]
        logits[:, column] += of_clip - logits[:, column].max()
    best = query.scores(cosines, logits).argmax()
    return BestFrame(clip.frame_at(int(starts[best])), float(cosines[best]), logits[best])
