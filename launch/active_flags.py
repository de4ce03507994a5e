"""The flags of the active-learning benchmark, which `active` and `reproduce` share."""

from typing import TYPE_CHECKING

from absl import flags

if TYPE_CHECKING:
    from laso_tf.experiments.active.benchmark import ActivePlan
    from laso_tf.experiments.active.task import ActiveInputs

_POOL = flags.DEFINE_string("pool", None, "Ids of the training images to ask about, one to a line.")
_POOL_SIZE = flags.DEFINE_integer(
    "pool_size", None, "Or how many of them to draw at random. By default half, up to 4,000.", 1
)
_COOCCURRENCE = flags.DEFINE_string(
    "cooccurrence",
    None,
    "Lines of another image's id and its labels. By default the images outside the pool.",
)
_RELATED = flags.DEFINE_string(
    "related",
    None,
    "Lines of an unseen label and the seen labels related to it, for the attribute prior. COCO's are built in.",
)
_EXAMPLES = flags.DEFINE_string(
    "examples", None, "A folder of 12 images for each unseen label. By default images outside the pool."
)
_EXTERNAL_RUN = flags.DEFINE_string(
    "external_run", None, "Another run, whose classifiers give external priors."
)
_KNOWN = flags.DEFINE_bool(
    "known_classifiers",
    True,
    "Use ImageNet and the labels' names. That downloads ResNet-50, a sentence encoder and SigLIP.",
)
_METHODS = flags.DEFINE_list(
    "methods", [], "The query strategies to run, or FILE.py:FUNCTION for your own. By default all."
)
_QUERIES = flags.DEFINE_list(
    "queries", "0,10,25,50,100,150,200,250,300", "The counts of answers to score at."
)
_BATCH = flags.DEFINE_integer("batch", 1, "Answers in each round.", 1, 100)

flags.register_validator(
    _QUERIES, lambda counts: bool(counts) and all(map(str.isdecimal, counts)), "give numbers, as in 0,50,100"
)


def given() -> list[str]:
    """The names of those that are on the command line."""
    return [flag.name for flag in flags.FLAGS.get_flags_for_module(__name__) if flag.present]


def plan(seed: int) -> "ActivePlan":
    from laso_tf.experiments.active.benchmark import ActivePlan

    return ActivePlan(_METHODS.value, list(map(int, _QUERIES.value)), _BATCH.value, seed)


def inputs(data: str | None) -> "ActiveInputs":
    from laso_tf.experiments.active.task import ActiveInputs

    return ActiveInputs(
        data=data,
        pool=_POOL.value,
        pool_size=_POOL_SIZE.value,
        cooccurrence=_COOCCURRENCE.value,
        related=_RELATED.value,
        examples=_EXAMPLES.value,
        external_run=_EXTERNAL_RUN.value,
        downloads=_KNOWN.value,
    )
