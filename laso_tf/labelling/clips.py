"""A video on the page. It is one row of the pool, which is shown, and taught, through one of its frames."""

import contextlib
from collections.abc import Iterator, Sequence

import flask
from werkzeug import exceptions

from laso_tf.backbones.extractor import Found
from laso_tf.clips.pooling import ClipScores
from laso_tf.clips.reader import ClipReader
from laso_tf.data.images import BadImage
from laso_tf.data.refs import CLIP, ImageRef, file_key
from laso_tf.labelling.pool import Pool
from laso_tf.learning.model import Model
from laso_tf.tagger.labels import Annotation, Answer
from laso_tf.tagger.prediction import Predictor

_LATEST_MS = 1 << 31
_WEBM = b"\x1aE\xdf\xa3"


def scores(model: Model, pool: Pool, found: Found, patches: bool = True) -> Iterator[tuple[int, ClipScores]]:
    """Of each clip among these images, with its position. One that can no longer be read is left out."""
    for position, image in enumerate(found.images):
        if image.is_clip:
            with contextlib.suppress(BadImage):
                yield position, ClipReader(pool.extractor).scores(image, model, patches)


def best_ms(predictor: Predictor, pool: Pool, row: int, label: str) -> int | None:
    """The time of a clip's best frame for the label with this id. A photo has none."""
    if pool.images[row].is_clip:
        with contextlib.suppress(BadImage):
            of_clip = predictor.score_clip(pool.images[row], pool.extractor)
            return int(of_clip.best_ms[predictor.ids.index(label)])
    return None


def shown(image: ImageRef, ms: object) -> ImageRef:
    """The frame that a request names by its time. Without one, a clip stands for its middle frame."""
    if not image.is_clip or ms is None:
        return image
    if not (isinstance(ms, int) and 0 <= ms < _LATEST_MS):
        raise exceptions.BadRequest("`ms` is a frame's time, in whole milliseconds.")
    return image.frame_at(int(ms))


def answered_frames(by_label: Sequence[dict[str, Annotation]]) -> dict[str, str]:
    """By a clip's digest, that of its frame which has a yes or a no for any of these labels."""
    return {
        file_key(digest): digest
        for annotations in by_label
        for digest, annotation in annotations.items()
        if CLIP in digest and annotation.answer in (Answer.YES, Answer.NO)
    }


def play(image: ImageRef) -> flask.Response:
    """The file as it is, in any range. Browsers tell a video's format by its content, among those that they know."""
    with open(image.path, "rb") as file:
        is_webm = file.read(len(_WEBM)) == _WEBM
    return flask.send_file(image.path, "video/webm" if is_webm else "video/mp4", download_name="clip")
