"""Makes laso_tf/backbones/vocabulary.npy from vocabulary.txt, a model-written list of words by topic.

python benchmarks/vocabulary.py
"""

import pathlib

import numpy as np

from laso_tf.backbones import quantization, text, vocabulary
from laso_tf.backbones.store import FeatureStore

if __name__ == "__main__":
    vectors = text.encode([f"a photo of a {word}." for word in vocabulary.listed()], FeatureStore())
    np.save(pathlib.Path(vocabulary.__file__).with_suffix(".npy"), quantization.encode(vectors))
