"""A small stand-in for SigLIP, with text and regions, that knows the names of colours and needs no download.

Importing this module adds the preset `standin`. `scenes` draws images for it.
"""

import dataclasses
import re
import zlib

import numpy as np
from PIL import Image

from laso_tf.backbones import vocabulary
from laso_tf.backbones.presets import PRESETS, Preset
from laso_tf.backbones.text_models import WordScoring
from laso_tf.features import unit
from laso_tf.learning.config import LearnerConfig, ZeroShotCalibration, ZeroShotConfig

NAME = "standin"
COLOURS = {"red": (220, 30, 30), "green": (30, 200, 40), "blue": (30, 40, 220), "yellow": (230, 220, 40)}
_WIDTH, _SIDE = 96, 24
_FILLERS = {"a", "photo", "of", "there", "is", "in", "the", "scene"}


def _direction(word):
    return unit(np.random.default_rng(zlib.crc32(word.encode())).normal(size=_WIDTH)).astype(np.float32)


def _embed(text):
    return unit(
        sum((_direction(w) for w in re.findall(r"\w+", text) if w not in _FILLERS), 0.1 * _direction(""))
    )


@dataclasses.dataclass(frozen=True)
class Text:
    """A text is the sum of its words' directions."""

    input_shape: tuple = (_WIDTH,)
    word_scoring: WordScoring = dataclasses.field(default_factory=WordScoring)

    def inputs(self, texts):
        return np.array([_embed(text) for text in texts], np.float32)

    def build(self):
        import keras

        bag = keras.Input(self.input_shape)
        return keras.Model(bag, {"vector": keras.layers.UnitNormalization()(bag)})

    def tower(self):
        return None

    def word_embeddings(self, words):
        return self.inputs(list(vocabulary.listed())[: None if words == "vocabulary" else 300])


def build(name, image_size, weights, region_side):
    """A region's embedding has a constant part, a part for its texture, and the direction of its colour's name."""
    import keras
    from keras import layers

    palette = np.array([*COLOURS.values(), (128, 128, 128)], np.float32) / 255
    meanings = np.array([0.3 * _direction(colour) for colour in COLOURS] + [np.zeros(_WIDTH)])
    images = keras.Input((image_size, image_size, 3))
    x = layers.Rescaling(1 / 255)(images)
    closeness = layers.Dense(len(palette), "softmax", name="closeness")(
        layers.AveragePooling2D(region_side)(x)
    )
    colour = layers.Dense(_WIDTH, name="colour")(closeness)
    texture = layers.Conv2D(
        _WIDTH, region_side, region_side, activation="tanh", use_bias=False, name="texture"
    )(x)
    regions = layers.Reshape((-1, _WIDTH))(colour + 0.03 * texture)
    outputs = {"vector": layers.GlobalAveragePooling1D()(regions), "patches": regions}
    model = keras.Model(images, {key: layers.UnitNormalization()(value) for key, value in outputs.items()})
    model.get_layer("closeness").set_weights([24 * palette.T, -12 * (palette**2).sum(axis=1)])
    known = np.linalg.qr(meanings[:-1].T)[0]
    constant = _direction("an image")
    model.get_layer("colour").set_weights([meanings, constant - known @ (known.T @ constant)])
    kernel = np.random.default_rng(0).normal(size=(region_side, region_side, 3, _WIDTH))
    model.get_layer("texture").set_weights([0.3 * (kernel - kernel.mean(axis=(0, 1)))])
    return model


def scenes(folder, count=60, seed=0, suffix=".png"):
    """Grey images with up to two coloured squares, named like `07_red_blue.png`."""
    folder.mkdir(parents=True)
    rng = np.random.default_rng(seed)
    for number in range(count):
        pixels = rng.normal(128, 25, (_SIDE, _SIDE, 3))
        shown = rng.choice(list(COLOURS), rng.integers(3), replace=False)
        for colour, cell in zip(shown, rng.permutation(9), strict=False):
            top, left = 8 * np.array(divmod(cell, 3))
            pixels[top : top + 8, left : left + 8] += rng.uniform(0.6, 1) * (np.array(COLOURS[colour]) - 128)
        name = "_".join([f"{number:02d}", *shown])
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"{name}{suffix}", quality=98)
    return folder


def showing(folder, colour):
    """The files of `scenes` that have that colour, in order."""
    return sorted(folder.glob(f"*_{colour}*"))


# In so few dimensions some word outscores any name by chance, so a name's lead says nothing.
_CALIBRATION = ZeroShotCalibration(midpoint=0.56, per_peak_lead=0, per_peak_deficit=0, per_mean_lead=0)
_LEARNER = LearnerConfig(zero_shot=ZeroShotConfig(no_feedback_lead=-9), zero_shot_calibration=_CALIBRATION)
PRESETS[NAME] = Preset(
    __name__,
    _SIDE,
    min_size=_SIDE,
    signed=True,
    region_side=8,
    text=Text(),
    learner=_LEARNER,
)
