import keras
import numpy as np
import pytest
import tensorflow as tf

from laso_tf.cluster import Cluster
from laso_tf.training.model import FusedAdam


def state_after_five_steps(kind, devices):
    strategy = Cluster.detect(devices).strategy
    with strategy.scope():
        weights, optimizer = keras.Variable(np.float32([[1, -2], [1e-6, 0]])), kind(0.1)
        optimizer.build([weights])
    step = tf.function(lambda: strategy.run(lambda: optimizer.apply([weights**3], [weights])))
    for rate in (0.1, 0.1, 0.3, 0.03, 0.01):
        optimizer.learning_rate = rate
        step()
    copies = (strategy.experimental_local_results(v.value) for v in (weights, *optimizer.variables))
    return np.concatenate([np.ravel(copy) for each in copies for copy in each])


@pytest.mark.parametrize("devices", [1, 2])
def test_it_keeps_the_same_state_as_keras_adam_on_every_device(devices):
    ours, theirs = (state_after_five_steps(kind, devices) for kind in (FusedAdam, keras.optimizers.Adam))
    assert ours[0] < 0.5
    np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-12)
