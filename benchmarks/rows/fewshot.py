"""Table 5's methods, against one Keras `fit` for each episode and method on the same samples."""

from collections.abc import Iterator

import keras
import numpy as np

from laso_tf.backbones.extractor import Extractor
from laso_tf.data import episodes
from laso_tf.experiments.fewshot import augmentations
from laso_tf.experiments.fewshot.augmentations import AUGMENTATIONS, originals
from laso_tf.experiments.fewshot.task import Task, unseen_task
from laso_tf.runs.run import Run
from rounds import Setting, compare, seconds


def lines(setting: Setting) -> Iterator[str]:
    """A round is one episode of each of the table's two columns."""
    run = Run.open(setting.run)
    parts = run.partition()
    drawn = episodes.draw_many(parts.training.labels[:, parts.unseen], [1, 5], 1, seed=0)
    task = unseen_task(run, parts, Extractor(run.backbone), drawn)
    cases = [(method, shots) for method in AUGMENTATIONS for shots in drawn]
    yield from compare(
        "episodes through Table 5's nine methods",
        lambda: (
            len(drawn) / seconds(lambda: [list(augmentations.scores(task, *case, [1.0])) for case in cases])
        ),
        {"one Keras `fit` each": lambda: len(drawn) / seconds(lambda: [_fit(task, *case) for case in cases])},
        max(setting.rounds // 2, 2),
    )


def _fit(task: Task, method: str, shots: int) -> np.ndarray:
    """All the epochs are laid end to end, which spares Keras its cost for each."""
    (rows,) = task.episodes[shots]
    real = originals(task, rows)
    made = AUGMENTATIONS[method](
        task, rows, augmentations.EPOCHS * augmentations.SYNTHESIZED, np.random.default_rng(0)
    )
    features = task.directions(np.concatenate([real.features] * augmentations.EPOCHS + [made.features]))
    targets = np.nan_to_num(np.concatenate([real.targets] * augmentations.EPOCHS + [made.targets]))
    model = keras.Sequential([keras.layers.Dense(targets.shape[1])])
    model.compile("sgd", keras.losses.BinaryCrossentropy(from_logits=True))
    model.fit(features, targets, batch_size=augmentations.BATCH, verbose=0)
    return model(task.test_directions).numpy()
