"""InceptionV3 and ResNet50 from Keras Applications, with their preprocessing inside."""

import keras
import numpy as np

from laso_tf.backbones.backbone import PRETRAINED
from laso_tf.errors import UserError


def build(name: str, image_size: int, weights: str | None) -> keras.Model:
    images = keras.Input((image_size, image_size, 3))
    if name == "inception_v3":
        application, x = keras.applications.InceptionV3, keras.layers.Rescaling(1 / 127.5, -1)(images)
    else:
        application = keras.applications.ResNet50
        bgr = keras.ops.flip(images, axis=-1)
        x = keras.layers.Rescaling(1.0, np.negative([103.939, 116.779, 123.68]).tolist())(bgr)
    try:
        network = application(
            include_top=False,
            weights="imagenet" if weights == PRETRAINED else weights,
            input_shape=images.shape[1:],
            pooling="avg",
        )
    except Exception as error:  # Keras reports a failed download as a bare Exception.
        if weights != PRETRAINED:
            raise
        raise UserError(
            f"Keras could not download the ImageNet weights of {name} ({error}). Check the connection, "
            "or pass its `notop` weights file as --weights."
        ) from error
    for layer in network.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.9  # At Keras's 0.99, the statistics lag far behind a short training.
    return keras.Model(images, {"vector": network(x)}, name=name)
