"""Runs that differ only in their seed, taken together under one name."""

import collections
import dataclasses
import functools
import itertools
import os
from collections.abc import Sequence
from typing import Any

from laso_tf import storage
from laso_tf.runs import results
from laso_tf.runs.results import Estimate, Row
from laso_tf.runs.run import Run


@dataclasses.dataclass(frozen=True)
class Experiment:
    name: str
    runs: list[Run]

    @property
    def backbone(self) -> str:
        """The network, and how the run trained it."""
        config = self.runs[0].config
        if config.features:
            return "features from a file"
        return f"{config.backbone}, {config.backbone_training}"

    @property
    def weights(self) -> str:
        """What the run began with: public or random weights, a file, or another run."""
        run = self.runs[0]
        if run.config.features:
            return _parts(run.config.features)[-1]
        start = run.config.start_from.rstrip("/") or run.config.weights
        source = "/".join(_parts(start)[-2:])
        return f"{'of the run ' if run.config.start_from else ''}{source}, at {run.backbone.image_size} px"

    def files(self, name: str) -> list[dict[str, Any]]:
        """The content of a results file, from each run that has it."""
        return [results.read(run.file(name)) for run in self.runs if storage.exists(run.file(name))]

    @functools.cached_property
    def evaluations(self) -> list[dict[str, Any]]:
        return self.files(results.EVALUATE)

    @functools.cached_property
    def rows(self) -> list[Row]:
        """The evaluation's rows. `learned` ones are means over the seeds, with the interval across those."""
        by_keys = collections.defaultdict(list)
        for row in (row for content in self.evaluations for row in content["results"]):
            by_keys[tuple(results.keys_of(row).values())].append(row)
        return [
            Estimate.of_samples([row["value"] for row in rows]).row(**results.keys_of(rows[0]))
            if len(rows) > 1 and (rows[0]["method"] == "learned" or self.runs[0].config.joint)
            else rows[0]
            for rows in by_keys.values()
        ]


def group(runs: Sequence[Run]) -> list[Experiment]:
    """A model that a user fitted stands alone, as its flags do not say how it was trained."""
    groups = collections.defaultdict(list)
    for run in runs:
        groups[dataclasses.replace(run.config, seed=0), run.data["fingerprint"], run.fitted].append(run)
    # As much of each path as tells the runs apart.
    folders = [_parts(run.path)[:-1] for run in runs]
    shared = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, zip(*folders, strict=False))))
    experiments = []
    for members in groups.values():
        name = "/".join(_parts(members[0].path)[shared:])
        experiments.append(Experiment(f"{name} ({len(members)} seeds)" if members[1:] else name, members))
    return experiments


def _parts(path: str) -> list[str]:
    return path.replace(os.sep, "/").split("/")
