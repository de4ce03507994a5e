"""The LaSO paper's caged tiger: takes out of examples what some other images have in common."""

import numpy as np

from laso_tf.fewshot.features import ImageFeatures, unit
from laso_tf.fewshot.space import Space

VECTOR_STEP, PATCH_STEP = 0.4, 0.2  # As shares of a feature's distance from the centre.


def subtract(examples: ImageFeatures, others: ImageFeatures, space: Space) -> ImageFeatures:
    """Takes and gives the backbone's features. What the others share is the direction of their mean."""
    vectors = _step(examples.vectors, others.vectors, space.vector.centre, VECTOR_STEP)
    if not len(space.patch.centre):
        return ImageFeatures(vectors, examples.patches)
    return ImageFeatures(
        vectors, _step(examples.patches, np.concatenate(others.patches), space.patch.centre, PATCH_STEP)
    )


def _step(features: np.ndarray, others: np.ndarray, centre: np.ndarray, share: float) -> np.ndarray:
    common = unit(unit(others - centre).mean(axis=0))
    distances = np.linalg.norm(features - centre, axis=-1, keepdims=True)
    return (features - share * distances * common).astype(features.dtype)
