"""Zero-shot priors: `f_zs = Σ β_k f_k` over known classifiers, for several choices of β, or example images."""

import dataclasses
import functools
import os
from collections.abc import Collection, Sequence

import numpy as np
import safetensors
import scipy.special

from laso_tf import storage
from laso_tf.backbones.backbone import Backbone
from laso_tf.backbones.downloads import download
from laso_tf.backbones.extractor import Extractor
from laso_tf.backbones.presets import PRESETS
from laso_tf.data.refs import ImageRef
from laso_tf.embeddings.store import FeatureStore
from laso_tf.experiments.active import sentences, smo
from laso_tf.experiments.active.learners import Prior, Vectors
from laso_tf.features import unit
from laso_tf.runs.linear import Linear

NAME_SHARPNESS = 20.0
EXAMPLES, NEGATIVES = 12, 200
_IMAGENET_NAMES = "imagenet-names-v1.npz"


@dataclasses.dataclass(frozen=True)
class Classifiers:
    """Known labels, with their (images, labels) scores on the pool and on the test images."""

    names: list[str]
    pool: np.ndarray
    test: np.ndarray

    def mixed(self, beta: np.ndarray) -> Prior:
        """Each classifier is first given a variance of 1 over the pool, so that only β weighs it."""
        weights = (beta / (self._deviations + 1e-9)).astype(self.pool.dtype)
        return Prior.scaled(self.pool @ weights, self.test @ weights)

    @functools.cached_property
    def _deviations(self) -> np.ndarray:
        return np.asarray(self.pool.std(axis=0))


def costa(together: np.ndarray, known: np.ndarray, new: float) -> np.ndarray:
    """β after Mensink et al., CVPR 2014: Dice's `2 c_nk / (c_n + c_k)`, squared, and scaled to sum to 1.

    Args:
        together, known: for each known label, the images that hold it with the new label, and at all.
        new: the images that hold the new label.
    """
    dice = np.square(2 * together / np.maximum(known + new, 1))
    return np.asarray(dice / (dice.sum() or 1))


def attribute(names: list[str], related: Collection[str]) -> np.ndarray:
    """β is 1 for the related labels, and 0 for the rest."""
    return np.array([name in related for name in names], float)


def name(known: np.ndarray, new: np.ndarray) -> np.ndarray:
    """β is a softmax of the likeness of the (labels, 384) known names to the (384,) new one."""
    return np.asarray(scipy.special.softmax(NAME_SHARPNESS * known @ new))


def examples(vectors: Vectors, positives: np.ndarray, rng: np.random.Generator) -> Prior:
    """The poster's image search: an SVM of (examples, d) vectors against random images of the pool."""
    x = np.vstack([positives, vectors.pool[rng.permutation(len(vectors.pool))[:NEGATIVES]]])
    yes = np.arange(len(x)) < len(positives)
    weights = smo.solve(x, yes, np.zeros(len(x))).coefficients.astype(np.float32) @ x
    return Prior.scaled(vectors.pool @ weights, vectors.test @ weights)


def of_imagenet(
    pool: Sequence[ImageRef], test: Sequence[ImageRef], store: FeatureStore
) -> tuple[Classifiers, np.ndarray]:
    """ResNet-50's 1,000 classes, scored by their log-probabilities, and their names' (classes, 384) vectors."""
    names, name_vectors = _imagenet_names(store.folder)
    hub, extractor = PRESETS["resnet50"].hub, Extractor(Backbone("resnet50"), store)
    assert hub
    with safetensors.safe_open(download(*hub), "numpy") as weights:
        head = Linear(weights.get_tensor("fc.weight").T, weights.get_tensor("fc.bias"))
    scores = (
        scipy.special.log_softmax(head.logits(extractor.vectors(images)), axis=1) for images in (pool, test)
    )
    return Classifiers(names, *scores), name_vectors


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
