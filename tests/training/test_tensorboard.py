"""What TensorBoard is given."""

import shutil

import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata

from laso_tf.data.labels import OPERATIONS
from laso_tf.embeddings.store import FeatureStore
from laso_tf.evaluation import evaluator
from laso_tf.experiments.fewshot import benchmark
from laso_tf.runs import results
from laso_tf.runs.run import Run

SCORES = {
    f"{group}{metric}/{operation}"
    for group in ("", "unseen_")
    for metric in ("mAP", "iou@1", "iou@3", "iou@5")
    for operation in OPERATIONS
}


def events(run, folder=""):
    return EventAccumulator(run.file(f"logs/{folder}"), tensor_size_guidance={"scalars": 0}).Reload()


def curve(logged, tag):
    return {event.step: float(tf.make_ndarray(event.tensor_proto)) for event in logged.Tensors(tag)}


def test_training_logs_losses_rates_scores_and_panels(trained_run):
    expected = {f"loss/{name}" for name in ("classifier", "set", "symmetry", "collapse")}
    expected |= {
        "learning_rate/classifier",
        "learning_rate/operators",
        "mAP/real",
        "unseen_mAP/real",
        *SCORES,
    }
    expected |= {f"retrieval/{operation}" for operation in OPERATIONS}
    assert expected <= set(events(trained_run).Tags()["tensors"])


def test_the_analytic_baseline_shares_the_learned_operators_charts(trained_run):
    analytic = events(trained_run, "analytic")
    assert set(analytic.Tags()["tensors"]) == SCORES
    last = trained_run.history[-1]
    assert curve(analytic, "unseen_mAP/union")[2] == pytest.approx(last["analytic/unseen_mAP/union"])
    assert last["iou@1/union"] < last["iou@3/union"] < last["iou@5/union"]


def test_each_steps_loss_is_logged_and_averages_to_its_epochs(trained_run):
    by_step = curve(events(trained_run), "step_loss/set")
    assert list(by_step) == list(range(1, 9))
    assert sum(by_step[step] for step in range(5, 9)) / 4 == pytest.approx(trained_run.history[1]["loss/set"])


def test_the_flags_and_the_devices_are_hyperparameters(trained_run):
    content = events(trained_run).PluginTagToContent("hparams")[metadata.SESSION_START_INFO_TAG]
    values = metadata.parse_session_start_info_plugin_data(content).hparams
    assert (values["width"].number_value, values["operator"].string_value) == (32, "hybrid")
    assert values["devices"].string_value == "CPU:0"


def test_benchmarks_log_a_line_for_each_method_and_replace_it(trained_run, tmp_path):
    run, store = Run.open(str(shutil.copytree(trained_run.path, tmp_path / "run"))), FeatureStore()
    scores = evaluator.evaluate(run, evaluator.evaluation_images(run), store, evaluator.Sampling(200, 20))
    evaluator.save(run, scores)
    keys = {"metric": "mAP", "protocol": "plain", "labels": "unseen"}
    (row,) = results.select(scores["results"], **keys, method="learned", operation="union")
    level = curve(events(run, "evaluate/learned"), "results_evaluate_mAP/plain/unseen/union")
    assert level == pytest.approx({0: row["value"], 1: row["value"]})

    for method in ("logistic", "prototypes"):
        rows = benchmark.benchmark(run, store, benchmark.FewShotPlan([method], count=2))["results"]
    benchmark.benchmark(
        run, store, benchmark.FewShotPlan(["logistic"], count=1), str(tmp_path / "other.json")
    )
    by_shots = {row["shots"]: row["value"] for row in results.select(rows, **keys, method="logistic")}
    assert curve(events(run, "fewshot/logistic"), "results_fewshot_mAP/plain/unseen") == pytest.approx(
        by_shots
    )
    assert len(list((tmp_path / "run" / "logs" / "fewshot").glob("*/events.*"))) == 2
