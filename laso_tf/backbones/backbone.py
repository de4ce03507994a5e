"""The one interface to every backbone. Naming a backbone imports no TensorFlow; building it does."""

import dataclasses
import functools
import importlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from laso_tf import storage
from laso_tf.backbones.downloads import WEIGHTS, download, pinned_hash, sha256
from laso_tf.errors import UserError

PRETRAINED = "pretrained"
SCRATCH = "scratch"
OWN = "keras"  # The name of any model that a user has saved.
MAX_IMAGE_SIZE = 1024


@dataclasses.dataclass(frozen=True)
class Architecture:
    """A kind of network.

    Attributes:
        module: the module of this package whose `build(name, image_size, weights)` makes it. That gives
            a functional model from (size, size, 3) RGB in 0–255 to `{"vector": (d,)}`, with
            `"patches": (cells, channels)` too if it has patches.
        image_size, min_size: the default and the smallest side, in pixels.
        signed: whether its features can be negative.
        has_patches: whether it gives `patches`.
        has_text: whether its pretrained vector and patches lie in the space of `backbones.text`.
        has_eight_bits: whether its pretrained weights have been measured under the engine `int8`.
        hub: the repository and the file of its pretrained weights, in `downloads.PINS`.
        version: of its code. Raise it when the same weights give other features, so that none stored is used.
    """

    module: str
    image_size: int = 224
    min_size: int = 32
    signed: bool = False
    has_patches: bool = False
    has_text: bool = False
    has_eight_bits: bool = False
    hub: tuple[str, str] | None = None
    version: int = 1


ARCHITECTURES = {
    "siglip2_base": Architecture(
        "siglip",
        min_size=224,
        signed=True,
        has_patches=True,
        has_text=True,
        has_eight_bits=True,
        hub=("google/siglip2-base-patch16-224", WEIGHTS),
    ),
    "dinov2_small": Architecture(
        "dinov2",
        min_size=112,
        signed=True,
        has_patches=True,
        hub=("facebook/dinov2-small", WEIGHTS),
    ),
    "resnet18": Architecture("resnet", hub=("timm/resnet18.a1_in1k", WEIGHTS)),
    "resnet34": Architecture("resnet", hub=("timm/resnet34.a1_in1k", WEIGHTS)),
    "resnet50": Architecture("resnet", hub=("timm/resnet50.a1_in1k", WEIGHTS)),
    "inception_v3": Architecture("applications", image_size=299, min_size=75),
    "timm_inception_v3": Architecture("applications", 299, 75, hub=("timm/inception_v3.tv_in1k", WEIGHTS)),
    "keras_resnet50": Architecture("applications"),
    "tiny": Architecture("tiny", image_size=48, min_size=16),
    OWN: Architecture("applications", min_size=1, signed=True),
}


@dataclasses.dataclass(frozen=True)
class Backbone:
    """An architecture with its weights and its preprocessing.

    Attributes:
        name: a key of `ARCHITECTURES`.
        weights: `pretrained`, `scratch`, a weights file of the architecture's own kind, or a whole
            backbone saved as `.keras`.
        image_size: images are resized to this square, with no crop; 0 takes the architecture's default.
    """

    name: str = "dinov2_small"
    weights: str = PRETRAINED
    image_size: int = 0

    def __post_init__(self) -> None:
        if self.name not in ARCHITECTURES:
            raise UserError(f"There is no backbone {self.name!r}. Choose from {', '.join(ARCHITECTURES)}.")
        object.__setattr__(self, "image_size", self.image_size or self.architecture.image_size)
        if not self.architecture.min_size <= self.image_size <= MAX_IMAGE_SIZE:
            raise UserError(
                f"{self.name} takes an --image_size from {self.architecture.min_size} to {MAX_IMAGE_SIZE}."
            )

    @property
    def architecture(self) -> Architecture:
        return ARCHITECTURES[self.name]

    @property
    def version(self) -> int:
        return self.architecture.version

    @property
    def blank(self) -> np.ndarray:
        return np.zeros((self.image_size, self.image_size, 3), np.uint8)

    @property
    def is_public(self) -> bool:
        """Whether anyone can fetch these weights, so that a run or a tagger need not hold a copy."""
        return self.weights == PRETRAINED

    @property
    def reads_text(self) -> bool:
        """Whether its features lie in the space of `backbones.text`."""
        return self.is_public and self.architecture.has_text

    @property
    def is_from_hub(self) -> bool:
        return self.is_public and self.architecture.hub is not None

    @property
    def has_eight_bits(self) -> bool:
        return self.is_public and self.architecture.has_eight_bits

    @functools.cached_property
    def identity(self) -> str:
        """Equal for two backbones exactly when their weights and preprocessing are."""
        if self.weights == SCRATCH:
            raise ValueError("Untrained weights have no identity until they are saved.")
        if self.is_public:
            weights = pinned_hash(*self.architecture.hub) if self.architecture.hub else "imagenet"
        else:
            weights = sha256(self._existing_file())
        return f"{self.name}-{self.image_size}-{weights[:16]}"

    def build(self) -> Any:
        """The Keras model, under the current dtype policy and distribution strategy."""
        if self.name == OWN and not self.weights.endswith(".keras"):
            raise UserError(f"--backbone={OWN} is a model of your own. Give its .keras file as --weights.")
        module = importlib.import_module(f"laso_tf.backbones.{self.architecture.module}")
        if self.weights == SCRATCH:
            return module.build(self.name, self.image_size, None)
        if self.is_public:
            weights = download(*self.architecture.hub) if self.architecture.hub else PRETRAINED
            return module.build(self.name, self.image_size, weights)
        with storage.local_copy(self._existing_file()) as path:
            try:
                if self.name == OWN or not path.endswith(".keras"):
                    return module.build(self.name, self.image_size, path)
                model = module.build(self.name, self.image_size, None)
                model.load_weights(path)
                return model
            except (KeyError, OSError, ValueError) as error:
                cause = str(error).splitlines()[0]
                raise UserError(f"{self.weights} holds no {self.name} weights: {cause}") from error

    def _existing_file(self) -> str:
        if not storage.exists(self.weights):
            raise UserError(
                f"There is no weights file {self.weights}. --weights takes a file, {PRETRAINED} or {SCRATCH}."
            )
        return self.weights


def agreed(given: Mapping[str, Backbone | None]) -> Backbone:
    """The backbone that all these sources name, or the default if none does."""
    named = [(source, backbone) for source, backbone in given.items() if backbone]
    for source, backbone in named[1:]:
        if backbone.identity != named[0][1].identity:
            raise UserError(
                f"The backbone of {source} ({backbone.identity}) is not that of {named[0][0]} "
                f"({named[0][1].identity}). Leave out one of the two."
            )
    return named[0][1] if named else Backbone()
