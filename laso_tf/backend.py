"""Loads TensorFlow, and Keras on top of it, without changing the host program's environment."""

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping

from laso_tf import cpus
from laso_tf.errors import UserError


def load_tensorflow() -> None:
    """Call it before the first import of TensorFlow or Keras.

    The training step and the exports are TensorFlow's, whatever backend ~/.keras/keras.json names.
    """
    if "keras" not in sys.modules:
        with environment({"KERAS_BACKEND": "tensorflow"}), _without_banners():
            import keras
        _keep_to_the_cpus()
    import keras

    if (name := keras.backend.backend()) != "tensorflow":
        raise UserError(
            f"This program has loaded Keras with its {name} backend, and this step needs tensorflow. "
            "Set KERAS_BACKEND=tensorflow, or run it with the `laso` command."
        )


def _keep_to_the_cpus() -> None:
    """TensorFlow sizes its pools by the affinity alone."""
    if cpus.count() < cpus.visible():
        import tensorflow as tf

        with contextlib.suppress(
            RuntimeError
        ):  # The host program has started it, with pools of its own choice.
            tf.config.threading.set_intra_op_parallelism_threads(cpus.count())
            tf.config.threading.set_inter_op_parallelism_threads(cpus.count())


@contextlib.contextmanager
def environment(settings: Mapping[str, str]) -> Iterator[None]:
    """Sets environment variables until the block ends."""
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings:
            os.environ.pop(name, None)
        os.environ.update(before)


@contextlib.contextmanager
def _without_banners() -> Iterator[None]:
    """TensorFlow's native libraries print some whatever the log level. `TF_CPP_MIN_LOG_LEVEL=0` shows them."""
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") != "3":
        yield
        return
    sys.stderr.flush()
    standard_error = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            yield
    finally:
        os.dup2(standard_error, 2)
        os.close(standard_error)
