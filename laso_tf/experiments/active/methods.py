"""The benchmark's methods: a learner with a strategy, and the settings that each is run in."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

from laso_tf.experiments.active.gp import Gp
from laso_tf.experiments.active.strategies.base import Strategy
from laso_tf.experiments.active.strategies.bbal import Bbal
from laso_tf.experiments.active.strategies.gp_emoc import GpEmoc
from laso_tf.experiments.active.strategies.gp_impact import GpImpact
from laso_tf.experiments.active.strategies.gp_variance import GpVariance
from laso_tf.experiments.active.strategies.hierarchical import Hierarchical
from laso_tf.experiments.active.strategies.margin_zone import MarginZone
from laso_tf.experiments.active.strategies.mcle import Mcle
from laso_tf.experiments.active.strategies.mcle_likelihood import McleLikelihood
from laso_tf.experiments.active.strategies.positive_zone import PositiveZone
from laso_tf.experiments.active.strategies.uniform import Uniform
from laso_tf.experiments.active.svm import Svm
from laso_tf.experiments.active.vectors import Prior, Vectors


@dataclasses.dataclass(frozen=True)
class Method:
    """`priors` is empty for one that is run with them all. Cheap, random ones are run `repeats` times."""

    learner: Callable[[Vectors, Prior], Svm | Gp]
    strategy: type[Strategy[Any]]
    priors: Sequence[str] = ("costa", "none")
    repeats: int = 1


@dataclasses.dataclass(frozen=True)
class Trial:
    """How `default` is run: with the label's `own` name, `another` label's or `none`, and a share of wrong answers."""

    name: str = "own"
    wrong: float = 0.0


POSTER = {
    "mcle": Method(Svm, Mcle, priors=()),
    "mcle_vanilla": Method(functools.partial(Svm, vanilla=True), Mcle, ("costa",)),
    "mcle_likelihood": Method(Svm, McleLikelihood),
    "f_plus": Method(Svm, PositiveZone),
    "f_zero": Method(Svm, MarginZone),
    "random": Method(Svm, Uniform, repeats=5),
    "gp_mean": Method(Gp, MarginZone),
    "gp_variance": Method(Gp, GpVariance),
    "gp_impact": Method(Gp, GpImpact),
    "gp_emoc": Method(Gp, GpEmoc),
    "hierarchical": Method(Svm, Hierarchical),
    "bbal": Method(Svm, Bbal),
}
DEFAULTS = {
    "default": Trial(),
    "default_no_name": Trial(name="none"),
    "default_wrong_name": Trial(name="another"),
    "default_noisy": Trial(wrong=0.1),
}
CEILINGS = ("all_labels", "all_labels_svm")
NAMES = (*CEILINGS, *DEFAULTS, *POSTER)
