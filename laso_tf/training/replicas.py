"""What a model needs to train on several replicas as it would on one."""

import functools
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf


def prepare(model: keras.layers.Layer) -> None:
    """For a model that was made under a strategy with several replicas."""
    for layer in model._flatten_layers():
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.synchronized = True
    # Each new strategy numbers its collective operations from the same start, and the runtime remembers every
    # number's shape, so a notebook's cell would fail on its second run. TensorFlow's own tests move the start too.
    tf.distribute.MirroredStrategy._collective_key_base += 1000


def context() -> tf.distribute.ReplicaContext:
    """The replica context of the step that is being traced, with an `all_reduce` that is quick to trace.

    TensorFlow's walks the other replicas' whole graph once for every tensor, in search of variables. Batch norm
    and the optimizers reduce hundreds, so tracing would be quadratic in a network's depth.
    """
    replica = tf.distribute.get_replica_context()
    if replica.num_replicas_in_sync > 1:
        replica.all_reduce = functools.partial(_all_reduce, replica)
    return replica


def _all_reduce(
    replica: tf.distribute.ReplicaContext, operation: Any, value: Any, options: Any = None
) -> Any:
    own = tf.nest.flatten(value)
    if any(isinstance(each, tf.IndexedSlices) for each in own):  # For these, TensorFlow's makes no walk.
        return type(replica).all_reduce(replica, operation, value, options)

    def reduce(strategy: tf.distribute.Strategy, *tensors: Any) -> Any:
        return strategy.extended.batch_reduce_to(operation, [(each, each) for each in tensors], options)

    @tf.custom_gradient
    def attached(*inputs: Any) -> tuple[list[Any], Callable[..., list[Any]]]:
        """Its inputs include the results, so the walk ends at once. A reduction's gradient is a reduction."""

        def gradient(*upstream: Any) -> list[Any]:
            return [*_all_reduce(replica, operation, list(upstream), options), *[None] * len(own)]

        return [tf.identity(each) for each in inputs[len(own) :]], gradient

    results = replica.merge_call(reduce, [tf.stop_gradient(each) for each in own])
    return tf.nest.pack_sequence_as(value, attached(*own, *results))
