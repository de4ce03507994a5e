"""Does ahead of time what a network's first use would: its download and its conversion."""

import os
from collections.abc import Sequence

from laso_tf.backbones.backbone import Backbone
from laso_tf.backbones.text import TextEncoder
from laso_tf.embeddings.store import FeatureStore
from laso_tf.engines import runtime


def prepare_backbone(backbone: Backbone, store: FeatureStore) -> None:
    prepare_network(backbone, store)
    if backbone.reads_text:
        encoder = TextEncoder(backbone, store)
        encoder.model.inputs(["a photo"])  # For its tokenizer.
        prepare_network(encoder, store)


def prepare_network(network: runtime.Network, store: FeatureStore) -> None:
    """For every kind of CPU, since a container is often built on one and run on another. It is then run once."""
    engine = runtime.choose(store.engine, network)
    if engine == "int8":
        for for_openvino in True, False:
            runtime.in_eight_bits(network, store.folder, for_openvino)
    runtime.load(engine, network, store.folder)(network.blank[None])


def folders(backbones: Sequence[Backbone], store: FeatureStore) -> list[str]:
    """Those that hold what was prepared, each with the setting that points to a copy of it."""
    from huggingface_hub import constants

    found = [f"{store.folder} ($LASO_CACHE_DIR)"] if os.path.isdir(store.folder) else []
    if any(backbone.is_from_hub for backbone in backbones):
        found.append(f"{constants.HF_HUB_CACHE} ($HF_HUB_CACHE)")
    if any(backbone.is_public and not backbone.is_from_hub for backbone in backbones):
        found.append(f"{os.environ.get('KERAS_HOME') or os.path.expanduser('~/.keras')} ($KERAS_HOME)")
    return found
