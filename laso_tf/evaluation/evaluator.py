"""Scores a run's operators on held-out images: mAP, retrieval and diversity, seen and unseen."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from laso_tf import progress
from laso_tf.data.dataset import Dataset
from laso_tf.data.labels import OPERATIONS, PRESENT, UNKNOWN
from laso_tf.data.split import Split
from laso_tf.embeddings.store import FeatureStore
from laso_tf.errors import UserError
from laso_tf.evaluation import collapse, examples, protocols, retrieval
from laso_tf.evaluation.protocols import Operator, ScoredImages
from laso_tf.operators import forms
from laso_tf.runs import results, summaries
from laso_tf.runs.linear import Linear
from laso_tf.runs.results import Estimate
from laso_tf.runs.run import Run

DIVERSITY_QUERIES = 30_000
_COMPARED = ("real", "learned")  # Their rows keep the values that a paired comparison of two runs needs.

Key = tuple[str, str, str, str, str]
"""Metric, method, protocol, label group and operation."""


@dataclasses.dataclass(frozen=True)
class EvaluationSplit:
    """The images to score, with the run's seen labels and then its unseen ones as the label columns.

    `is_own` says whether they are those that the run set aside.
    """

    split: Split
    dataset: Dataset
    split_name: str
    is_own: bool


def evaluation_images(run: Run, data: str | None = None, split: str | None = None) -> EvaluationSplit:
    """By default those that the run set aside. Another dataset's labels are matched by name."""
    dataset = Dataset.open(data) if data else run.dataset()
    is_own = dataset.fingerprint == run.data["fingerprint"] and split in (None, run.config.eval_split)
    if is_own:
        name, chosen = run.config.eval_split, run.partition(dataset.path).evaluation
    else:
        name = split or next(name for name in ("validation", "test", "train") if name in dataset.counts)
        chosen = dataset.split(name)
    columns = np.array(
        [dataset.labels.index(n) if n in dataset.labels else -1 for n in run.seen + run.unseen]
    )
    labels = np.pad(chosen.labels, ((0, 0), (0, 1)), constant_values=UNKNOWN)[:, columns]
    if not (labels == PRESENT).any() or len(chosen) < 3:
        raise UserError(
            f"The {name} split of {dataset.path} cannot be scored: it needs 3 images or more, and some of the "
            f"run's labels, such as {run.seen[0]!r}."
        )
    return EvaluationSplit(dataclasses.replace(chosen, labels=labels), dataset, name, is_own)


@dataclasses.dataclass(frozen=True)
class Sampling:
    """`pairs` is for `plain`, whose intersections are rare; `authors` gets a quarter as many."""

    pairs: int = 100_000
    queries: int = 3000
    seed: int = 0
    all_forms: bool = True


def evaluate(run: Run, images: EvaluationSplit, store: FeatureStore, sampling: Sampling) -> dict[str, Any]:
    """The content of `evaluate.json`."""
    features = run.heads.embed(run.extractor(store).vectors(images.split.images))
    seen_labels, unseen_labels = np.split(images.split.labels, [len(run.seen)], axis=1)
    groups = {"seen": _Group(run.seen, ScoredImages(features, seen_labels), run.heads.classifier)}
    if run.unseen:
        groups["unseen"] = _Group(run.unseen, ScoredImages(features, unseen_labels), run.unseen_classifier)
    scorer = _Scorer(run, groups, sampling)
    cases = [(protocol, operation) for protocol in protocols.PROTOCOLS for operation in ("none", *OPERATIONS)]
    for protocol, operation in progress.bar(cases, "Scoring"):
        scorer.score(protocol, operation)
    return {
        "results": [
            _row(key, values) | ({"jackknife": values[1:].round(6).tolist()} if key[1] in _COMPARED else {})
            for key, values in scorer.values.items()
        ],
        "differences": list(_differences(scorer.values)),
        "gap_closed": list(_gaps_closed(scorer.values)),
        "diversity": [
            row for name, group in groups.items() for row in _diversity(run, name, group.pool, sampling)
        ],
        "collapse": list(_collapse(run, groups["seen"].pool, sampling)),
        "per_label": scorer.per_label,
        "analytic": run.analytic,
        "images": {"data": images.dataset.path, "split": images.split_name, "count": len(features)},
        "examples": [
            {"labels": name, **example}
            for name, group in groups.items()
            for example in examples.choose(group.pool, run.heads.apply, images.split.ids, group.names)
        ],
    }


def save(run: Run, content: dict[str, Any], output: str | None = None) -> None:
    """Writes what `evaluate` gave to `output`, by default the run's `evaluate.json` and its TensorBoard logs."""
    path = output or run.file(results.EVALUATE)
    results.write(path, content)
    summaries.log_results(run, path, content["results"])


@dataclasses.dataclass(frozen=True)
class _Group:
    names: Sequence[str]
    pool: ScoredImages
    classifier: Linear


def _operators(run: Run, operation: str) -> dict[str, Operator]:
    if operation == "none":
        return {"real": protocols.first}
    return {
        "learned": functools.partial(run.heads.apply, operation),
        "analytic": functools.partial(forms.apply, run.analytic[operation]),
    }


class _Scorer:
    """Collects each measure's value on all the images, followed by its jackknife values."""

    def __init__(self, run: Run, groups: dict[str, _Group], sampling: Sampling) -> None:
        self._run, self._groups, self._sampling = run, groups, sampling
        self.values: dict[Key, np.ndarray] = {}
        self.per_label: list[dict[str, Any]] = []

    def score(self, protocol: str, operation: str) -> None:
        # `plain` pairs do not depend on the labels, so there both groups share one pass through an operator.
        for names in [list(self._groups)] if protocol == "plain" else [[name] for name in self._groups]:
            pool = self._groups[names[0]].pool
            if operation == "none":
                sources = np.arange(len(pool.labels))[:, None]
            else:
                count = self._sampling.pairs // (1 if protocol == "plain" else 4)
                count = min(count, 4 * len(pool.labels) ** 2)
                sources = protocols.draw_pairs(
                    protocol, pool.labels, count, np.random.default_rng(self._sampling.seed)
                )
            if len(sources):
                self._classify(protocol, operation, names, sources)
                for name in names:
                    self._retrieve(protocol, operation, name, sources)

    def _scores(
        self, operation: str, names: list[str], sources: np.ndarray
    ) -> Iterator[tuple[list[str], np.ndarray]]:
        """The methods that give the same scores, with those scores for the groups' labels side by side."""
        groups = [self._groups[name] for name in names]
        pool = groups[0].pool
        classifier = Linear(
            np.hstack([g.classifier.kernel for g in groups]), np.hstack([g.classifier.bias for g in groups])
        )
        if operation == "none":
            yield ["real"], classifier.logits(pool.features)
            return
        yield ["learned"], pool.logits(_operators(self._run, operation)["learned"], sources, classifier)
        for form in forms.candidates(operation, self._run.config.signed):
            is_chosen = form == self._run.analytic[operation]
            if methods := ["analytic"] * is_chosen + [f"analytic_{form}"] * self._sampling.all_forms:
                yield methods, pool.logits(functools.partial(forms.apply, form), sources, classifier)
        p = classifier.probabilities(pool.features)
        yield ["label_space"], forms.on_probabilities(operation, p[sources[:, 0]], p[sources[:, 1]])

    def _classify(self, protocol: str, operation: str, names: list[str], sources: np.ndarray) -> None:
        groups = [self._groups[name] for name in names]
        expected = [group.pool.expected(operation, sources) for group in groups]
        weights = protocols.jackknife_weights(sources)
        if operation == "none":
            weights = weights * protocols.image_weights(protocol, groups[0].pool.labels)[:, None]
        for methods, scores in self._scores(operation, names, sources):
            parts = np.split(
                scores, np.cumsum([len(group.names) for group in groups[:-1]], dtype=int), axis=1
            )
            for name, group, part, truth in zip(names, groups, parts, expected, strict=True):
                ap = protocols.jackknife_ap(part, truth, weights)
                if not (scored := np.isfinite(ap[:, 0])).any():
                    continue
                for method in methods:
                    self.values["mAP", method, protocol, name, operation] = ap[scored].mean(axis=0)
                if protocol == "plain" and methods[0] in _operators(self._run, operation):
                    by_name = {
                        group.names[label]: float(ap[label, 0]) for label in np.flatnonzero(scored).tolist()
                    }
                    self.per_label.append(
                        {"method": methods[0], "labels": name, "operation": operation, "AP": by_name}
                    )

    def _retrieve(self, protocol: str, operation: str, name: str, sources: np.ndarray) -> None:
        pool = self._groups[name].pool
        if not len(queries := pool.queries(protocol, operation, sources, self._sampling.queries)):
            return
        weights = protocols.jackknife_weights(queries)
        for method, operator in _operators(self._run, operation).items():
            for rank, ious in zip(protocols.RANKS, pool.ious(operator, operation, queries).T, strict=True):
                self.values[f"iou@{rank}", method, protocol, name, operation] = protocols.jackknife_mean(
                    ious, weights
                )


def _diversity(run: Run, name: str, pool: ScoredImages, sampling: Sampling) -> Iterator[dict[str, Any]]:
    """Over all three learned operations, on `authors` pairs, which make the queries depend on the group."""
    count = min(DIVERSITY_QUERIES // len(OPERATIONS), sampling.pairs)
    if len(
        sources := protocols.draw_pairs("authors", pool.labels, count, np.random.default_rng(sampling.seed))
    ):
        retrieved = [pool.retrieve(functools.partial(run.heads.apply, op), sources, 1) for op in OPERATIONS]
        distinct, repeats = retrieval.diversity(np.concatenate(retrieved))
        yield {"labels": name, "queries": count * len(OPERATIONS), "distinct": distinct, "repeats": repeats}


def _collapse(run: Run, pool: ScoredImages, sampling: Sampling) -> Iterator[dict[str, Any]]:
    """Each learned operator, beside its analytic form on the same pairs."""
    for operation in OPERATIONS:
        for method, operator in _operators(run, operation).items():
            if signs := collapse.measure(pool, operator, np.random.default_rng(sampling.seed)):
                yield {"method": method, "operation": operation, **signs}


def _row(key: Key, values: np.ndarray) -> dict[str, Any]:
    metric, method, protocol, labels, operation = key
    return Estimate.of_jackknife(values).row(
        metric, method, protocol=protocol, labels=labels, operation=operation
    )


def _means(values: dict[Key, np.ndarray]) -> dict[Key, np.ndarray]:
    """Over the three operations, wherever all were scored. Their operation is `mean`."""
    return {
        (*key, "mean"): np.mean([values[*key, operation] for operation in OPERATIONS], axis=0)
        for key in dict.fromkeys(key[:4] for key in values)
        if all((*key, operation) in values for operation in OPERATIONS)
    }


def _differences(values: dict[Key, np.ndarray]) -> Iterator[dict[str, Any]]:
    """`learned` and `label_space` minus `analytic`, paired."""
    means = _means(values)
    for key, ours in means.items():
        baseline = means.get((key[0], "analytic", *key[2:]))
        if key[1] in ("learned", "label_space") and baseline is not None:
            yield {**_row(key, ours - baseline), "minus": "analytic"}


def _gaps_closed(values: dict[Key, np.ndarray]) -> Iterator[dict[str, Any]]:
    """The share of the way from `analytic` to `label_space` that `learned` goes, where that way is clearly there."""
    means = _means(values)
    for labels in ("seen", "unseen"):
        keys = [("mAP", method, "plain", labels, "mean") for method in ("analytic", "learned", "label_space")]
        if all(key in means for key in keys):
            low, own, high = (means[key] for key in keys)
            if (gap := Estimate.of_jackknife(high - low)).value > (gap.ci95 or 0):
                yield _row(keys[1], (own - low) / (high - low))
