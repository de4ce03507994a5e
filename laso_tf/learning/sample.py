"""The unlabelled sample: the images' distribution, which whitening, feedback and calibration are estimated from."""

import dataclasses
import functools

import numpy as np
import scipy.linalg

from laso_tf.features import Features, unit
from laso_tf.learning.classifiers import Classifiers
from laso_tf.learning.config import LearnerConfig, WhiteningConfig

MIN_SAMPLE = 20
MAX_SAMPLE = 2000


@dataclasses.dataclass(frozen=True)
class Whitening:
    """The affine map `(x − mean) @ matrix`, after which embeddings have a mean squared norm of 1."""

    mean: np.ndarray
    matrix: np.ndarray

    @classmethod
    def fit(
        cls, points: np.ndarray, residuals: np.ndarray, shrinkage: float, config: WhiteningConfig
    ) -> "Whitening":
        """Whitens the covariance of `residuals`, shrunk towards the identity."""
        mean = points.mean(axis=0)
        identity = np.eye(points.shape[1], dtype=np.float32)
        scatter = residuals.T @ residuals
        covariance = scatter * np.float32(len(mean) / (np.trace(scatter) + 1e-12)) + shrinkage * identity
        matrix = scipy.linalg.solve_triangular(scipy.linalg.cholesky(covariance), identity)
        squared_norm = np.square((points[: config.scale_points] - mean) @ matrix).sum(axis=1).mean()
        return cls(mean, matrix / np.sqrt(squared_norm + np.float32(1e-12)))

    @classmethod
    def from_examples(cls, examples: np.ndarray, config: WhiteningConfig) -> "Whitening":
        """A substitute for when there are no unlabelled images, from the examples' unit embeddings.

        The origin stands for a typical negative: it lies on the axis of the examples' mean, a little short of
        them. Only that axis separates the two, so it is stretched.
        """
        count = len(examples)
        mean = examples.mean(axis=0)
        axis = unit(mean)
        similarity = config.single_example_similarity
        if count > 1:  # The mean cosine over pairs of examples.
            similarity = (count * (mean @ mean) - 1) / (count - 1)
        similarity = float(np.clip(similarity, config.min_similarity, 0.9999))
        new_example_position = similarity / float(np.linalg.norm(mean))
        variance = 1 - min(similarity, config.max_similarity)
        gap = min(config.background_gap * variance / np.sqrt(similarity), new_example_position)
        along = np.outer(axis, axis)
        across = np.eye(len(axis)) - along
        matrix = along * (config.background_distance / gap) + across / np.sqrt(variance)
        return cls(axis * np.float32(new_example_position - gap), matrix.astype(np.float32))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return (points - self.mean) @ self.matrix


@dataclasses.dataclass(frozen=True)
class UnlabelledSample:
    """Unit embeddings in a random order, with the statistics that all labels share, each computed once."""

    features: Features
    config: LearnerConfig
    _ridge_factors: dict[float, tuple[np.ndarray, bool]] = dataclasses.field(default_factory=dict, repr=False)

    @classmethod
    def normalising(cls, features: Features, config: LearnerConfig) -> "UnlabelledSample":
        """It normalises `features.patches` in place, since they may take hundreds of megabytes."""
        for patches in features.patches:
            patches[:] = unit(patches)
        return cls(Features(unit(features.vectors), features.patches), config)

    def __len__(self) -> int:
        return len(self.features)

    def logits(self, classifiers: Classifiers) -> np.ndarray:
        """`classifiers.logits` of the sample, but faster: in one matrix product, with no normalisation."""
        if classifiers.is_empty or not self.features.patches.size:
            return classifiers.logits(self.features)
        count, regions, channels = self.features.patches.shape
        region_scores = classifiers.region_weights.T @ self.features.patches.reshape(-1, channels).T
        best_regions = region_scores.reshape(-1, count, regions).max(axis=2).T
        return self.features.vectors @ classifiers.image_weights + best_regions + classifiers.bias

    @functools.cached_property
    def image_whitening(self) -> Whitening:
        """Nearest neighbours mostly share their labels, so their differences estimate within-class variation."""
        config = self.config.whitening
        vectors = self.features.vectors
        centred = unit(vectors - vectors.mean(axis=0))
        distances = -centred @ centred.T
        np.fill_diagonal(distances, np.inf)
        nearest = np.argpartition(distances, config.neighbours)[:, : config.neighbours]
        differences = (vectors[:, None] - vectors[nearest]).reshape(-1, vectors.shape[1])
        return Whitening.fit(vectors, differences, config.image_shrinkage, config)

    @functools.cached_property
    def variance(self) -> float:
        """The total variance of the image embeddings: about 0.45 for everyday photos, and 0.1 for steel plates."""
        return float(self.features.vectors.var(axis=0).sum())

    @functools.cached_property
    def region_mean(self) -> np.ndarray:
        count, regions, channels = self.features.patches.shape
        shares = np.full(count * regions, 1 / (count * regions), np.float32)
        return shares @ self.features.patches.reshape(count * regions, channels)

    def ridge_regression(self, targets: np.ndarray, ridge: float) -> np.ndarray:
        """The (d,) weights that predict (images,) targets from the image embeddings, fitted in whitened space."""
        whitening = self.image_whitening
        if ridge not in self._ridge_factors:
            x = whitening(self.features.vectors)
            gram = x.T @ x + np.eye(x.shape[1], dtype=np.float32) * np.float32(ridge * len(x))
            self._ridge_factors[ridge] = scipy.linalg.cho_factor(gram)
        centred = (targets - targets.mean()).astype(np.float32)
        moments = centred @ self.features.vectors @ whitening.matrix
        return whitening.matrix @ scipy.linalg.cho_solve(self._ridge_factors[ridge], moments)
