"""How an answered image was selected, and whether the fit may see the answer yet.

The learner corrects for selection bias by each annotation's `Origin`, as `learning.calibration` explains.
"""

import dataclasses
import enum

from laso_tf.labelling.snapshot import LabelSnapshot
from laso_tf.learning.annotations import Origin
from laso_tf.tagger.labels import Answer

_NEAR_MISS_SHARE = 0.1  # Of the pool, ranked next after the tagged images.
_RANKED_AMONG = 2000  # The pool's first rows are a random sample.


class Place(enum.StrEnum):
    """Where on the page an answer was given."""

    QUESTION = "question"
    MATCHES = "matches"  # The sidebar's best matches.
    RECENT = "recent"  # The sidebar's last answers.
    REVIEW = "review"
    SEARCH = "search"
    CHECK = "check"


@dataclasses.dataclass(frozen=True)
class ShownAnswer:
    """An answer, with the earlier answer and the tag that the page was showing for the image."""

    answer: Answer
    was: Answer | None = None
    was_tagged: bool = False
    ms: int | None = None  # Of a clip's frame that was shown.


def classify(snapshot: LabelSnapshot, digest: str, given: ShownAnswer, place: Place) -> tuple[Origin, bool]:
    """The origin, and whether it is held out. A check is of one model, so corrections beside it are held out."""
    if place == Place.CHECK:
        return Origin.SAMPLED, True
    held_out = snapshot.is_under_check and place in (Place.REVIEW, Place.RECENT)
    before = snapshot.annotations.get(digest)
    if before and before.is_explicit and before.origin != Origin.SAMPLED:
        return before.origin, held_out  # A changed answer is still on an image that was selected as before.
    if place == Place.SEARCH and given.answer == Answer.YES:
        return _of_search_pick(snapshot, digest, given)
    contradicts_tag = given.answer == (Answer.NO if given.was_tagged else Answer.YES)
    return Origin.CORRECTED if contradicts_tag and place != Place.QUESTION else Origin.ASKED, held_out


def _of_search_pick(snapshot: LabelSnapshot, digest: str, given: ShownAnswer) -> tuple[Origin, bool]:
    """A search ranks much as the label's name does, so its top results are the easiest positives, not random ones.

    Taken as examples they would suggest a rare, narrow label, and cost recall. So while the name is trusted, a pick
    that is tagged already waits for the next lesson, and a near miss is a correction. The rest are examples.
    """
    name_trust = snapshot.fitted.fit.quality.name_trust
    row = snapshot.pool.find(digest)
    if not snapshot.scored or row >= len(snapshot.probabilities) or (name_trust or 0) <= 0.5:
        return Origin.PICKED, False
    if given.was_tagged:
        return Origin.ASKED, True
    logits = snapshot.scored.scores.logits
    share_above = (logits[:_RANKED_AMONG] > logits[row]).mean()
    is_near_miss = share_above <= snapshot.tagged[:_RANKED_AMONG].mean() + _NEAR_MISS_SHARE
    return Origin.CORRECTED if is_near_miss else Origin.PICKED, False
