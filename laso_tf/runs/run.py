"""A run's folder: its settings, its final model and the dataset that it was trained on."""

import contextlib
import dataclasses
import functools
import os
import zipfile
from typing import TYPE_CHECKING, Any

from laso_tf import backend, storage
from laso_tf.backbones.backbone import Backbone
from laso_tf.backbones.extractor import Extractor
from laso_tf.data.dataset import Dataset, is_dataset
from laso_tf.embeddings.store import FeatureStore
from laso_tf.errors import UserError
from laso_tf.runs import results
from laso_tf.runs.config import RunConfig
from laso_tf.runs.feature_array import FeatureArray, Source
from laso_tf.runs.linear import Linear
from laso_tf.runs.partition import Partition, partition

if TYPE_CHECKING:
    from laso_tf.runs.heads import Heads

FORMAT_VERSION = 1
MANIFEST = "run.json"
MODEL = "model.keras"
BACKBONE = "backbone.keras"
FEATURES = "features.npz"
UNSEEN_CLASSIFIER = "unseen_classifier.npz"
_OPTIONAL = ("devices", "fitted")


@dataclasses.dataclass(frozen=True)
class Run:
    """An opened run. Only `heads` imports TensorFlow.

    Attributes:
        path: its folder.
        config: the settings that it was trained with.
        data: its dataset's `fingerprint`, and where that was, as `path` and `relative_path`.
        seen, unseen: label names, in the order of the two classifiers' outputs.
        analytic: the analytic form of each operation that did best on training images; empty until finished.
        history: what each epoch logged; empty until finished.
        devices: the `strategy`, the `workers` and the devices' `names` that it was last trained on, if known.
        fitted: for a model that a user fitted and gave to `save_run`, a digest of its weights.
    """

    path: str
    config: RunConfig
    data: dict[str, str]
    seen: list[str]
    unseen: list[str]
    analytic: dict[str, str] = dataclasses.field(default_factory=dict)
    history: list[dict[str, float]] = dataclasses.field(default_factory=list)
    devices: dict[str, Any] = dataclasses.field(default_factory=dict)
    fitted: str = ""

    @classmethod
    def open(cls, path: str, unfinished: bool = False) -> "Run":
        manifest = os.path.join(path, MANIFEST)
        if not storage.exists(manifest):
            raise UserError(f"{path} is not a run: it has no {MANIFEST}. Make one with `laso train`.")
        content = storage.read_versioned(manifest, FORMAT_VERSION)
        try:
            stored = (content[key] for key in ("data", "seen", "unseen", "analytic", "history"))
            optional = {key: content[key] for key in _OPTIONAL if key in content}
            run = cls(storage.absolute(path), RunConfig(**content["flags"]), *stored, **optional)
        except (KeyError, TypeError) as error:
            raise UserError(f"{manifest} is damaged ({error!r}). Restore it, or train again.") from error
        if not (run.finished or unfinished):
            raise UserError(
                f"{path} has not finished training. Repeat its `laso train` command to resume it."
            )
        return run

    @classmethod
    def plan(cls, path: str, config: RunConfig, dataset: Dataset, parts: Partition) -> "Run":
        """A run that is yet to be trained and saved."""
        data = {"fingerprint": dataset.fingerprint, "path": dataset.path}
        if not (storage.is_remote(path) or storage.is_remote(dataset.path)):
            with contextlib.suppress(ValueError):  # On Windows, no path leads from one drive to another.
                data["relative_path"] = os.path.relpath(dataset.path, path)
        seen, unseen = ([parts.names[label] for label in group] for group in (parts.seen, parts.unseen))
        return cls(storage.absolute(path), config, data, seen, unseen)

    def save(self) -> None:
        content = {
            "format_version": FORMAT_VERSION,
            "data": self.data,
            "seen": self.seen,
            "unseen": self.unseen,
            "analytic": self.analytic,
            "history": self.history,
            **{key: getattr(self, key) for key in _OPTIONAL if getattr(self, key)},
            # Each field is a documented flag, so its name is fixed.
            "flags": dataclasses.asdict(self.config),
        }
        storage.write_json(self.file(MANIFEST), content)

    def file(self, name: str) -> str:
        return os.path.join(self.path, name)

    @property
    def fingerprint(self) -> str:
        """Tells this trained run from others, wherever it is moved."""
        return results.fingerprint(
            [self.data["fingerprint"], self.seen, self.unseen, self.fitted or self.history]
        )

    @property
    def finished(self) -> bool:
        return bool(self.analytic)

    @property
    def has_own_backbone(self) -> bool:
        """Whether the run holds its backbone's weights, rather than naming public ones."""
        config = self.config
        return config.joint or not (config.features or config.initial_backbone().is_public)

    @functools.cached_property
    def backbone(self) -> Backbone:
        if self.config.features:
            raise UserError(
                f"{self.path} was trained on an array of features, so it has no backbone to read images with. "
                "Use a run that was trained with --backbone."
            )
        initial = self.config.initial_backbone()
        return dataclasses.replace(initial, weights=self.file(BACKBONE)) if self.has_own_backbone else initial

    def extractor(self, store: FeatureStore) -> Source:
        """What gives the vectors that `heads.embed` takes."""
        return FeatureArray(self.file(FEATURES)) if self.config.features else Extractor(self.backbone, store)

    @functools.cached_property
    def heads(self) -> "Heads":
        backend.load_tensorflow()
        import keras

        from laso_tf.runs.heads import Heads

        with storage.local_copy(self.file(MODEL)) as path:
            try:
                return Heads(keras.saving.load_model(path, compile=False))
            except (ValueError, zipfile.BadZipFile) as error:
                raise UserError(
                    f"{self.file(MODEL)} is missing or damaged. Restore it, or train again."
                ) from error

    @functools.cached_property
    def unseen_classifier(self) -> Linear:
        """Fitted after training, only to score the operators. No learner may read it."""
        arrays = storage.read_arrays(self.file(UNSEEN_CLASSIFIER))
        return Linear(arrays["kernel"], arrays["bias"])

    def dataset(self, moved_to: str | None = None) -> Dataset:
        """The dataset that the run was trained on, even if the two have been moved together."""
        places = [moved_to] if moved_to else [self.data["path"]]
        if not moved_to and "relative_path" in self.data:
            places.insert(0, os.path.normpath(self.file(self.data["relative_path"])))
        for place in places:
            if is_dataset(place) and (dataset := Dataset.open(place)).fingerprint == self.data["fingerprint"]:
                return dataset
        raise UserError(
            f"The dataset that {self.path} was trained on is not at {places[-1]}, or has changed. "
            "Give its place with --data."
        )

    def partition(self, moved_to: str | None = None) -> Partition:
        return partition(self.dataset(moved_to), self.config)
