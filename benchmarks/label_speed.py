"""Times the page on a large pool and many labels, with the writes to disk, while fits and scores run behind it.

python benchmarks/label_speed.py --labels=1000 --size=100000

The features and the labels' text embeddings are generated, and the pool repeats 2,000 images. The networks, the
pictures and the browser are left out.
"""

import collections
import contextlib
import re
import resource
import shutil
import tempfile
import threading
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from unittest import mock

import numpy as np
from absl import flags

from laso_tf import cli
from laso_tf.backbones import text
from laso_tf.backbones.extractor import Extractor
from laso_tf.data import sources
from laso_tf.data.refs import ImageRef, digest_of
from laso_tf.embeddings.store import FeatureStore, Outputs
from laso_tf.features import unit
from laso_tf.labelling import command
from laso_tf.labelling.app import create_app
from laso_tf.labelling.workspace import Request, Workspace
from laso_tf.tagger.tagger import Tagger
from laso_tf.text_table import Table

_SIZE = flags.DEFINE_integer("size", 100_000, "Images in the pool.", 2000)
_LABELS = flags.DEFINE_integer("labels", 1000, "Labels in the tagger.", 10)
_PRESENT = flags.DEFINE_integer("present", 1000, "How many of the labels the images show, at most.", 10)
_FAMILY = flags.DEFINE_integer("family", 50, "One label in so many is the parent of the others.", 2)
_REPEATS = flags.DEFINE_integer("repeats", 10, "How often to time each request.", 1)
_PAUSE = flags.DEFINE_float("pause", 0.7, "Seconds that the person takes over each answer.", 0)
_COUNTED = flags.DEFINE_float(
    "counted", 1, "The share of the pool that the overview is timed to count.", 0, 1
)
_KEEP = flags.DEFINE_string("keep", None, "A folder that keeps the taught tagger for the next run.")
_DISTINCT = 2000
_REGIONS = 49  # As the default backbone has.
_THINGS = 4  # In each image.
_DIGEST = 32


class _Repeating(FeatureStore):
    """A digest with a number after it has the features of the digest alone."""

    def get(
        self, backbone: str, digests: Iterable[str], outputs: Sequence[str], decode: bool = True
    ) -> dict[str, Outputs]:
        wanted = list(digests)
        found = super().get(backbone, {digest[:_DIGEST] for digest in wanted}, outputs, decode)
        return {digest: found[digest[:_DIGEST]] for digest in wanted if digest[:_DIGEST] in found}


def names() -> list[str]:
    family = _FAMILY.value
    return [f"label {n - n % family}" + (f"|label {n}" if n % family else "") for n in range(_LABELS.value)]


@contextlib.contextmanager
def generated(store: FeatureStore) -> Iterator[list[ImageRef]]:
    """Each label reads as a word of the vocabulary. An image shows a few of them, by Zipf's law."""
    rng = np.random.default_rng(0)
    assert text.SIGLIP.preset.text
    words = unit(text.SIGLIP.preset.text.word_embeddings("vocabulary"))
    chosen = np.resize(rng.permutation(len(words)), _LABELS.value)
    width = words.shape[1]
    raw = unit(words[chosen] + 0.1 * unit(rng.normal(size=(len(chosen), width))))

    shares = 1 / np.arange(1, min(_PRESENT.value, _LABELS.value) + 1)
    meanings = text.vocabulary_embeddings(text.SIGLIP)[chosen]
    common = unit(rng.normal(size=width))
    digests = [digest_of(str(row).encode()) for row in range(_DISTINCT)]
    key = Extractor(text.SIGLIP, store).key
    for digest in digests:
        shown = rng.choice(len(shares), _THINGS, p=shares / shares.sum())
        signal = np.resize(rng.uniform(0.15, 0.45, (_THINGS, 1)) * meanings[shown], (_REGIONS, width))
        noise = unit(rng.standard_normal(signal.shape, np.float32))
        patches = unit(signal + common + 0.6 * noise).astype(np.float32)
        store.put(key, {digest: {"vector": patches.mean(axis=0)[None], "patches": patches}})

    def encode(_: text.TextEncoder, prompts: Sequence[str]) -> np.ndarray:
        return raw[[int(re.findall(r"\d+", prompt)[-1]) for prompt in prompts]].astype(np.float32)

    images = [
        ImageRef(f"{row}.jpg", __file__, digest=f"{digests[row % _DISTINCT]}{row}")
        for row in range(_SIZE.value)
    ]
    with mock.patch.object(text.TextEncoder, "encode", encode):
        yield images


class Timer:
    """By what was timed, its seconds on the clock and on the calling thread's processor."""

    def __init__(self) -> None:
        self.times = collections.defaultdict[str, list[np.ndarray]](list)

    @contextlib.contextmanager
    def __call__(self, what: str) -> Iterator[None]:
        start = np.array([time.perf_counter(), time.thread_time()])
        yield
        self.times[what].append([time.perf_counter(), time.thread_time()] - start)

    def table(self, title: str) -> Table:
        lines = [
            [what, *(f"{1000 * value:,.0f}" for value in np.percentile(each, [50, 95], axis=0).T.ravel())]
            for what, each in self.times.items()
            if what
        ]
        return Table(title, ["", "median", "95th", "processor median", "processor 95th"], lines)


class Person:
    """Sends the requests that the page would."""

    def __init__(self, workspace: Workspace, timed: Timer) -> None:
        self.client = create_app(workspace, "token").test_client()
        self.client.get("/?token=token")
        self.timed = timed
        self.ids = [label["id"] for label in self.client.get("/api/labels").json["labels"]]

    def post(self, what: str, route: str, **body: Any) -> Any:
        with self.timed(what):
            reply = self.client.post(f"/api/{route}", json={"key": uuid.uuid4().hex, **body}).json
        assert reply and "error" not in reply, reply
        return reply

    def open_label(self, what: str, label: str) -> Any:
        with self.timed(what):
            while not (view := self.post("", "view", label=label, count=1))["questions"]:
                time.sleep(0.05)
        return view

    def answer(self) -> None:
        label = self.ids[1]
        view = self.open_label("a label, to its first question", label)
        rng = np.random.default_rng(0)
        for _ in range(_REPEATS.value):
            time.sleep(_PAUSE.value)
            (card,) = view["questions"]
            answer = "yes" if rng.random() < card["score"] else "no"
            answers = [{"id": card["id"], "was": card["answer"], "answer": answer}]
            body = {"label": label, "answers": answers, "place": "question", "count": 1}
            view = self.post("an answer, to the next question", "answers", **body)

    def review(self) -> None:
        label = self.ids[1]
        for _ in range(_REPEATS.value):
            with self.timed("the list of labels"):
                self.client.get("/api/labels")
            self.post("the counts and the slider", "view", label=label)
            rows = self.post("the list of what is tagged", "list", label=label, kind="tagged")["rows"]
            self.post("a screen of it", "cards", label=label, rows=rows[:80])
        self.post("a search for a label", "search", words=names()[2])
        self.open_label("a parent, to its first question", self.ids[0])

    def overview(self) -> None:
        with self.timed(f"the overview, to {_COUNTED.value:.0%} of the images"):
            with self.timed("the overview, to its first counts"):
                while not (listed := self.post("", "overview", list="open"))["counted"]:
                    time.sleep(0.1)
            while listed["counted"] < _COUNTED.value:
                time.sleep(1)
                listed = self.post("the overview's list", "overview", list="open")
        print(f"Labels in the overview's lists: {listed['counts']}")
        for label in listed["ids"][: _REPEATS.value]:
            self.post("a screen of the overview", "summaries", labels=listed["ids"][:12])
            (row,) = self.post("", "summaries", labels=[label])["rows"]
            if row["tighter"]:
                self.post("tighten", "tighten", label=label, threshold=row["tighter"], fit=row["fit"])
            self.post("accept", "accept", label=label, accepted=True)
            self.post("drop", "remove", label=label)
            time.sleep(_PAUSE.value)


def taught(folder: str, images: list[ImageRef], store: FeatureStore) -> str:
    """A copy of it, to change."""
    kept = f"{_KEEP.value or folder}/{_LABELS.value}-{_PRESENT.value}-{_FAMILY.value}"
    if not (tagger := Tagger(kept, store=store)).exists:
        tagger.teach(name=names(), unlabelled=images[:_DISTINCT])
    return shutil.copytree(kept, f"{folder}/tagger")


def measure(folder: str, timed: Timer) -> None:
    store = _Repeating(f"{folder}/store")
    with generated(store) as images:
        output = taught(folder, images, store)
        with (
            timed("the start, to a page in use"),
            mock.patch.object(sources, "list_images", lambda _: images),
        ):
            workspace = Workspace(Request(folder, output), store)
            workspace.open()
        with timed("reading the other images' features"):
            workspace.read_on()
        stop = threading.Event()
        threads = [threading.Thread(target=job, args=[stop], daemon=True) for job in workspace.jobs]
        for thread in threads:
            thread.start()
        person = Person(workspace, timed)
        person.answer()
        person.review()
        if _COUNTED.value:
            person.overview()
        stop.set()
        for thread in threads:
            thread.join()


def main() -> None:
    command.share_the_processor()
    timed = Timer()
    with tempfile.TemporaryDirectory() as folder:
        measure(folder, timed)
    print(timed.table(f"Milliseconds, with {_SIZE.value:,} images and {_LABELS.value:,} labels"))
    usage = resource.getrusage(resource.RUSAGE_SELF)
    print(
        f"Peak memory: {usage.ru_maxrss / 1e6:.1f} GB. Processor time: {usage.ru_utime + usage.ru_stime:.0f} s"
    )


if __name__ == "__main__":
    cli.run(main)
