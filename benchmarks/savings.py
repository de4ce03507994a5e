"""What three savings cost in mAP, and the time of a first lesson.

python benchmarks/savings.py DATA int8     # that engine against float32, on COCO or on --sets
python benchmarks/savings.py DATA store    # regions rounded as the store keeps them, against float32
python benchmarks/savings.py DATA sample   # the sample that `teach` reads, against one of 4,000
python benchmarks/savings.py DATA first    # `teach --name` on 50,000 new photos, against reading 1,000

DATA is as in photo_sets.py. Unless said otherwise, COCO's labels are taught from their names. Intervals are 95%,
over labels.
"""

import argparse
import collections
import functools
import os
import pathlib
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np

import laso_tf
import photo_sets
import tags
from copies import distinct_jpeg
from laso_tf import cpus, progress
from laso_tf.backbones import text
from laso_tf.backbones.extractor import Extractor
from laso_tf.data import episodes, images, sources
from laso_tf.embeddings.store import FeatureStore, rounded
from laso_tf.engines import runtime
from laso_tf.evaluation.precision import average_precision
from laso_tf.features import Features
from laso_tf.learning import zero_shot
from laso_tf.learning.classifiers import Classifiers
from laso_tf.learning.sample import MAX_SAMPLE, UnlabelledSample
from laso_tf.runs.results import Estimate
from laso_tf.tagger import teaching

EXTRACTOR = Extractor(text.SIGLIP)


def int8(data, sets):
    """On up to 1,500 evaluation images. In the last rows, a tagger that was taught in float32 tags in 8 bits."""
    stores = {engine: FeatureStore(engine=engine) for engine in ("tensorflow", "int8")}
    for name in sets:
        training = photo_sets.load(data, name, training=True)
        test = photo_sets.load(data, name, training=False).take(slice(1500))
        unseen = training.only(photo_sets.new_labels(name, training))
        truth = unseen.truth.astype(np.int8)
        drawn = [unseen.take(episodes.draw(truth, 5, np.random.default_rng(seed))) for seed in range(2)]
        lessons = {
            "names": [{"name": test.names}],
            "five examples": [{"examples": tags.lists(e)} for e in drawn],
        }
        for title, each in lessons.items():
            found = collections.defaultdict(list)
            for lesson in each:
                taggers = {
                    e: laso_tf.teach(**lesson, unlabelled=training.files, store=s) for e, s in stores.items()
                }
                for taught, used in ("tensorflow", "tensorflow"), ("int8", "int8"), ("tensorflow", "int8"):
                    found[taught, used].append(_measures(taggers[taught], test, stores[used]))
            base, *others = (100 * np.mean(values, axis=0) for values in found.values())
            print(
                f"{name}, {title}, {base.shape[1]} labels: mAP {base[0].mean():.1f} and F1 {base[1].mean():.1f}"
            )
            for key, values in zip(list(found)[1:], others, strict=True):
                print(
                    "  taught under {}, tagged under {}:".format(*key),
                    *map(_shown, values - base),
                    flush=True,
                )


def _measures(tagger, test, store):
    """(2, labels): AP and F1, of the labels that some image has."""
    truth = test.only(tagger.labels).truth
    found = list(laso_tf.tag(tagger, test.files, store=store))
    scores = np.array([list(each.scores.values()) for each in found])
    score = tags.Score.of(scores, scores >= tagger.thresholds, truth)
    return np.array([score.ap, score.f1])[:, truth.any(axis=0)]


def store(data):
    """Half of 1,000 training images are the sample, and all are scored."""
    photos = photo_sets.load(data, "coco", training=True, whole=True).take(slice(-1000, None))
    engine = runtime.kept("tensorflow", text.SIGLIP, EXTRACTOR.store.folder)

    def read(file):
        pixels = images.load(pathlib.Path(file).read_bytes(), text.SIGLIP.image_size)
        return {name: value.copy() for name, value in engine(pixels[None]).items()}

    with ThreadPoolExecutor(cpus.count()) as pool:
        outputs = list(progress.bar(pool.map(read, photos.files), "Reading", len(photos.files)))
    exact = Features(*(np.concatenate([each[name] for each in outputs]) for name in ("vector", "patches")))
    kept = Features(
        rounded("vector", exact.vectors).astype(np.float32),
        rounded("patches", exact.patches).astype(np.float32),
    )
    encoder = text.TextEncoder(text.SIGLIP, EXTRACTOR.store)
    embeddings = encoder.embed_labels([(name, "") for name in photos.names])
    config = text.SIGLIP.preset.learner
    words = text.vocabulary_embeddings(text.SIGLIP)

    def scores(features):
        sample = UnlabelledSample.normalising(features.take(np.arange(500)), config)
        classifiers = [zero_shot.classifier(embedding, sample, config, words) for embedding in embeddings]
        return Classifiers.concatenate(classifiers).logits(features)

    _compare(photos.truth, {"as stored": scores(kept), "float32": scores(exact)})


def sample(data):
    training = photo_sets.load(data, "coco", training=True, whole=True)
    test = photo_sets.load(data, "coco", training=False)

    def scores(count):
        with mock.patch.multiple(teaching, SAMPLE_PER_LESSON=count, MAX_SAMPLE=max(count, MAX_SAMPLE)):
            tagger = laso_tf.teach(name=test.names, unlabelled=training.files)
        return tagger.predict_proba(test.files)

    counts = teaching.SAMPLE_PER_LESSON, 4000
    _compare(test.truth, {f"a sample of {count:,}": scores(count) for count in counts})


def first(data):
    """Both measurements have a new store, and a prepared network."""
    files = photo_sets.load(data, "coco", training=True).files
    with tempfile.TemporaryDirectory() as scratch:
        for number in progress.bar(range(51_000), "Writing photos"):
            path = pathlib.Path(
                scratch, "many" if number >= 1000 else "few", str(number // 500), f"{number}.jpg"
            )
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(distinct_jpeg(pathlib.Path(files[number % len(files)]).read_bytes(), number))
        os.sync()
        laso_tf.teach(name=f"a thing of {time.time()}", unlabelled=files[:20])
        for prepared in pathlib.Path(EXTRACTOR.store.folder).glob("siglip*/"):
            pathlib.Path(scratch, "cache").mkdir(exist_ok=True)
            pathlib.Path(scratch, "cache", prepared.name).symlink_to(prepared)
        laso = os.path.join(os.path.dirname(sys.executable), "laso")
        start = time.perf_counter()
        flags = ["--name=dog", "--unlabelled=many", "--output=tagger", "--cache_dir=cache"]
        subprocess.run([laso, "teach", *flags], cwd=scratch, check=True)
        print(f"the whole of `teach` on 50,000: {time.perf_counter() - start:.0f} s")
        fresh = Extractor(text.SIGLIP, FeatureStore(f"{scratch}/cache"))
        start = time.perf_counter()
        fresh.features(sources.list_images(f"{scratch}/few"))
        print(f"reading 1,000, with the network loaded: {time.perf_counter() - start:.0f} s")


def _compare(truth, scores):
    shown = truth.any(axis=0)
    values = [100 * average_precision(each, truth.astype(np.int8))[shown] for each in scores.values()]
    for name, each in [*zip(scores, values, strict=True), ("difference", values[0] - values[1])]:
        print(f"{name}: mAP {_shown(each)} over {shown.sum()} labels")


def _shown(values):
    estimate = Estimate.of_samples(values)
    return f"{estimate.value:.2f} ±{estimate.ci95:.2f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("row", choices=["int8", "store", "sample", "first"])
    parser.add_argument("--sets", nargs="+", default=["coco"], choices=photo_sets.NAMES)
    settings = parser.parse_args()
    rows = {
        "int8": functools.partial(int8, sets=settings.sets),
        "store": store,
        "sample": sample,
        "first": first,
    }
    rows[settings.row](settings.data)
