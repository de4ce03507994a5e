"""Every setting of a training run. `laso train` makes one flag of each."""

import dataclasses
import math
from typing import Any

from laso_tf.backbones.backbone import SCRATCH, Backbone
from laso_tf.backbones.presets import PRESETS
from laso_tf.errors import UserError
from laso_tf.networks import PRETRAINED

FAMILIES = ("hybrid", "dictionary", "encoder_decoder", "residual", "mlp")


def _flag(
    default: Any, help: str, choices: tuple[str, ...] = (), low: float = 0, high: float = math.inf
) -> Any:
    return dataclasses.field(
        default=default, metadata={"help": help, "choices": choices, "range": (low, high)}
    )


@dataclasses.dataclass(frozen=True)
class RunConfig:
    backbone: str = _flag("dinov2_small", "The network that gives features.", tuple(PRESETS))
    weights: str = _flag(PRETRAINED, "Its weights: pretrained, scratch, or a file.")
    image_size: int = _flag(0, "Side of its input in pixels; 0 takes the backbone's default.")
    features: str = _flag("", "An .npz file of the images' `names` and `vectors`, in place of a backbone.")
    joint: bool = _flag(False, "Train the backbone too, on images. Otherwise it is frozen.")
    trainable_stages: int = _flag(
        0, "In joint training, how many of the backbone's last stages or transformer blocks change; 0 is all."
    )
    end_to_end: bool = _flag(False, "In joint training, let the operators' losses reach the backbone too.")
    start_from: str = _flag(
        "", "In joint training, a finished run whose backbone, classifier and operators to start with."
    )
    augment: bool = _flag(True, "In joint training, crop, turn and flip images at random.")

    unseen: tuple[str, ...] = _flag((), "Labels to keep out of training, with every image that holds one.")
    eval_split: str = _flag("validation", "The split that results are measured on.", ("validation", "test"))
    validation_fraction: float = _flag(
        0.2, "Share of the training images set aside where there is no validation split.", low=0.01, high=0.9
    )
    develop: bool = _flag(
        False,
        "For tuning: drop the evaluation images and the unseen labels, and let some training images "
        "and some seen labels stand in for them.",
    )

    annotation: bool = _flag(
        True,
        "With --noannotation the operators learn from the concept loss, on all training images, and labels "
        "only score them.",
    )

    operator: str = _flag(
        "hybrid", f"The operators' form: {', '.join(FAMILIES)}, or FILE.py:CLASS for your own."
    )
    width: int = _flag(256, "Units in the operators' hidden layers.", low=1, high=65536)
    subtraction_width: int = _flag(0, "The same for the subtraction MLP; 0 takes --width.", high=65536)
    depth: int = _flag(2, "Hidden blocks in an MLP.", low=1, high=16)
    dropout: float = _flag(0.5, "Dropout after an MLP's hidden blocks.", high=0.99)

    distillation: float = _flag(
        0.5, "Share of the set loss's target that is the operation on the classifier's probabilities.", high=1
    )
    symmetry_weight: float = _flag(1.0, "Weight of the symmetry loss.")
    collapse_weight: float = _flag(0.3, "Weight of the mode-collapse loss.")
    retrieval_weight: float = _flag(5.0, "Weight of the loss on what results retrieve from their batch.")
    concept_weight: float = _flag(0.0, "Weight of the loss on label-free concepts (frozen backbones).")
    concepts: int = _flag(512, "How many concepts that loss uses.", low=2, high=65536)
    unseen_words: bool = _flag(
        False, "Let the words among them include the unseen labels and their synonyms."
    )

    classifier_epochs: int = _flag(0, "In joint training, first epochs that train the classifier alone.")
    epochs: int = _flag(6, "Epochs that train the operators.")
    steps_per_epoch: int = _flag(50, "Steps in an epoch; 0 shows about every image once.")
    batch_size: int = _flag(256, "Pairs in a step, over all devices.", low=2, high=65536)
    sharing: float = _flag(0.25, "Share of the pairs that are drawn to have a label in common.", high=1)
    learning_rate: float = _flag(1e-3, "Adam's rate for the operators.")
    classifier_learning_rate: float = _flag(
        0.0,
        "Adam's rate for the classifier and backbone; 0 takes 1e-3 from scratch, 1e-4 to fine-tune, "
        "and 1e-5 with a frozen backbone.",
    )
    schedule: str = _flag("cosine", "How both rates fall.", ("cosine", "plateau", "constant"))
    patience: int = _flag(2, "Epochs with no lower training loss before `plateau` cuts a rate.", low=1)
    precision: str = _flag("float32", "Keras dtype policy.", ("float32", "mixed_bfloat16", "mixed_float16"))
    shard_groups: int = _flag(
        0, "In joint training, groups of shards that each fill a part of a batch; 0 is one for each worker."
    )
    seed: int = _flag(0, "Seed of the weights, the pairs and the augmentation.", high=2**31 - 1)

    def __post_init__(self) -> None:
        object.__setattr__(self, "unseen", tuple(dict.fromkeys(self.unseen)))
        for field in dataclasses.fields(self):
            value, choices = getattr(self, field.name), field.metadata["choices"]
            low, high = field.metadata["range"]
            if choices and value not in choices:
                raise UserError(f"--{field.name}={value} is not one of {', '.join(choices)}.")
            if isinstance(value, int | float) and not (math.isfinite(value) and low <= value <= high):
                raise UserError(f"--{field.name}={value} is out of range: give {low} to {high}.")
        if self.operator not in FAMILIES and not self.has_own_operators:
            raise UserError(
                f"--operator={self.operator} is not one of {', '.join(FAMILIES)}, or FILE.py:CLASS."
            )
        if self.classifier_epochs and not self.joint:
            raise UserError(
                "--classifier_epochs needs --joint: on frozen features the classifier is solved first."
            )
        for name in ("trainable_stages", "end_to_end", "start_from"):
            if getattr(self, name) and not self.joint:
                raise UserError(f"--{name} needs --joint: otherwise the backbone is frozen.")
        if not (self.epochs or self.classifier_epochs):
            raise UserError("--epochs=0 trains nothing. Give more, or --joint and some --classifier_epochs.")
        if self.concept_weight and self.joint:
            raise UserError("Concepts are found in frozen features. With --joint, pass --concept_weight=0.")
        if not (self.annotation or self.concept_weight):
            raise UserError(
                "With --noannotation, only concepts teach the operators. Give a --concept_weight."
            )
        if self.operator == "dictionary" and self.joint:
            raise UserError(
                "A dictionary is found in frozen features. With --joint, choose another --operator."
            )
        if self.features and (self.joint or self.concept_weight):
            raise UserError(
                "--features takes the place of a backbone, which --joint and --concept_weight need."
            )
        if self.backbone == "tiny" and self.weights == PRETRAINED:
            raise UserError("The tiny backbone has no pretrained weights. Add --weights=scratch --joint.")
        self.initial_backbone()

    def initial_backbone(self) -> Backbone:
        return Backbone(self.backbone, self.weights, self.image_size)

    @property
    def has_own_operators(self) -> bool:
        return ":" in self.operator

    @property
    def signed(self) -> bool:
        return bool(self.features) or PRESETS[self.backbone].signed

    @property
    def backbone_training(self) -> str:
        """In a few words, how this run treats its backbone."""
        if not self.joint:
            return "frozen" if self.weights in (PRETRAINED, SCRATCH) else "frozen, given weights"
        kind = "end to end" if self.end_to_end else "joint" if self.epochs else "fine-tuned"
        stages = "stage" if self.trainable_stages == 1 else f"{self.trainable_stages} stages"
        return f"{kind}, last {stages}" if self.trainable_stages else kind

    @property
    def loss_weights(self) -> dict[str, Any]:
        """As `LasoModel` takes them. With no annotation, the two losses that read labels have none."""
        return {
            "set_weight": float(self.annotation),
            "retrieval_weight": self.retrieval_weight * self.annotation,
            "symmetry_weight": self.symmetry_weight,
            "collapse_weight": self.collapse_weight,
            "concept_weight": self.concept_weight,
        }

    @property
    def initial_rates(self) -> dict[str, float]:
        """The first learning rate of each optimizer."""
        from_scratch = self.weights == SCRATCH and not self.start_from
        usual = (1e-3 if from_scratch else 1e-4) if self.joint else 1e-5
        return {"classifier": self.classifier_learning_rate or usual, "operators": self.learning_rate}
