"""How long `teach` and a search query take once features are stored, start-up aside.

python benchmarks/teach_speed.py DATASET
"""

import contextlib
import sys
import tempfile
import time

import numpy as np

from laso_tf.backbones.backbone import Backbone
from laso_tf.backbones.extractor import Extractor
from laso_tf.data import episodes
from laso_tf.data.dataset import Dataset
from laso_tf.data.labels import PRESENT
from laso_tf.data.refs import ImageRef
from laso_tf.learning import background, known
from laso_tf.operators.expressions import parse
from laso_tf.searching.index import Index
from laso_tf.tagging import folder, unlabelled
from laso_tf.tagging.examples import Examples
from laso_tf.tagging.tagger import Tagger

SEARCHED, QUERIES = 100_000, 20


@contextlib.contextmanager
def timed(title, repeats=1):
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    print(
        f"{title}: {(time.perf_counter() - wall) / repeats:.3f} s, {(time.process_time() - cpu) / repeats:.3f} s of CPU"
    )


def main():
    dataset, extractor = Dataset.open(sys.argv[1]), Extractor(Backbone())
    split = dataset.split("train")
    extractor.vectors(split.images)
    known.of_imagenet(background.sample(split.images), extractor.store)
    commonest = np.argsort(-(split.labels == PRESENT).sum(axis=0))

    def examples(columns):
        episode = split.with_labels(columns).take(
            episodes.draw(split.labels[:, columns], 5, np.random.default_rng(0))
        )
        return Examples.extract(
            extractor, [dataset.labels[c] for c in columns], episode.images, episode.labels
        )

    with tempfile.TemporaryDirectory() as path:
        with timed("teach 16 labels from 5 examples each"):
            ordinary = unlabelled.prepare(extractor, split.images)
            folder.save(Tagger.fit(extractor.backbone, examples(commonest[1:17]), ordinary), path)
        del ordinary
        with timed("add a label"):
            folder.save(folder.load(path).with_examples(examples(commonest[17:18])), path)
    vectors = np.random.default_rng(0).standard_normal((SEARCHED, 768), np.float32)
    index, named = Index([ImageRef("", "")] * SEARCHED, vectors), dict(zip("abc", vectors, strict=False))
    with timed(f"a query over {SEARCHED:,} generated vectors", QUERIES):
        for _ in range(QUERIES):
            index.nearest(index.direction(parse("a - (b & c)"), named), 10)


if __name__ == "__main__":
    main()
