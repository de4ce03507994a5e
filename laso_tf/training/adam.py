"""Adam with each variable's update in one kernel."""

from typing import Any

import keras
import tensorflow as tf


class FusedAdam(keras.optimizers.Adam):
    """The same state and formula as Keras's Adam, without its dozen passes over every variable.

    It takes dense gradients only, and has no `amsgrad`.
    """

    def build(self, variables: list[Any]) -> None:
        if self.built:
            return
        super().build(variables)
        moments = self.variables[len(self.variables) - 2 * len(variables) :]  # Two for each, in their order.
        copies = tf.distribute.get_strategy().experimental_local_results
        by_copy = {
            copy.ref(): pair
            for variable, *both in zip(variables, moments[::2], moments[1::2], strict=True)
            for copy, *pair in zip(*(copies(each.value) for each in (variable, *both)), strict=True)
        }
        self._moments_of = by_copy.__getitem__  # Not the dictionary, which Keras would try to track and save.

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        """`variable` is one device's copy."""
        first, second = self._moments_of(variable.ref())
        step = tf.cast(self.iterations + 1, variable.dtype)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=first.handle,
            v=second.handle,
            beta1_power=self.beta_1**step,
            beta2_power=self.beta_2**step,
            lr=tf.cast(learning_rate, variable.dtype),
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=gradient,
        )
