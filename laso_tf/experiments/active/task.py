"""What the benchmark's methods share: the pool, the test images, and the material for priors."""

import dataclasses
import functools
import os
from collections.abc import Sequence

import numpy as np

from laso_tf import progress
from laso_tf.backbones import text
from laso_tf.data import listing, sources
from laso_tf.data.labels import PRESENT, learnable
from laso_tf.data.refs import ImageRef
from laso_tf.data.split import Split
from laso_tf.embeddings.store import FeatureStore
from laso_tf.errors import UserError
from laso_tf.evaluation import logistic
from laso_tf.experiments.active import lists, priors, sentences
from laso_tf.experiments.active.learners import Prior, Vectors
from laso_tf.experiments.active.lists import Cooccurrence
from laso_tf.features import Features, unit
from laso_tf.learning.classifiers import Classifiers
from laso_tf.learning.sample import MIN_SAMPLE, UnlabelledSample
from laso_tf.runs import results
from laso_tf.runs.feature_array import backbone_of
from laso_tf.runs.run import Run
from laso_tf.tagger import fitting, teaching

USUAL_POOL, MAX_POOL = 4000, 200_000
COCO_RELATED = os.path.join(os.path.dirname(__file__), "words", "coco_related.txt")


@dataclasses.dataclass(frozen=True)
class ActiveInputs:
    """What `laso active` takes. Without `downloads`, nothing uses ImageNet or the labels' names."""

    data: str | None = None
    pool: str | None = None
    pool_size: int | None = None
    cooccurrence: str | None = None
    related: str | None = None
    examples: str | None = None
    external_run: str | None = None
    downloads: bool = True

    def __post_init__(self) -> None:
        if self.pool and self.pool_size:
            raise UserError(
                "--pool names the pool's images, and --pool_size draws them. Give one of the two."
            )


class ActiveTask:
    """Reads and checks the inputs at once, and computes the rest when it is first wanted.

    Attributes:
        names: the new labels, which are the label columns of `pool` and `test`.
        pool: only the simulated person may read its labels.
    """

    def __init__(self, run: Run, store: FeatureStore, inputs: ActiveInputs) -> None:
        if not run.unseen:
            raise UserError(f"{run.path} has no unseen labels to learn. Train with --unseen=LABEL,LABEL.")
        self.run, self.store, self.inputs, self.extractor = run, store, inputs, run.extractor(store)
        parts = run.partition(inputs.data)
        rows = _pool_rows(parts.training, inputs)
        self._new = parts.unseen[(parts.evaluation.labels[:, parts.unseen] == PRESENT).any(axis=0)]
        if not len(self._new):
            raise UserError(f"No evaluation image of {run.path} holds an unseen label, so there is no test.")
        self.names = [parts.names[label] for label in self._new]
        self.pool = parts.training.take(rows).with_labels(self._new)
        self.test = parts.evaluation.with_labels(self._new)
        self._outside = parts.training.take(~np.isin(np.arange(len(parts.training)), rows))
        self._seen = parts.seen[learnable(self._outside.labels[:, parts.seen])]
        self._seen_names = [parts.names[label] for label in self._seen]
        self._cooccurrence = Cooccurrence.of(parts.names, self._outside.labels == PRESENT)
        if inputs.cooccurrence:
            hidden = [n for s in (self.pool, self.test) for n in (*s.ids, *(i.name for i in s.images))]
            self._cooccurrence = lists.read_cooccurrence(inputs.cooccurrence, parts.names, hidden)
            counts = self._cooccurrence.counts.diagonal()
            if missing := [parts.names[label] for label in self._new if not counts[label]]:
                raise UserError(f"{inputs.cooccurrence} has no image of {listing.some(missing)}. Add some.")
        if inputs.related:
            self._related = lists.read_related(inputs.related, self.names, run.seen)
        else:
            self._related = _shipped_related(self.names, run.seen)
        self._examples = [self._example_images(label) for label in range(len(self.names))]
        if lacking := [name for name, images in zip(self.names, self._examples, strict=True) if not images]:
            progress.note(
                f"No training image outside the pool holds {listing.some(lacking)}, so for {len(lacking)} of "
                f"{len(self.names)} labels the `examples` prior is no prior at all. Give --examples, or another --pool."
            )
        self._external = Run.open(inputs.external_run) if inputs.external_run else None

    @property
    def fingerprint(self) -> str:
        """Of the run, the pool and the co-occurrence counts, which all methods' results rest on."""
        return results.fingerprint(
            [self.run.fingerprint, list(self.pool.ids), self._cooccurrence.counts.tolist()]
        )

    def prior_fingerprint(self, name: str) -> str:
        """Of whatever else a prior is made from."""
        material: object = None
        if name == "attribute":
            material = {label: sorted(related) for label, related in self._related.items()}
        elif name == "examples":
            material = [[image.name for image in images] for images in self._examples]
        elif name.startswith("external_") and self._external:
            material = self._external.fingerprint
        return results.fingerprint(material)

    @property
    def prior_names(self) -> list[str]:
        """The priors that the inputs allow."""
        named, external = self.inputs.downloads, bool(self._external)
        allowed = {"none": True, "costa": True, "attribute": bool(self._related), "examples": True}
        allowed |= {"name": named, "imagenet_name": named, "external_costa": external}
        return [
            name for name, possible in (allowed | {"external_name": named and external}).items() if possible
        ]

    def prior(self, name: str, label: int, rng: np.random.Generator) -> Prior:
        if name == "none" or (name == "examples" and not self._examples[label]):
            return Prior.none(self.vectors)
        if name == "examples":
            positives = unit(self.extractor.vectors(self._examples[label]) - self._raw[0].mean(axis=0))
            return priors.examples(self.vectors, positives, rng)
        source, _, kind = name.rpartition("_")
        classifiers, name_vectors = self._imagenet if source == "imagenet" else (None, None)
        classifiers = classifiers or (self._other_run if source else self._refitted)
        if kind == "attribute":
            return classifiers.mixed(priors.attribute(classifiers.names, self._related[self.names[label]]))
        if kind == "name":
            vectors = sentences.encode(classifiers.names) if name_vectors is None else name_vectors
            return classifiers.mixed(priors.name(vectors, self.name_vectors[label]))
        counts, new = np.pad(self._cooccurrence.counts, (0, 1)), self._new[label]
        column_of = {known_name: column for column, known_name in enumerate(self._cooccurrence.names)}
        columns = [column_of.get(known_name, -1) for known_name in classifiers.names]
        return classifiers.mixed(
            priors.costa(counts[new, columns], counts[columns, columns], counts[new, new])
        )

    @functools.cached_property
    def vectors(self) -> Vectors:
        return Vectors.of(*self._raw)

    @functools.cached_property
    def name_vectors(self) -> np.ndarray:
        return sentences.encode(self.names)

    @property
    def reads_text(self) -> bool:
        """Whether the product can make a `zero_shot` classifier on this run's backbone."""
        return self.inputs.downloads and backbone_of(self.extractor).backbone.reads_text

    def zero_shot(self, label: int) -> Classifiers:
        """What the product makes of the label's name."""
        backbone = backbone_of(self.extractor).backbone
        (embedding,) = text.TextEncoder(backbone, self.store).embed_labels([(self.names[label], "")])
        return fitting.zero_shot_classifier(embedding, backbone, self.sample)

    @functools.cached_property
    def sample(self) -> UnlabelledSample:
        """As `laso label` makes it from the pool alone."""
        extractor = backbone_of(self.extractor)
        images = teaching.read_sample(self.pool.images, extractor).images
        features = extractor.features(images, patches=True).features
        return UnlabelledSample.normalising(features, extractor.backbone.preset.learner)

    @functools.cached_property
    def pool_features(self) -> Features:
        return (
            backbone_of(self.extractor).features(self.pool.images, patches=True).refuse_unreadable().features
        )

    @functools.cached_property
    def test_features(self) -> Features:
        return (
            backbone_of(self.extractor).features(self.test.images, patches=True).refuse_unreadable().features
        )

    @functools.cached_property
    def _raw(self) -> tuple[np.ndarray, np.ndarray]:
        return self.extractor.vectors(self.pool.images), self.extractor.vectors(self.test.images)

    @functools.cached_property
    def _refitted(self) -> priors.Classifiers:
        """The run's own classifiers have seen the pool, so they are fitted again on the other training images."""
        fitted = logistic.fit(
            self.extractor.vectors(self._outside.images), self._outside.labels[:, self._seen]
        )
        return priors.Classifiers(self._seen_names, *map(fitted.logits, self._raw))

    @functools.cached_property
    def _imagenet(self) -> tuple[priors.Classifiers, np.ndarray]:
        return priors.of_imagenet(self.pool.images, self.test.images, self.store)

    @functools.cached_property
    def _other_run(self) -> priors.Classifiers:
        """Less any classifier of a new label itself."""
        run = self._external
        assert run
        kept = [column for column, name in enumerate(run.seen) if name not in self.names]
        if not kept:
            raise UserError(f"{run.path} knows only the labels to be learned. Give another --external_run.")
        extractor = run.extractor(self.store)
        features = (run.heads.embed(extractor.vectors(split.images)) for split in (self.pool, self.test))
        return priors.Classifiers(
            [run.seen[c] for c in kept], *(run.heads.classifier.logits(f)[:, kept] for f in features)
        )

    def _example_images(self, label: int) -> list[ImageRef]:
        """From the user's folder for the label, or else training images outside the pool that hold it."""
        if self.inputs.examples:
            return sources.list_images(os.path.join(self.inputs.examples, self.names[label]))[
                : priors.EXAMPLES
            ]
        rows = np.flatnonzero(self._outside.labels[:, self._new[label]] == PRESENT)
        return [
            self._outside.images[row] for row in np.random.default_rng(0).permutation(rows)[: priors.EXAMPLES]
        ]


def _pool_rows(training: Split, inputs: ActiveInputs) -> np.ndarray:
    size = len(training)
    if inputs.pool:
        rows = lists.read_pool(inputs.pool, training)
        wanted = len(rows)
    else:
        wanted = inputs.pool_size or min(USUAL_POOL, size // 2)
        rows = np.sort(np.random.default_rng(0).permutation(size)[:wanted])
    if not MIN_SAMPLE <= wanted <= min(MAX_POOL, size - MIN_SAMPLE):
        raise UserError(
            f"{inputs.pool or '--pool_size'}: a pool of {wanted:,} of the {size:,} training images will not do. "
            f"It must hold {MIN_SAMPLE} to {MAX_POOL:,}, and leave {MIN_SAMPLE} or more "
            "to fit the known classifiers on."
        )
    return rows


def _shipped_related(new: Sequence[str], known: Sequence[str]) -> dict[str, set[str]]:
    """The package's list for the LaSO paper's split of COCO, or nothing if it does not fit these labels."""
    try:
        return lists.read_related(COCO_RELATED, new, known)
    except UserError:
        return {}
