"""Brings a clip's frames into the feature store once, and then reads them from there."""

import collections
import contextlib
import contextvars
import dataclasses
import itertools
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor

import numpy as np

from laso_tf import cpus, progress
from laso_tf.backbones.extractor import Extractor, Found
from laso_tf.clips.pooling import ClipScores
from laso_tf.data.images import BadImage
from laso_tf.data.refs import ImageRef, file_key
from laso_tf.embeddings.store import BYTES
from laso_tf.engines import runtime
from laso_tf.features import Features
from laso_tf.learning.model import Model

_VERSION = 1  # Of which frames `data.video` chooses. Raise it when that changes.
_BATCHES_UNDER_WAY = 2
_CPUS_PER_CLIP = 4


@dataclasses.dataclass(frozen=True)
class Frames:
    """Some consecutive frames of a clip. Each stands for the milliseconds from its start to its end."""

    starts: np.ndarray
    ends: np.ndarray
    features: Features


class ClipReader:
    """Memory holds a few batches of frames, whatever a clip's length. Of several machines, each reads every clip."""

    def __init__(self, extractor: Extractor) -> None:
        self._extractor = extractor.shared(None)
        self._key = f"{extractor.key}-timeline{_VERSION}"
        self._is_abandoned = False

    def frames(self, clip: ImageRef, patches: bool = True) -> Iterator[Frames]:
        """The frames that were sampled and had changed, in order. Raises `BadImage` if the clip cannot be read."""
        times = np.array(self._timeline(clip))
        for found in self._extractor.chunks([clip.frame_at(ms) for ms in times[:-1].tolist()], patches):
            _refuse_unreadable(found)
            yield Frames(times[found.rows], times[found.rows + 1], found.features)

    def scores(self, clip: ImageRef, model: Model, patches: bool = True) -> ClipScores:
        scores = ClipScores(model)
        for frames in self.frames(clip, patches):
            scores.add(frames.starts, frames.ends, frames.features)
        return scores

    def read_through(self, found: Found) -> Found:
        """Stores the frames of the clips among these images. One that proves damaged joins the `bad`."""
        clips = {image.digest: image for image in found.images if image.is_clip}
        causes = self._read_all(clips) if clips else {}
        faults = {at: causes[image.digest] for at, image in enumerate(found.images) if image.digest in causes}
        if not faults:
            return found
        kept = np.array([position for position in range(len(found.images)) if position not in faults], int)
        bad_rows = found.start + np.flatnonzero(np.logical_not(found.is_readable))
        bad = dict(zip(bad_rows.tolist(), found.bad, strict=True))
        bad |= {int(found.rows[position]): (found.images[position], why) for position, why in faults.items()}
        images = [found.images[position] for position in kept]
        return Found(
            images,
            found.rows[kept],
            found.features.take(kept),
            [bad[row] for row in sorted(bad)],
            found.start,
        )

    def _read_all(self, clips: Mapping[str | None, ImageRef]) -> dict[str | None, str]:
        """Gives why some cannot be read. Several go at once, so that a short one's start leaves no core idle."""
        causes = {}
        with ThreadPoolExecutor(max(cpus.count() // _CPUS_PER_CLIP, 2)) as threads:
            try:
                futures = {
                    digest: threads.submit(contextvars.copy_context().run, self._timeline, clip)
                    for digest, clip in clips.items()
                }
                for digest in progress.bar(futures, "Reading videos", unit="video", leave=False):
                    try:
                        futures[digest].result()
                    except BadImage as error:
                        causes[digest] = str(error)
            except BaseException:  # Such as Ctrl-C, which must not wait for a long clip's end.
                self._is_abandoned = True
                threads.shutdown(cancel_futures=True)
                self._is_abandoned = False
                raise
        return causes

    def _timeline(self, clip: ImageRef) -> list[int]:
        """The frames' times, and then the clip's end. Damage is stored too, so that it is found only once."""
        store, digest = self._extractor.store, file_key(str(clip.digest))
        if stored := store.get(self._key, [digest], [BYTES]):
            result = json.loads(stored[digest][BYTES].tobytes())
        else:
            try:
                result = {"times": self._embed(clip)}
            except BadImage as error:
                result = {"error": str(error)}
            except OSError as error:
                raise BadImage(f"cannot be read ({error.strerror})") from error
            store.refuse_changed(clip)
            store.put(self._key, {digest: {BYTES: np.frombuffer(json.dumps(result).encode(), np.uint8)}})
        if "error" in result:
            raise BadImage(result["error"])
        return list(result["times"])

    def _embed(self, clip: ImageRef) -> list[int]:
        """This thread decodes, while others run the backbone."""
        from laso_tf.data.video import reading

        times, end = list[int](), 0
        under_way = collections.deque[Future[None]]()
        bar = progress.bar(None, os.path.basename(clip.name), unit="s", leave=False)

        def on_progress(ms: int, stated_ms: int) -> None:
            nonlocal end
            if self._is_abandoned:
                raise CancelledError
            end, bar.total = ms, stated_ms // 1000
            bar.update(ms // 1000 - bar.n)

        frames = reading.changed_frames(clip.path, self._extractor.backbone.image_size, on_progress)
        with bar, contextlib.closing(frames), ThreadPoolExecutor(_BATCHES_UNDER_WAY) as threads:
            while batch := dict(itertools.islice(frames, 2 * runtime.callers())):
                times += batch
                refs = [dataclasses.replace(clip.frame_at(ms), content=file) for ms, file in batch.items()]
                under_way.append(threads.submit(self._store, clip, refs))
                if len(under_way) > _BATCHES_UNDER_WAY:
                    under_way.popleft().result()
            for future in under_way:
                future.result()
        return [*times, max(end, times[-1] + 1)]

    def _store(self, clip: ImageRef, frames: Sequence[ImageRef]) -> None:
        self._extractor.store.refuse_changed(clip)  # Or another clip's frames would be stored as this one's.
        for found in self._extractor.chunks(frames, patches=False):
            _refuse_unreadable(found)


def _refuse_unreadable(found: Found) -> None:
    for _, reason in found.bad:
        raise BadImage(reason)
