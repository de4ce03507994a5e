"""Learns labels from their names, from examples, or both. A tagger that --output holds is taught more.

laso teach --name=dog --name=surfboard --unlabelled=photos --output=tagger
laso teach --keywords=keywords.txt --unlabelled=photos --output=tagger
laso teach --examples=few.csv --images=photos --output=tagger
"""

from absl import flags

from laso_tf import cli
from laso_tf.tfrecords import reading_flags

_LABELS = flags.DEFINE_multi_string("name", [], "A label. Repeat it for several.")
_KEYWORDS = flags.DEFINE_string(
    "keywords", None, "A keyword list: Lightroom's export, `A|B` lines, or a name on each line."
)
_LANGUAGE = flags.DEFINE_string(
    "language", None, "Of the tagger's names: en (the default), de, fr, es, it, pt, ja or zh. It is kept."
)
_DESCRIPTIONS = flags.DEFINE_multi_string("description", [], "What each --name looks like, in their order.")
_SYNONYMS = flags.DEFINE_multi_string(
    "synonyms", [], "Other names for each --name, in their order: puppy,hound."
)
_ONE_OF = flags.DEFINE_string(
    "one_of", None, "Make these labels a group of this name. An image gets exactly one."
)
_OR_NONE = flags.DEFINE_bool("or_none", None, "With --one_of: an image may have none of them.")
_STRICTNESS = flags.DEFINE_float("strictness", None, cli.STRICTNESS_HELP)
_EXAMPLES = flags.DEFINE_string(
    "examples",
    None,
    "A folder of images that show the one --name, a table, one folder for each label, or anything else that "
    "`laso convert` reads.",
)
_ORIGIN = flags.DEFINE_enum(
    "origin",
    None,
    ["picked", "asked", "corrected"],
    "How --examples were chosen. By default lists and folders are picked, and the origin of a 0 or 1 is inferred.",
)
_SIDECARS = flags.DEFINE_string(
    "sidecars",
    None,
    "Photos with keywords. A new tagger learns those, and an existing one your corrections.",
)
_TRUST_KEYWORDS = flags.DEFINE_bool(
    "trust_keywords",
    False,
    "With --sidecars: also learn the changes that a photo manager may have made by itself.",
)
_DRY_RUN = flags.DEFINE_bool(
    "dry_run", False, "With --sidecars: list what would be learned, and change nothing."
)
_OUTPUT = flags.DEFINE_string("output", None, "The tagger's folder.", required=True)
_UNLABELLED = flags.DEFINE_string(
    "unlabelled", None, "A folder or dataset of images like those to be tagged. They join the tagger's own."
)
_RUN = flags.DEFINE_string("run", None, "A run, for its backbone and its images.")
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
_KNOWN = flags.DEFINE_bool("known_classifiers", True, "--noknown_classifiers is --names=ignore.")
_BACKBONE = flags.DEFINE_string(
    "backbone",
    None,
    "siglip2_base (the default), siglip2_base_160 for speed, siglip2_base_384 for small things, or another. "
    "An existing tagger is moved over to it.",
)
_open_store = cli.declare_store_flags()


def main() -> None:
    from laso_tf import api, progress
    from laso_tf.errors import UserError

    if _DRY_RUN.value:
        _preview()
        return
    labels, descriptions = _LABELS.value, _DESCRIPTIONS.value
    for flag in _DESCRIPTIONS, _SYNONYMS:
        if flag.value and len(flag.value) != len(labels):
            raise UserError(f"Give one --{flag.name} for each --name, in the same order. One may be empty.")
    for name in labels:
        if "," in name:
            progress.note(
                f"{name!r} is one label, commas and all. For several, repeat the flag: --name=a --name=b."
            )
    tagger = api.teach(
        _EXAMPLES.value,
        name=dict(zip(labels, descriptions, strict=True)) if descriptions else labels,
        keywords=_KEYWORDS.value,
        language=_LANGUAGE.value,
        unlabelled=_UNLABELLED.value,
        output=_OUTPUT.value,
        origin=_ORIGIN.value,
        sidecars=_SIDECARS.value,
        trust_keywords=_TRUST_KEYWORDS.value,
        subtract=_SUBTRACT.value,
        run=_RUN.value,
        backbone=_BACKBONE.value,
        names=_NAMES.value,
        known_classifiers=_KNOWN.value,
        one_of=_ONE_OF.value,
        or_none=_OR_NONE.value,
        synonyms={name: others.split(",") for name, others in zip(labels, _SYNONYMS.value, strict=False)},
        strictness=_STRICTNESS.value,
        reading=reading_flags.read_options(),
        store=_open_store(),
    )
    table = tagger.show(changed_first=True)
    changes = [line for line in tagger.changes if line not in table.splitlines()]
    print(table, "", *changes, f"Saved {_OUTPUT.value}", sep="\n")


def _preview() -> None:
    from laso_tf.errors import UserError
    from laso_tf.tagger.tagger import Tagger
    from laso_tf.tagging.sidecars import lessons

    others = (_LABELS, _KEYWORDS, _EXAMPLES, _UNLABELLED, _RUN, _SUBTRACT, _NAMES, _BACKBONE)
    if not _SIDECARS.value or any(flag.value for flag in others):
        raise UserError("--dry_run lists what --sidecars would learn. Give it --sidecars and --output alone.")
    tagger = Tagger(_OUTPUT.value, store=_open_store())
    lesson = lessons.read(
        tagger, _SIDECARS.value, tagger.backbone, trust=_TRUST_KEYWORDS.value, language=_LANGUAGE.value
    )
    print(*lesson.report(dry_run=True), sep="\n")


if __name__ == "__main__":
    cli.run(main)
