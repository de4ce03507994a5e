"""The one interface to every backbone. Naming a backbone imports no TensorFlow; building it does."""

import dataclasses
import functools
import importlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from laso_tf import backend, storage
from laso_tf.backbones.downloads import download, pinned_hash, sha256
from laso_tf.backbones.presets import PRESETS, Preset
from laso_tf.errors import UserError
from laso_tf.networks import OWN, PRETRAINED, siglip_weights

SCRATCH = "scratch"


@dataclasses.dataclass(frozen=True)
class Backbone:
    """A preset with its weights and its preprocessing.

    Attributes:
        name: a key of `PRESETS`.
        weights: `pretrained`, `scratch`, a weights file of the architecture's own kind, or a whole
            backbone saved as `.keras`.
        image_size: images are resized to this square, with no crop; 0 takes the architecture's default.
    """

    name: str = "dinov2_small"
    weights: str = PRETRAINED
    image_size: int = 0

    def __post_init__(self) -> None:
        if self.name not in PRESETS:
            raise UserError(f"There is no backbone {self.name!r}. Choose from {', '.join(PRESETS)}.")
        object.__setattr__(self, "image_size", self.image_size or self.preset.image_size)
        least, most = self.preset.min_size, self.preset.max_size
        if not least <= self.image_size <= most:
            sizes = f"of {least} only" if least == most else f"from {least} to {most}"
            raise UserError(f"{self.name} takes an --image_size {sizes}.")

    @property
    def preset(self) -> Preset:
        return PRESETS[self.name]

    @property
    def version(self) -> int:
        return self.preset.version

    @property
    def blank(self) -> np.ndarray:
        return np.zeros((self.image_size, self.image_size, 3), np.uint8)

    @property
    def is_public(self) -> bool:
        """Whether anyone can fetch these weights, so that a run or a tagger need not hold a copy."""
        return self.weights == PRETRAINED

    @property
    def reads_text(self) -> bool:
        """Whether its features share a space with its preset's text tower."""
        return self.is_public and self.preset.text is not None

    @property
    def reads_pieces(self) -> bool:
        """Whether it also reads a long image in pieces. Those that a run may have trained read what it did."""
        return self.reads_text

    @property
    def text_source(self) -> "Backbone":
        """The first preset with this one's text tower. Presets that share a tower convert and cache it once."""
        return Backbone(next(name for name, preset in PRESETS.items() if preset.text is self.preset.text))

    @property
    def is_from_hub(self) -> bool:
        return self.is_public and self.preset.hub is not None

    @property
    def has_eight_bits(self) -> bool:
        return self.is_public and self.preset.has_eight_bits

    @functools.cached_property
    def identity(self) -> str:
        """Equal for two backbones exactly when their weights and preprocessing are."""
        if self.weights == SCRATCH:
            raise ValueError("Untrained weights have no identity until they are saved.")
        if self.is_public:
            weights = pinned_hash(*self.preset.hub) if self.preset.hub else "imagenet"
        else:
            weights = sha256(self._existing_file())
        return f"{self.name}-{self.image_size}-{weights[:16]}"

    def tower(self) -> siglip_weights.Tower | None:
        """For a SigLIP that `has_eight_bits`, its weights, read without TensorFlow."""
        if not (self.has_eight_bits and self.preset.hub):
            return None
        layers = siglip_weights.image_layers(download(*self.preset.hub), self.image_size)
        return siglip_weights.Tower(layers, siglip_weights.windows(self.image_size, self.preset.region_side))

    def build(self) -> Any:
        """The Keras model, under the current dtype policy and distribution strategy."""
        if self.name == OWN and not self.weights.endswith(".keras"):
            raise UserError(f"--backbone={OWN} is a model of your own. Give its .keras file as --weights.")
        backend.load_tensorflow()
        module = importlib.import_module(self.preset.module)
        build = functools.partial(module.build, self.name, self.image_size)
        if self.preset.has_regions:
            build = functools.partial(build, region_side=self.preset.region_side)
        if self.weights == SCRATCH:
            return build(None)
        if self.is_public:
            weights = download(*self.preset.hub) if self.preset.hub else PRETRAINED
            return build(weights)
        with storage.local_copy(self._existing_file()) as path:
            try:
                if self.name == OWN or not path.endswith(".keras"):
                    return build(path)
                model = build(None)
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


def pretrained(given: "Backbone | str") -> Backbone:
    """A backbone or its name, for work that trains nothing, and so needs weights."""
    backbone = given if isinstance(given, Backbone) else Backbone(given)
    if backbone.weights == SCRATCH or (backbone.is_public and not backbone.preset.is_pretrained):
        raise UserError(
            f"The backbone {backbone.name} has no pretrained weights. Choose another, or train it with "
            "`laso train` and give that --run."
        )
    return backbone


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
