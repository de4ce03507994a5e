"""Makes laso_tf/backbones/everyday.npy from everyday.txt, a model-written list of common things in photos.

python benchmarks/everyday_words.py
"""

import pathlib

import numpy as np

from laso_tf.backbones import quantization, text
from laso_tf.backbones.store import FeatureStore
from laso_tf.features import unit

if __name__ == "__main__":
    listed = pathlib.Path(text.__file__).with_name("everyday.txt")
    words = [word.strip() for word in listed.read_text().split(",")]
    vectors = text.encode([prompt for word in words for prompt in text.prompts(word)], FeatureStore())
    means = unit(vectors.reshape(len(words), -1, text.WIDTH).mean(axis=1))
    np.save(listed.with_suffix(".npy"), quantization.encode(means))
