"""Fits the weights of `ZeroShotCalibration` in laso_tf/learning/config.py, and shows what each is worth.

python benchmarks/fit_zero_shot.py DATA --sets=SETS
python benchmarks/fit_zero_shot.py DATA --sets=SETS --without=feedback    # or rivals, or vocabulary

DATA and SETS are as in photo_sets.py. Only training images are read, and none of the held-out labels. Each name is
adapted to simulated folders, and scored on all the collection's images, weighted to the folder's prevalence.
"""

import argparse
import dataclasses

import name_lists
import numpy as np
import scipy.optimize
from scipy.special import entr, expit, logit
from tabulate import tabulate

import photo_sets
from laso_tf import blas, progress
from laso_tf.backbones import text
from laso_tf.backbones.extractor import Extractor
from laso_tf.data import sources
from laso_tf.evaluation.precision import average_precision
from laso_tf.features import Features
from laso_tf.learning import rivals, zero_shot
from laso_tf.learning.calibration import Histogram
from laso_tf.learning.sample import UnlabelledSample

CONFIG = text.SIGLIP.preset.learner
CELEBA_LABELS = (
    "Black_Hair Brown_Hair Bushy_Eyebrows Chubby Double_Chin Heavy_Makeup Male Mouth_Slightly_Open Mustache "
    "Pale_Skin Receding_Hairline Rosy_Cheeks Sideburns Smiling Straight_Hair Wavy_Hair Wearing_Earrings "
    "Wearing_Lipstick Wearing_Necklace Young"
)
MIN_POSITIVES = 6
MIN_POSITIVES_TO_REPEAT = 25
COLLECTION_WEIGHTS = {
    "coco": 4,
    "things": 1.5,
    "scenes": 1,
    "aerial": 1,
    "birds": 1,
    "groceries": 1,
    "celeba": 0.6,
    "coffee": 0.3,
    "steel": 0.3,
}
# Each kind of folder: the label's prevalence (None for its own), the size, and the kind's weight in a collection.
KINDS = {
    "natural": (None, 800, 8),
    "small": (None, 80, 1),
    "missing": (0, 800, 0.5),
    "0.5%": (0.005, 800, 0.5),
    "25%": (0.25, 300, 0.5),
    "65%": (0.65, 300, 0.3),
    "98%": (0.98, 200, 0.4),
    "broad": (
        None,
        800,
        1,
    ),  # `person` and `name_lists.broad`, on COCO. So results on those names are in-sample.
    "absent": (None, 800, 1),
    "absent, small": (None, 80, 0.2),
}
MISSING_PREVALENCE = 0.002  # Of a label that the folder lacks, in the images that it is scored on.
FALSE_TAG_COST = 50  # Of an absent name's false-positive rate, against 1 for a present one's F1.
LOG_LOSS_WEIGHT = 0.15  # F1 alone would not identify the slope.
SHARPNESS = 30  # Of the smoothed threshold, for each unit of score.
BINS = 64
TERMS = [name for name in dataclasses.asdict(CONFIG.zero_shot_calibration) if name.startswith("per_")]


@dataclasses.dataclass(frozen=True)
class Collection:
    """`truth` has each name's (images,) 1, 0 or −1. The first `own` names are the collection's labels."""

    name: str
    features: Features
    truth: dict[str, np.ndarray]
    own: int

    @classmethod
    def load(cls, arguments, name):
        photos = photo_sets.load(arguments.data, name, training=True, sets=arguments.sets)
        order = np.random.default_rng(0).permutation(len(photos.files))
        photos = photos.take(order[: 2400 if name == "coco" else 1000])
        held_out = photo_sets.NEW.get(name, "").split(",")
        truth = {
            label: column.astype(np.int8)
            for label, column in zip(photos.names, photos.truth.T, strict=True)
            if label not in held_out
            and column.sum() >= MIN_POSITIVES
            and (name != "celeba" or label in CELEBA_LABELS.split())
        }
        own = len(truth)
        absent = name_lists.absent(training=True)[:: 1 if name in ("coco", "things") else 4]
        truth |= dict.fromkeys(absent, np.zeros(len(photos.files), np.int8))
        if name == "coco":
            truth |= name_lists.broad(photos)
        found = Extractor(text.SIGLIP).features(sources.list_images(photos.files), patches=True)
        return cls(name, UnlabelledSample.normalising(found.features, CONFIG).features, truth, own)


@dataclasses.dataclass(frozen=True)
class Resample(UnlabelledSample):
    """Some rows of a larger sample. It borrows that one's whitening, which takes far longer than a name does."""

    whole: UnlabelledSample | None = None
    rows: np.ndarray | None = None

    def ridge_regression(self, targets, ridge):
        scattered = np.bincount(self.rows, targets - targets.mean(), len(self.whole))
        return self.whole.ridge_regression(scattered, ridge)


def simulate(data, config, without):
    """For each name and each kind of folder, a row of `Folders`. Half of the names are taught without rivals."""
    rng = np.random.default_rng(0)
    encoder = text.TextEncoder(text.SIGLIP, Extractor(text.SIGLIP).store)
    texts = np.array(encoder.embed_labels([(name, "") for name in data.truth]))
    vocabulary = None if without == "vocabulary" else text.vocabulary_embeddings(text.SIGLIP)
    chosen = rivals.choose(texts, config.zero_shot_rivals, [range(data.own, len(texts))] * len(texts))
    vectors, patches = data.features.vectors, data.features.patches
    contrasts = [
        rivals.contrast(texts[row], texts[rows], config.zero_shot_rivals)[0]
        for row, rows in enumerate(chosen)
    ]
    weights = np.vstack([texts, contrasts]).T
    best = np.array([(regions @ weights).argmax(axis=0) for regions in patches]).reshape(len(patches), 2, -1)
    whole = UnlabelledSample(Features.of_vectors(vectors[:1000]), config)

    for column, (name, truth) in enumerate(progress.bar(list(data.truth.items()), data.name)):
        # A name's score depends on one region of each image, or on another with rivals.
        images = Features(vectors, patches[np.arange(len(patches))[:, None], best[:, :, column]])
        for kind in kinds_of(data, column, name, truth):
            prevalence, size, _ = KINDS[kind]
            rows = draw(truth[: len(whole)], prevalence, size, rng)
            sample = Resample(images.take(rows), config, whole=whole, rows=rows)
            choices = (False, True) if kind == "natural" else [kind != "broad" and rng.random() < 0.5]
            for has_rivals in choices:
                others = texts[chosen[column]] if has_rivals and without != "rivals" else None
                classifier, statistics = zero_shot.adapted(texts[column], sample, config, vocabulary, others)
                scores = UnlabelledSample(images, config).logits(classifier)[:, 0]
                no_sample = zero_shot.similarity(texts[column], config.zero_shot)
                plain = UnlabelledSample(images, config).logits(no_sample)[:, 0] if not has_rivals else scores
                rate = truth[truth >= 0].mean() if prevalence is None else prevalence or MISSING_PREVALENCE
                yield {
                    "collection": data.name,
                    "name": name,
                    "kind": kind,
                    "has_rivals": has_rivals,
                    "prevalence": rate,
                    "ap": average_precision(scores[:, None], truth[:, None])[0] if kind == "natural" else 0,
                    "sample": binned(scores[rows]),
                    "positives": binned(scores[truth == 1]),
                    "negatives": binned(scores[truth == 0]),
                    "plain_positives": binned(plain[truth == 1]),
                    "plain_negatives": binned(plain[truth == 0]),
                    **dataclasses.asdict(statistics),
                }


def kinds_of(data, column, name, truth):
    if not (truth == 1).any():
        return ["absent", "absent, small"]
    kinds = ["natural"] * (column < data.own) + ["small"]
    if data.name == "coco" and (column >= data.own or name == "person"):
        kinds.append("broad")
    positives = (truth[:1000] == 1).sum()
    if data.name != "things" and positives:  # Its images are COCO's, and nearly all have a person.
        kinds += ["missing", "0.5%"] + ["25%", "65%", "98%"] * int(positives >= MIN_POSITIVES_TO_REPEAT)
    return kinds


def draw(truth, prevalence, size, rng):
    size = min(size, len(truth))
    if prevalence is None:
        return rng.permutation(len(truth))[:size]
    count = round(prevalence * size)
    parts = (np.flatnonzero(truth == 1), count), (np.flatnonzero(truth == 0), size - count)
    return np.concatenate([rng.choice(rows, wanted, replace=wanted > len(rows)) for rows, wanted in parts])


def binned(scores):
    """(2, BINS): a histogram's values and shares, padded with empty bins."""
    bins = np.zeros((2, BINS), np.float32)
    if len(scores):
        histogram = Histogram.of(scores)
        bins[:, : len(histogram.values)] = histogram.values, histogram.shares
    return bins


class Folders:
    """Simulated folders side by side. `self[key]` is one field of `simulate`'s rows."""

    def __init__(self, rows):
        self.rows = rows
        self._columns = {key: np.array([row[key] for row in rows]) for key in rows[0]}
        self.is_absent = self["prevalence"] == 0
        groups = np.strings.add(self["collection"], self["kind"])
        _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        weights = [COLLECTION_WEIGHTS[row["collection"]] * KINDS[row["kind"]][2] for row in rows]
        self.weights = np.array(weights) / sizes[group]
        fields = dataclasses.fields(zero_shot.Statistics)
        self.statistics = zero_shot.Statistics(*(self[field.name] for field in fields))

    def __getitem__(self, key):
        return self._columns[key]

    def boundaries(self, slopes, midpoints):
        """The logit from which each tags: the threshold is half the best expected F1 on its sample."""
        values, shares = self["sample"].swapaxes(0, 1)
        found = (expit(np.reshape(slopes, (-1, 1)) * (values - midpoints[:, None])) * shares).cumsum(axis=1)
        f1 = 2 * found / (shares.cumsum(axis=1) + found[:, -1:] + 1e-12)
        return logit(np.maximum(f1.max(axis=1) / 2, CONFIG.threshold.minimum_without_positives))

    def tagged(self, cuts, sharpness):
        """For the positives and the negatives: the share of all images above a smoothed cut, and its derivative."""
        for key, mass in ("positives", self["prevalence"]), ("negatives", 1 - self["prevalence"]):
            values, shares = self[key].swapaxes(0, 1)
            above = expit(sharpness * (values - cuts[:, None].astype(np.float32)))
            yield mass * np.vecdot(above, shares), -sharpness * mass * np.vecdot(above * (1 - above), shares)

    def outcomes(self, cuts):
        """Each folder's F1, or its false-positive rate if the name is absent."""
        (true, _), (false, _) = self.tagged(cuts, sharpness=200)
        return np.where(self.is_absent, false, 2 * true / (true + false + self["prevalence"] + 1e-12))

    def loss(self, slope, midpoints, boundaries):
        """Each folder's loss, and its derivatives by the log-slope and by the midpoint."""
        prevalence = self["prevalence"]
        (true, d_true), (false, d_false) = self.tagged(midpoints + boundaries / slope, SHARPNESS)
        total = true + false + prevalence + 1e-9
        loss = np.where(self.is_absent, FALSE_TAG_COST * np.log1p(10 * false) / 10, -2 * true / total)
        d_f1 = 2 * d_true / total - 2 * true * (d_true + d_false) / total**2
        d_midpoint = np.where(self.is_absent, FALSE_TAG_COST * d_false / (1 + 10 * false), -d_f1)
        d_slope = np.zeros(len(loss))
        base_rate = prevalence.clip(0.01, 0.99)
        scale = LOG_LOSS_WEIGHT / (entr(base_rate) + entr(1 - base_rate))
        for key, mass, sign in ("positives", prevalence, -1), ("negatives", 1 - prevalence, 1):
            values, shares = self[key].swapaxes(0, 1)
            against = sign * np.float32(slope) * (values - midpoints[:, None].astype(np.float32))
            errors = expit(against) * shares
            loss += scale * mass * np.vecdot(np.logaddexp(0, against), shares)
            d_slope += scale * mass * np.vecdot(errors, against)
            d_midpoint -= scale * mass * sign * slope * errors.sum(axis=1)
        return loss, d_slope, d_midpoint

    def fit(self, terms, start, weights, boundary=None):
        """The slope, and the coefficients of the midpoint's (folders, terms), from `start`'s. Two rounds of L-BFGS."""
        whitening = (
            0.1
            * np.linalg.inv(np.linalg.cholesky(terms.T @ terms / len(terms) + 1e-9 * np.eye(len(start[1])))).T
        )
        inputs = terms @ whitening
        weights = weights / weights.sum()

        def objective(x, boundaries):
            loss, d_slope, d_midpoint = self.loss(np.exp(x[0]), inputs @ x[1:], boundaries)
            return weights @ loss, np.r_[weights @ d_slope, (weights * d_midpoint) @ inputs]

        x = np.r_[np.log(start[0]), np.linalg.solve(whitening, start[1])]
        for _ in range(2):
            boundaries = self.boundaries(np.exp(x[0]), inputs @ x[1:]) if boundary is None else boundary
            options = {"maxiter": 20, "ftol": 1e-5}
            x = scipy.optimize.minimize(objective, x, boundaries, "L-BFGS-B", jac=True, options=options).x
        return float(np.exp(x[0])), whitening @ x[1:]

    def terms(self, midpoint_of, fields):
        """(folders, fields): the midpoint is linear in those fields of the calibration."""
        zero = dataclasses.replace(CONFIG.zero_shot_calibration, **dict.fromkeys(TERMS + fields, 0))
        return np.column_stack([midpoint_of(dataclasses.replace(zero, **{field: 1})) for field in fields])


def fitted(folders, terms=TERMS, left_out=None):
    """The calibration with those terms, and with no regard to one collection."""
    fields = ["midpoint", *terms]
    start = CONFIG.zero_shot_calibration
    slope, coefficients = folders.fit(
        folders.terms(lambda config: zero_shot.midpoint(folders.statistics, config), fields),
        (start.slope, [getattr(start, field) for field in fields]),
        folders.weights * (folders["collection"] != left_out),
    )
    values = dict.fromkeys(TERMS, 0.0) | dict(zip(fields, coefficients.round(2).tolist(), strict=True))
    return dataclasses.replace(start, slope=round(slope, 1), **values)


def outcomes(folders, calibration):
    midpoints = np.maximum(zero_shot.midpoint(folders.statistics, calibration), calibration.min_midpoint)
    return folders.outcomes(midpoints + folders.boundaries(calibration.slope, midpoints) / calibration.slope)


def fitted_without_sample(folders):
    """The `no_sample` fields, on the plain scores of the names that have no rivals."""
    rows = [row for row in folders.rows if not row["has_rivals"]]
    plain = Folders([row | {key: row[f"plain_{key}"] for key in ("positives", "negatives")} for row in rows])
    fields = ["no_sample_midpoint", "no_sample_per_breadth"]
    start = CONFIG.zero_shot_calibration
    slope, coefficients = plain.fit(
        plain.terms(lambda config: zero_shot.no_sample_midpoint(plain["specificity"], config), fields),
        (start.no_sample_slope, [getattr(start, field) for field in fields]),
        plain.weights,
        logit(CONFIG.threshold.no_sample),
    )
    return {
        "no_sample_slope": round(slope, 1),
        **dict(zip(fields, coefficients.round(2).tolist(), strict=True)),
    }


def table_row(title, folders, results, names):
    """Macro-F1 in each collection's natural folders, F1 in the other kinds, and false tags in 1,000 photos."""
    kind, collection = folders["kind"], folders["collection"]
    is_natural = (kind == "natural") & folders["has_rivals"]
    cells = [100 * results[is_natural & (collection == name)].mean() for name in names]
    cells.append(np.mean(cells))
    for wanted, scale in (
        (["broad"], 100),
        (["missing", "0.5%"], 100),
        (["25%", "65%", "98%"], 100),
        (["absent"], 1000),
    ):
        rows = np.isin(kind, wanted)
        cells.append(scale * np.average(results[rows], weights=folders.weights[rows]) if rows.any() else None)
    return [title, *cells]


def report(folders, ablate):
    names = list(dict.fromkeys(folders["collection"].tolist()))

    def cross_validated(terms):
        results = np.zeros(len(folders.rows))
        for name in names:
            rows = folders["collection"] == name
            results[rows] = outcomes(folders, fitted(folders, terms, left_out=name))[rows]
        return results

    terms = [
        term
        for term in TERMS
        if np.ptp(folders.terms(lambda c: zero_shot.midpoint(folders.statistics, c), [term]))
    ]
    calibration = fitted(folders, terms)
    results = {
        "as configured": outcomes(folders, CONFIG.zero_shot_calibration),
        "fitted on all": outcomes(folders, calibration),
    }
    if len(names) > 1:
        results["each collection left out"] = cross_validated(terms)
        for term in progress.bar(terms if ablate else [], "Ablating"):
            results[f"and without `{term}`"] = cross_validated([other for other in terms if other != term])
    table = [table_row(title, folders, each, names) for title, each in results.items()]
    table.append(table_row("mAP", folders, folders["ap"], names)[: len(names) + 2])
    print(
        tabulate(
            table, ["", *names, "mean", "broad", "rare", "common", "false tags"], "github", floatfmt=".1f"
        )
    )
    print(dataclasses.replace(calibration, **fitted_without_sample(folders)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--sets")
    parser.add_argument("--collections", nargs="+", choices=COLLECTION_WEIGHTS)
    parser.add_argument("--without", choices=["feedback", "rivals", "vocabulary"])
    parser.add_argument("--terms", action="store_true", help="fit again without each term of the calibration")
    arguments = parser.parse_args()
    blas.keep_one_thread()
    changes = {"feedback": {"feedback_weight": 0}}.get(arguments.without, {})
    config = dataclasses.replace(CONFIG, zero_shot=dataclasses.replace(CONFIG.zero_shot, **changes))
    available = [name for name in photo_sets.available(arguments.sets) if name in COLLECTION_WEIGHTS]
    rows = []
    for name in arguments.collections or available:
        rows += simulate(Collection.load(arguments, name), config, arguments.without)
    report(Folders(rows), arguments.terms)


if __name__ == "__main__":
    main()
