"""The backbones that laso knows. A preset ties a checkpoint to its text tower, its regions and its constants."""

import dataclasses

from laso_tf.backbones.downloads import WEIGHTS
from laso_tf.backbones.text_models import SiglipText, TextModel
from laso_tf.learning.config import LearnerConfig, ZeroShotCalibration
from laso_tf.networks import OWN

DEFAULT = "siglip2_base"
FAST = "siglip2_base_160"
DETAILED = "siglip2_base_384"
_APPLICATIONS = "laso_tf.networks.applications"
_RESNET = "laso_tf.networks.resnet"


@dataclasses.dataclass(frozen=True)
class Preset:
    """A network, and all that must match its pretrained weights.

    Attributes:
        module: its `build(name, image_size, weights)` gives a functional model from (size, size, 3) RGB in 0–255
            to `{"vector": (d,)}`. With regions it takes `region_side` too, and adds `"patches": (regions, channels)`.
        image_size, min_size, max_size: the default, the smallest and the largest side, in pixels.
        hub: the repository and the file of its pretrained weights, in `downloads.PINS`.
        is_pretrained: whether it has public weights at all.
        signed: whether its features can be negative.
        region_side: the side of a region, in tokens, or 0 for no regions.
        text: the checkpoint's own text tower, with its tokenizer and vocabulary.
        learner: the few-shot learner's hyperparameters, which include the zero-shot calibration.
        has_eight_bits: whether its pretrained weights have been measured under the engine `int8`.
        version: of its code. Raise it when the same weights give other features, so that none stored is used.
    """

    module: str
    image_size: int = 224
    min_size: int = 32
    max_size: int = 1024
    hub: tuple[str, str] | None = None
    is_pretrained: bool = True
    signed: bool = False
    region_side: int = 0
    text: TextModel | None = None
    learner: LearnerConfig = dataclasses.field(default_factory=LearnerConfig)
    has_eight_bits: bool = False
    version: int = 1

    @property
    def has_regions(self) -> bool:
        return self.region_side > 0


def _siglip(image_size: int, text: SiglipText) -> Preset:
    """A position table fits one size of image, and an image tower the text tower that it was trained with."""
    return Preset(
        "laso_tf.networks.siglip",
        image_size,
        min_size=image_size,
        max_size=image_size,
        hub=(text.repository, WEIGHTS),
        signed=True,
        region_side=2,
        text=text,
        has_eight_bits=True,
    )


def _with_lower_midpoints(shift: float) -> LearnerConfig:
    """For a network that gives names lower scores than the default does. benchmarks/tiers.py compares shifts."""
    default = ZeroShotCalibration()
    calibration = dataclasses.replace(
        default, midpoint=default.midpoint - shift, no_sample_midpoint=default.no_sample_midpoint - shift
    )
    return LearnerConfig(zero_shot_calibration=calibration)


_DEFAULT_TEXT = SiglipText(DEFAULT, "google/siglip2-base-patch16-224")

PRESETS = {
    DEFAULT: _siglip(224, _DEFAULT_TEXT),
    FAST: dataclasses.replace(_siglip(160, _DEFAULT_TEXT), learner=_with_lower_midpoints(0.06), version=2),
    DETAILED: dataclasses.replace(
        _siglip(384, SiglipText(DETAILED, "google/siglip2-base-patch16-384")), region_side=3, version=2
    ),
    "dinov2_small": Preset(
        "laso_tf.networks.dinov2",
        min_size=112,
        hub=("facebook/dinov2-small", WEIGHTS),
        signed=True,
        region_side=2,
    ),
    "resnet18": Preset(_RESNET, hub=("timm/resnet18.a1_in1k", WEIGHTS)),
    "resnet34": Preset(_RESNET, hub=("timm/resnet34.a1_in1k", WEIGHTS)),
    "resnet50": Preset(_RESNET, hub=("timm/resnet50.a1_in1k", WEIGHTS)),
    "inception_v3": Preset(_APPLICATIONS, image_size=299, min_size=75),
    "timm_inception_v3": Preset(_APPLICATIONS, 299, min_size=75, hub=("timm/inception_v3.tv_in1k", WEIGHTS)),
    "keras_resnet50": Preset(_APPLICATIONS),
    "tiny": Preset("laso_tf.networks.tiny", image_size=48, min_size=16, is_pretrained=False),
    OWN: Preset(_APPLICATIONS, min_size=1, is_pretrained=False, signed=True),
}
