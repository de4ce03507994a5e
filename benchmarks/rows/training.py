"""Training steps, against eager PyTorch and against steps that wait for no input."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from laso_tf.backbones.extractor import Extractor
from laso_tf.cluster import Cluster
from laso_tf.runs.config import RunConfig
from laso_tf.runs.run import Run
from laso_tf.training import loop, trainer
from laso_tf.training.batches import Batches
from rounds import Round, Setting, compare, seconds, torch_peer

STEPS = 4
_MLPS = RunConfig(
    "resnet50", operator="mlp", width=1024, collapse_weight=1, retrieval_weight=0, distillation=0
)
_JOINT = RunConfig("resnet34", "scratch", 96, joint=True, operator="mlp", batch_size=16)


def step(setting: Setting) -> Iterator[str]:
    """Each side in the faster of its two precisions."""
    precisions = (dataclasses.replace(_MLPS, precision=name) for name in ("float32", "mixed_bfloat16"))
    sides = [_round(*_training(setting, config)) for config in precisions]
    ours = max(sides, key=lambda side: max(side(), side()))
    with torch_peer(setting, "step") as torch:
        yield from compare("operator training steps", ours, {"eager PyTorch": torch}, 2 * setting.rounds)


def pipeline(setting: Setting) -> Iterator[str]:
    """Each batch that is taken sets one more going, so a round pays for as many as it uses."""
    take_step, batches = _training(setting, _JOINT)
    peers = {"a constant batch": _round(take_step, itertools.repeat(next(batches)))}
    yield from compare("joint training steps", _round(take_step, batches), peers, 2 * setting.rounds)


def _training(setting: Setting, config: RunConfig) -> tuple[Callable[[Any, bool], Any], Iterator[Any]]:
    split = Run.open(setting.run).partition().seen_training
    cluster = Cluster.detect(1)
    extractor = None if config.joint else Extractor(config.initial_backbone())
    vectors = extractor.vectors(split.images) if extractor else None
    model = trainer.assemble(config, cluster, split, vectors, extractor)
    return loop.traced_step(model, cluster), iter(
        Batches(split, vectors, config).distribute(cluster, 0, 10**6)
    )


def _round(take_step: Callable[[Any, bool], Any], batches: Iterator[Any]) -> Round:
    def run() -> None:
        for batch in itertools.islice(batches, STEPS):
            float(take_step(batch, True)["loss/operators"])

    return lambda: STEPS / seconds(run)
