"""The whole flow on generated scenes, with nothing to download."""

import os
import shlex

from laso_tf import progress, storage
from laso_tf.data import scenes
from laso_tf.data.dataset import is_dataset
from laso_tf.embeddings.store import FeatureStore
from laso_tf.evaluation import evaluator, examples
from laso_tf.evaluation.evaluator import evaluation_images
from laso_tf.experiments.fewshot import benchmark
from laso_tf.experiments.report import page, tables
from laso_tf.runs import summaries
from laso_tf.runs.config import RunConfig
from laso_tf.serving.exports import export_run
from laso_tf.training import trainer

CONFIG = RunConfig(
    backbone="tiny",
    weights="scratch",
    joint=True,
    augment=False,
    unseen=scenes.UNSEEN,
    operator="residual",
    width=256,
    depth=1,
    dropout=0.0,
    collapse_weight=1.0,
    retrieval_weight=0.0,
    distillation=0.0,
    classifier_epochs=3,
    epochs=5,
    steps_per_epoch=80,
    batch_size=32,
    learning_rate=3e-3,
    classifier_learning_rate=1e-2,
)
_PICTURE_TITLE = (
    "Best cases, not typical ones: for each operation, the best of some hundreds of random queries by its seen "
    "labels. The report has the mean scores and the worst cases."
)
_METHODS = ("none", "analytic_union", "learned_union")


def demo(output: str) -> str:
    """Runs every step in the folder `output`, and gives the text to end on."""
    data, saved, picture, report = (
        os.path.join(output, name) for name in ("scenes", "saved", "retrievals.png", "report.html")
    )
    store = FeatureStore(os.path.join(output, "features"))
    progress.note("1/5 Generating scenes")
    if not is_dataset(data):
        scenes.generate(data, training=4000, validation=800)
    progress.note("2/5 Training a backbone, a classifier and the operators")
    run = trainer.train(CONFIG, data, os.path.join(output, "run"), store)
    progress.note("3/5 Scoring the operators")
    images = evaluation_images(run)
    scores = evaluator.evaluate(run, images, store, evaluator.Sampling(pairs=30_000, queries=1000))
    evaluator.save(run, scores)
    progress.note("4/5 Learning the unseen labels from 1 and 5 examples")
    fewshot = benchmark.benchmark(run, store, benchmark.FewShotPlan(methods=_METHODS))
    progress.note("5/5 Exporting")
    exported = export_run(run, saved)
    page.write([run], report)
    # One retrieval of each operation: the first, which is the best.
    shown = {
        e["operation"]: e
        for e in scores["examples"][::-1]
        if e["labels"] == "seen" and len(e["sources"]) == 2
    }
    rows = [
        (op, [images.split.ids.index(i) for i in (*e["sources"], e["retrieved"])]) for op, e in shown.items()
    ]
    with storage.replacing(picture) as file:
        examples.draw(_PICTURE_TITLE, images.split, run.seen + run.unseen, rows[::-1]).save(file, "PNG")
    return "\n".join(
        [
            tables.of_evaluation(scores),
            "",
            tables.of_fewshot(fewshot),
            f"Retrievals:  {picture}",
            f"Report:      {report}",
            f"SavedModel:  {exported}",
            f"Curves:      tensorboard --logdir={shlex.quote(os.path.join(output, 'run', summaries.LOGS))}",
        ]
    )
