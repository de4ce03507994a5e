"""The terms of the LaSO losses (Alfassy et al., 2019) and of ours. Each gives one value for each example."""

from typing import Any

from keras import ops

from laso_tf.data.labels import PRESENT, UNKNOWN

_TEMPERATURE = 0.03  # Per feature, for features with a mean square of 1.


def cross_entropy(logits: Any, labels: Any, teacher: Any = 0.0, trust: float = 0.0) -> Any:
    """Binary cross-entropy of (batch, labels) logits, summed over the labels that are known.

    The targets are the labels, moved the share `trust` of the way to the `teacher`'s probabilities.
    """
    targets = (1 - trust) * ops.cast(ops.equal(labels, PRESENT), logits.dtype) + trust * teacher
    each = soft_cross_entropy(logits, targets)
    return ops.sum(ops.where(ops.equal(labels, UNKNOWN), 0.0, each), axis=-1)


def soft_cross_entropy(logits: Any, probabilities: Any) -> Any:
    """Elementwise binary cross-entropy against targets between 0 and 1."""
    return ops.softplus(logits) - probabilities * logits


def squared_error(a: Any, b: Any) -> Any:
    """The mean over features of the squared difference."""
    return ops.mean(ops.square(a - b), axis=-1)


def retrieval_miss(results: Any, expected: Any, images: Any, labels: Any, left_out: Any) -> Any:
    """One minus the IoU to be expected from retrieving an image at random, the nearer the likelier.

    Args:
        results, expected: (batch, d) synthesized features, and the labels that they should have.
        images, labels: the features and labels of the images to retrieve from.
        left_out: (batch, images), 1 for the two images that a result was made from.
    """
    (wanted, wanted_known), (held, held_known) = (
        (ops.cast(ops.equal(x, PRESENT), "float32"), ops.cast(ops.not_equal(x, UNKNOWN), "float32"))
        for x in (expected, ops.transpose(labels))
    )
    both = wanted @ held
    iou = both / ops.maximum(wanted @ held_known + wanted_known @ held - both, 1)
    closeness = results @ ops.transpose(images) - ops.sum(ops.square(images), axis=-1) / 2
    chances = ops.softmax(closeness / (_TEMPERATURE * results.shape[-1]) - 1e4 * left_out)
    return 1 - ops.sum(chances * iou, axis=-1)
