"""ImageNet's classifiers, for MCLE's prior: their names, and their verdicts on some images."""

import dataclasses
import os
from collections.abc import Sequence

import numpy as np
import safetensors
import scipy.special

from laso_tf import storage
from laso_tf.backbones.backbone import ARCHITECTURES, Backbone
from laso_tf.backbones.downloads import download
from laso_tf.backbones.extractor import Extractor
from laso_tf.backbones.store import FeatureStore
from laso_tf.data.refs import ImageRef
from laso_tf.experiments.active import sentences
from laso_tf.features import unit
from laso_tf.runs.linear import Linear

_IMAGENET_NAMES = "imagenet-names-v1.npz"


@dataclasses.dataclass(frozen=True)
class Known:
    """`names`, their (classes, 384) vectors by `sentences.encode`, and (images, classes) log-probabilities."""

    names: list[str]
    name_vectors: np.ndarray
    log_probabilities: np.ndarray


def of_imagenet(images: Sequence[ImageRef], store: FeatureStore) -> Known:
    """ResNet-50's 1,000 classes. The images pass through ResNet-50."""
    names, name_vectors = _imagenet_names(store.folder)
    hub = ARCHITECTURES["resnet50"].hub
    assert hub
    with safetensors.safe_open(download(*hub), "numpy") as weights:
        head = Linear(weights.get_tensor("fc.weight").T, weights.get_tensor("fc.bias"))
    logits = head.logits(Extractor(Backbone("resnet50"), store).vectors(images))
    return Known(names, name_vectors, scipy.special.log_softmax(logits, axis=1))


def _imagenet_names(cache_folder: str) -> tuple[list[str], np.ndarray]:
    """Each class's first name, and the mean vector of all its names. They take seconds, so they are kept."""
    path = os.path.join(cache_folder, _IMAGENET_NAMES)
    if not os.path.exists(path):
        listed = storage.read_json(download("microsoft/resnet-50", filename="config.json"))["id2label"]
        synonyms = [listed[str(index)].split(", ") for index in range(len(listed))]
        vectors = sentences.encode([name for group in synonyms for name in group])
        sums = np.add.reduceat(vectors, np.cumsum([0, *map(len, synonyms[:-1])]))
        storage.write_arrays(path, {"names": np.array([s[0] for s in synonyms]), "vectors": unit(sums)})
    arrays = storage.read_arrays(path)
    return arrays["names"].tolist(), arrays["vectors"]
