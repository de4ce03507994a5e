"""A linear multi-label classifier as plain arrays."""

import dataclasses

import numpy as np
import scipy.special


@dataclasses.dataclass(frozen=True)
class Linear:
    """`kernel` is (d, labels) and `bias` is (labels,)."""

    kernel: np.ndarray
    bias: np.ndarray

    def logits(self, features: np.ndarray) -> np.ndarray:
        return features @ self.kernel + self.bias

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        return scipy.special.expit(self.logits(features).astype(np.float64))
