"""Embeds the model-written taxonomy of laso_tf/suggesting/words with a preset's text tower.

python benchmarks/taxonomy_embeddings.py siglip2_base

It takes about five minutes of one core. The feature store keeps each prompt, so a second run embeds only what changed.
"""

import sys

import numpy as np

from laso_tf.backbones.backbone import Backbone
from laso_tf.backbones.text import TextEncoder
from laso_tf.embeddings import codec
from laso_tf.embeddings.store import FeatureStore
from laso_tf.suggesting import taxonomy

if __name__ == "__main__":
    backbone, keywords = Backbone(sys.argv[1]), taxonomy.keywords()
    vectors = TextEncoder(backbone, FeatureStore()).embed_labels([(keyword, "") for keyword in keywords])
    path = taxonomy.WORDS / f"taxonomy.{backbone.text_source.name}.npz"
    np.savez_compressed(path, keywords=keywords, codes=codec.encode(np.array(vectors)))
