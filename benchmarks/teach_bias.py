"""`teach --subtract` on biased episodes: every example has a person in it.

python benchmarks/teach_bias.py DATASET cup,chair,fork [--practice]

Ten other training images show a person and not the label. The test images are the validation split's, or with
--practice training images that were set aside.
"""

import sys

import numpy as np
import tabulate

from laso_tf.backbones.backbone import Backbone
from laso_tf.backbones.extractor import Extractor
from laso_tf.data.dataset import Dataset
from laso_tf.data.labels import ABSENT, PRESENT
from laso_tf.data.split import hold_out
from laso_tf.directions import unit
from laso_tf.evaluation.precision import average_precision
from laso_tf.learning import background, default, known, names
from laso_tf.learning.features import ImageFeatures
from laso_tf.learning.prior import Names
from laso_tf.runs.results import Estimate

SHOTS, OTHERS, EPISODES = 5, 10, 10


def stepped(examples, others, space):
    """Moves each vector and patch away from the others' mean, by a share of its distance from the centre."""

    def step(features, rest, centre, share):
        distances = np.linalg.norm(features - centre, axis=-1, keepdims=True)
        return features - share * distances * unit(unit(rest - centre).mean(axis=0))

    return ImageFeatures(
        step(examples.vectors, others.vectors, space.vector.centre, 0.4),
        step(examples.patches, np.concatenate(others.patches), space.patch.centre, 0.2),
    )


def main():
    dataset, extractor = Dataset.open(sys.argv[1]), Extractor(Backbone())
    training = dataset.split("train")
    training, test = (
        hold_out(training, 0.4, 0) if "--practice" in sys.argv else (training, dataset.split("validation"))
    )
    pool = background.sample(training.images)
    ordinary = background.Background.of(
        ImageFeatures.extract(extractor, pool), known.available(pool, extractor.store)
    )
    space, person = ordinary.space, dataset.labels.index("person")
    embedded, results = space.embed(ImageFeatures.extract(extractor, test.images)), {}
    for label in sys.argv[2].split(","):
        column, named = dataset.labels.index(label), Names(names.encode([label]))
        truth = test.labels[:, [column]]
        weights = np.column_stack([truth[:, 0] != test.labels[:, person], np.ones(len(test))])
        with_person = training.take(training.labels[:, person] == PRESENT)
        for episode in range(EPISODES):
            rng = np.random.default_rng([column, episode])
            examples, others = (
                ImageFeatures.extract(
                    extractor, with_person.take(rng.choice(rows, count, replace=False)).images
                )
                for value, count in ((PRESENT, SHOTS), (ABSENT, OTHERS))
                for rows in [np.flatnonzero(with_person.labels[:, column] == value)]
            )
            labels = np.int8([[PRESENT]] * SHOTS + [[ABSENT]] * OTHERS)
            methods = {
                "examples only": examples,
                "--subtract": examples.join(others),
                "and out of the features too": stepped(examples, others, space).join(others),
            }
            for method, given in methods.items():
                for naming in (named, None):
                    detectors = default.fit(ordinary, space.embed(given), labels[: len(given)], naming)
                    precision = average_precision(detectors.logits(embedded), truth, weights)[0]
                    results.setdefault(method, {}).setdefault(episode, {}).setdefault(label, []).extend(
                        precision
                    )
    means = {
        m: np.array([np.nanmean(list(e.values()), axis=0) for e in r.values()]) for m, r in results.items()
    }
    lines = []
    for method, values in means.items():
        sign, shown = ("", values) if not lines else ("+", values - means["examples only"])
        estimates = map(Estimate.of_samples, shown.T)
        lines.append([method, *(f"{100 * e.value:{sign}.1f} ±{100 * e.ci95:.1f}" for e in estimates)])
    header = [
        f"{naming}, {images}"
        for naming in ("named", "no name")
        for images in ("one of the two", "all images")
    ]
    print(tabulate.tabulate(lines, ["AP (%)", *header], "github"))


if __name__ == "__main__":
    main()
