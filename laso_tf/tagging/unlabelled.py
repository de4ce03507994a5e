"""From a user's unlabelled images to a `Background`, with the known classifiers that can be had."""

from collections.abc import Collection, Sequence

from laso_tf import progress
from laso_tf.backbones.extractor import Extractor
from laso_tf.data.refs import ImageRef
from laso_tf.errors import UserError
from laso_tf.learning import background, known
from laso_tf.learning.background import Background
from laso_tf.learning.features import ImageFeatures
from laso_tf.runs.run import Run

_LISTED = 20


def prepare(
    extractor: Extractor, images: Sequence[ImageRef], run: Run | None = None, known_classifiers: bool = True
) -> Background | None:
    """Uses 4,000 of the images at most. Gives None, and says so, if too few can be read."""
    found = extractor.features(background.sample(images))
    note_unreadable(found.bad)
    if len(found.images) < background.MIN_IMAGES:
        progress.note(
            f"{len(found.images)} unlabelled images are too few to show what is ordinary, and are not used. "
            f"Give {background.MIN_IMAGES} at least, and a few thousand if you can."
        )
        return None
    try:
        verdicts = known.available(found.images, extractor.store, run) if known_classifiers else None
    except UserError as error:
        raise UserError(f"{error} Or pass --noknown_classifiers, which downloads nothing more.") from error
    return Background.of(ImageFeatures.completing(extractor, found.images, found.vectors), verdicts)


def note_unreadable(bad: Collection[tuple[ImageRef, str]]) -> None:
    if bad:
        lines = [f"\n  {image.name}: {reason}" for image, reason in bad]
        more = f"\n  and {len(bad) - _LISTED:,} more" if len(bad) > _LISTED else ""
        progress.note(f"Skipped {len(bad):,} file(s) that cannot be read:{''.join(lines[:_LISTED])}{more}")
