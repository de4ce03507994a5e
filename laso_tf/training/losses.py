"""The LaSO losses (Alfassy et al., 2019, section 2). Each gives one value for each example."""

from typing import Any

from keras import ops

from laso_tf.data.labels import PRESENT, UNKNOWN


def cross_entropy(logits: Any, labels: Any) -> Any:
    """Binary cross-entropy, summed over the labels that are known. Both arguments are (batch, labels)."""
    each = soft_cross_entropy(logits, ops.cast(ops.equal(labels, PRESENT), logits.dtype))
    return ops.sum(ops.where(ops.equal(labels, UNKNOWN), 0.0, each), axis=-1)


def soft_cross_entropy(logits: Any, probabilities: Any) -> Any:
    """Elementwise binary cross-entropy against targets between 0 and 1."""
    return ops.softplus(logits) - probabilities * logits


def squared_error(a: Any, b: Any) -> Any:
    """The mean over features of the squared difference."""
    return ops.mean(ops.square(a - b), axis=-1)
