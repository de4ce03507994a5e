"""Batch norm over the global batch, for models with many such layers.

Keras's `synchronized=True` calls `ReplicaContext.all_reduce` three times in each layer. To find the variables
behind its custom gradient, each call walks the whole graph of the other replicas, so tracing is quadratic in the
depth and takes InceptionV3 over eight minutes. These moments need one reduction, and no walk.
"""

import functools
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf


def synchronize(model: keras.layers.Layer) -> None:
    """Makes every batch norm in the model use the moments of all replicas' batches."""
    for layer in model._flatten_layers():
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.synchronized = True
            layer._moments = functools.partial(_moments, layer)


def _moments(layer: keras.layers.BatchNormalization, inputs: Any, mask: Any) -> tuple[Any, Any]:
    if mask is not None:
        return type(layer)._moments(layer, inputs, mask)
    axes = [axis for axis in range(inputs.shape.rank) if axis != layer.axis % inputs.shape.rank]
    count = tf.cast(tf.reduce_prod(tf.gather(tf.shape(inputs), axes)), inputs.dtype)
    own_mean = tf.math.divide_no_nan(tf.reduce_sum(inputs, axes, keepdims=True), count)
    deviations = tf.reduce_sum(tf.math.squared_difference(inputs, tf.stop_gradient(own_mean)), axes)
    # In float64, since the variance is a difference of two sums that may be nearly equal.
    count, own_mean, deviations = (
        tf.cast(each, tf.float64) for each in (count, tf.reshape(own_mean, [-1]), deviations)
    )
    sums = [tf.ones_like(own_mean) * count, count * own_mean, deviations + count * tf.square(own_mean)]
    total, values, squares = tf.unstack(_differentiable_sum(tf.stack(sums)))
    mean = values / total
    variance = tf.maximum(squares / total - tf.square(mean), 0.0)
    return tf.cast(mean, inputs.dtype), tf.cast(variance, inputs.dtype)


def _differentiable_sum(own: Any) -> Any:
    """The sum over replicas, whose gradient is such a sum too."""

    @tf.custom_gradient
    def attached(own: Any, total: Any) -> tuple[Any, Callable[[Any], tuple[Any, None]]]:
        return tf.identity(total), lambda gradient: (_sum(gradient), None)

    return attached(own, tf.stop_gradient(_sum(tf.stop_gradient(own))))


def _sum(own: Any) -> Any:
    return tf.distribute.get_replica_context().merge_call(
        lambda strategy, values: strategy.extended.reduce_to(tf.distribute.ReduceOp.SUM, values, values),
        (own,),
    )
