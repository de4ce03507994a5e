"""Learns labels from a few examples. If --output holds a tagger already, that one is taught more.

laso teach --examples=few.csv --images=photos --unlabelled=photos --output=tagger
"""

from absl import flags

from laso_tf import cli
from laso_tf.tfrecords import reading_flags

_EXAMPLES = flags.DEFINE_string(
    "examples",
    None,
    "A table, one folder for each label, or anything else that `laso convert` reads.",
    required=True,
)
_OUTPUT = flags.DEFINE_string("output", None, "The tagger's folder.", required=True)
_UNLABELLED = flags.DEFINE_string(
    "unlabelled", None, "A folder or dataset of images like those to be tagged; 4,000 are used at most."
)
_RUN = flags.DEFINE_string("run", None, "A run, for its backbone, its classifiers and its images.")
_SUBTRACT = flags.DEFINE_string(
    "subtract",
    None,
    "A folder of images with none of the labels, which show what the examples share by accident.",
)
_NAMES = flags.DEFINE_enum(
    "names",
    None,
    ["check", "trust", "ignore"],
    "Whether a label's name counts once its examples bear it out (the default), always, or never.",
)
_KNOWN = flags.DEFINE_bool(
    "known_classifiers",
    True,
    "Start from ImageNet's classifiers. That downloads ResNet-50 and a sentence encoder.",
)
_BACKBONE = flags.DEFINE_string(
    "backbone", None, "A pretrained backbone; by default dinov2_small, or the run's."
)
_open_store = cli.declare_store_flags()


def main() -> None:
    from laso_tf.backbones.backbone import Backbone
    from laso_tf.tagging import summary, teacher

    tagger = teacher.teach(
        _EXAMPLES.value,
        unlabelled=_UNLABELLED.value,
        output=_OUTPUT.value,
        run=_RUN.value,
        subtract=_SUBTRACT.value,
        backbone=Backbone(_BACKBONE.value) if _BACKBONE.value else None,
        names=_NAMES.value,
        known_classifiers=_KNOWN.value,
        reading=reading_flags.read_options(),
        store=_open_store(),
    )
    print(summary.describe(tagger))
    print(f"Saved {_OUTPUT.value}")


if __name__ == "__main__":
    cli.run(main)
