"""Times the labelling page from an answer to the next question, with the write to disk, on a large pool.

python benchmarks/label_speed.py --data=coco --name=dog

The pool repeats the features of some of a dataset's training images, with noise. HTTP and the picture are left out.
"""

import dataclasses
import os
import tempfile
import time

import numpy as np
from absl import flags

from laso_tf import blas, cli
from laso_tf.backbones.backbone import Backbone
from laso_tf.backbones.extractor import Extractor
from laso_tf.data.dataset import Dataset
from laso_tf.data.labels import PRESENT
from laso_tf.features import unit
from laso_tf.labelling.collection import Collection
from laso_tf.labelling.journal import NO, YES, Journal
from laso_tf.labelling.session import Session
from laso_tf.learning.background import MAX_IMAGES, sample
from laso_tf.learning.embedded import Embedded
from laso_tf.table import Table
from laso_tf.tagging import unlabelled
from laso_tf.tagging.examples import Examples
from laso_tf.tagging.tagger import Tagger

_DATA = flags.DEFINE_string("data", None, "A dataset.", required=True)
_NAME = flags.DEFINE_string("name", None, "One of its labels.", required=True)
_SIZE = flags.DEFINE_integer("size", 100_000, "Images in the pool.", 100)
_ANSWERS = flags.DEFINE_integer("answers", 300, "Answers to time.", 1)


def main() -> None:
    blas.one_thread()  # As `laso label` does.
    dataset, extractor, rng = Dataset.open(_DATA.value), Extractor(Backbone()), np.random.default_rng(0)
    split = dataset.split("train")
    split = split.take(rng.permutation(len(split))[:MAX_IMAGES])
    background = unlabelled.prepare(extractor, split.images)
    assert background
    truth = split.labels[sample(range(len(split))), dataset.labels.index(_NAME.value)]
    sources = np.arange(_SIZE.value) % len(split)
    vectors = unit(
        background.vectors[sources]
        + 0.02 * rng.standard_normal((len(sources), background.vectors.shape[1]), np.float32)
    )
    digests = [f"{row:032x}" for row in range(len(sources))]
    collection = Collection(
        [dataclasses.replace(split.images[0], digest=digest) for digest in digests],
        vectors,
        digests,
        digests,
        {digest: row for row, digest in enumerate(digests)},
        Embedded(background.space, vectors, background.patch_codes[sources]),
    )
    with tempfile.TemporaryDirectory() as folder:
        tagger = Tagger.fit(extractor.backbone, Examples.none(), background)
        session = Session(collection, tagger, Journal(os.path.join(folder, "answers.sqlite")))
        name, times = session.add_label(_NAME.value), []
        start = time.process_time()
        view = session.view(name, 1)
        first = time.process_time() - start
        for turn in range(_ANSWERS.value):
            digest, start_times = (
                view["questions"][0]["id"],
                np.array([time.perf_counter(), time.process_time()]),
            )
            session.answer(
                name, str(turn), {digest: YES if truth[sources[int(digest, 16)]] == PRESENT else NO}
            )
            view = session.view(name, 1)
            times.append([time.perf_counter(), time.process_time()] - start_times)
    lines = [
        [clock, *(f"{1000 * value:.0f}" for value in np.percentile(column, [50, 95, 100]))]
        for clock, column in zip(["wall", "processor"], np.transpose(times), strict=True)
    ]
    print(
        Table(f"Milliseconds per answer, {len(sources):,} images", ["time", "median", "95th", "most"], lines)
    )
    print(
        f"The first question took {first:.1f} s of processor time. {view['counts']['yes']} answers were yes."
    )


if __name__ == "__main__":
    cli.run(main)
