import dataclasses
import shutil

import numpy as np
import pytest

from laso_tf.embeddings.store import FeatureStore
from laso_tf.errors import UserError
from laso_tf.experiments.active import benchmark
from laso_tf.experiments.active.task import ActiveInputs, ActiveTask
from laso_tf.experiments.report import page
from laso_tf.runs import results
from laso_tf.runs.run import Run
from tests.examples import laso


@pytest.fixture(scope="module")
def content(trained_run, tmp_path_factory):
    related = tmp_path_factory.mktemp("inputs") / "related.csv"
    related.write_text("".join(f"{name},{name.split()[0]} disc\n" for name in trained_run.unseen[:3]))
    related.write_text(f"{related.read_text()}cyan disc,cyan ring\n")
    inputs = ActiveInputs(related=str(related), external_run=trained_run.path, downloads=False)
    return benchmark.benchmark(
        ActiveTask(trained_run, FeatureStore(), inputs),
        benchmark.ActivePlan(queries=[0, 10, 150]),
        str(related.with_name("active.json")),
    )


def test_rows_are_distinct_and_cover_every_method_and_prior(content):
    rows = content["results"]
    assert len({(row["method"], row["prior"], row["queries"]) for row in rows}) == len(rows)
    assert {row["method"] for row in rows} == set(benchmark.NAMES) - {"default_no_name", "default_wrong_name"}
    priors = {row["prior"] for row in results.select(rows, method="mcle")}
    assert priors == {"none", "costa", "attribute", "examples", "external_costa"}
    assert all(0 < row["value"] <= 1 and row["ci95"] >= 0 for row in rows)


def test_every_order_of_the_whole_pool_ends_at_the_same_svm(content):
    (ceiling,) = results.select(content["results"], method="all_labels_svm")
    for method in "mcle", "random", "bbal", "hierarchical":
        (row,) = results.select(content["results"], method=method, prior="none", queries=150)
        assert row["value"] == pytest.approx(ceiling["value"], abs=0.02)


@pytest.mark.parametrize("in_pool", [True, False])
def test_priors_depend_on_the_labels_outside_the_pool_and_on_no_others(trained_run, monkeypatch, in_pool):
    """Labels are changed in the data, before anything is made of them. Those outside show that it would tell."""
    parts, inputs = trained_run.partition(), ActiveInputs(external_run=trained_run.path, downloads=False)
    first = ActiveTask(trained_run, FeatureStore(), inputs)
    rows = np.flatnonzero(np.isin(parts.training.ids, first.pool.ids) == in_pool)
    labels = parts.training.labels.copy()
    labels[rows] = labels[np.roll(rows, 1)][:, ::-1]
    changed = dataclasses.replace(parts, training=dataclasses.replace(parts.training, labels=labels))
    monkeypatch.setattr(Run, "partition", lambda *_: changed)
    second = ActiveTask(trained_run, FeatureStore(), inputs)
    for name in "costa", "examples", "external_costa":
        scores = [task.prior(name, 0, np.random.default_rng(0)).test for task in (first, second)]
        assert np.array_equal(*scores) == in_pool


def test_running_one_method_keeps_the_others_and_refuses_to_mix_other_flags(trained_run, tmp_path):
    task, path = (
        ActiveTask(trained_run, FeatureStore(), ActiveInputs(downloads=False)),
        str(tmp_path / "a.json"),
    )

    def run(methods, output=path, **changes):
        benchmark.benchmark(task, benchmark.ActivePlan(methods, [0, 5], **changes), output)
        return {name: rows for name, rows in results.read(output).items() if name != "times"}

    run(["f_plus"])
    run(["random"])
    in_turns = run(["random"])
    assert in_turns == run(["f_plus", "random"], str(tmp_path / "together.json")) and in_turns["differences"]
    with pytest.raises(UserError, match="also holds results of random, which were measured with other flags"):
        run(["f_plus"], seed=1)
    assert results.read(path)["results"] == in_turns["results"]


def test_a_method_is_finished_only_with_the_same_queries_pool_and_priors(trained_run, tmp_path):
    related, path = tmp_path / "related.csv", str(tmp_path / "active.json")

    def task(known=trained_run.seen[0], pool_size=40):
        related.write_text("".join(f"{name},{known}\n" for name in trained_run.unseen))
        inputs = ActiveInputs(related=str(related), pool_size=pool_size, downloads=False)
        return ActiveTask(trained_run, FeatureStore(), inputs)

    plan = benchmark.ActivePlan(["mcle", "f_plus", "all_labels_svm"], [0, 5])
    assert benchmark.unfinished(task(), plan, path) == plan.methods
    assert benchmark.benchmark(task(), plan, path)["setting"]["pool"] == 40
    assert benchmark.unfinished(task(), plan, path) == []
    assert benchmark.unfinished(task(known=trained_run.seen[1]), plan, path) == ["mcle"]
    assert benchmark.unfinished(task(), dataclasses.replace(plan, queries=[9]), path) == ["mcle", "f_plus"]
    assert benchmark.unfinished(task(pool_size=41), plan, path) == plan.methods


def test_the_products_learner_is_left_out_of_a_pool_too_large_for_it(
    trained_run, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(benchmark, "MAX_POOL_WITH_REGIONS", 30)
    task = ActiveTask(trained_run, FeatureStore(), ActiveInputs(pool_size=40, downloads=False))
    with pytest.raises(UserError, match="default: the product's learner takes a pool of 30 at most"):
        benchmark.benchmark(task, benchmark.ActivePlan(["default"]), str(tmp_path / "active.json"))
    content = benchmark.benchmark(task, benchmark.ActivePlan(queries=[1]), str(tmp_path / "active.json"))
    assert {row["method"] for row in content["results"]} == set(benchmark.POSTER_NAMES)
    assert "Leaving out all_labels, default" in capsys.readouterr().err


def test_labels_with_no_example_outside_the_pool_are_named(trained_run, tmp_path, capsys):
    parts = trained_run.partition()
    holders = parts.training.take(parts.training.labels[:, parts.unseen[0]] == 1).ids
    (tmp_path / "pool.txt").write_text("\n".join({*holders, *parts.training.ids[:20]}))
    ActiveTask(trained_run, FeatureStore(), ActiveInputs(pool=str(tmp_path / "pool.txt")))
    assert f"outside the pool holds {trained_run.unseen[0]}, so for 1 of 4" in capsys.readouterr().err


def test_refusals(trained_run, tmp_path):
    (tmp_path / "all.txt").write_text("\n".join(trained_run.partition().training.ids))
    with pytest.raises(UserError, match="leave 20 or more"):
        ActiveTask(trained_run, FeatureStore(), ActiveInputs(pool=str(tmp_path / "all.txt")))
    with pytest.raises(UserError, match="--pool_size: a pool of 5,000 of the 300"):
        ActiveTask(trained_run, FeatureStore(), ActiveInputs(pool_size=5000))
    with pytest.raises(UserError, match="Give one of the two"):
        ActiveInputs(pool="all.txt", pool_size=50)
    with pytest.raises(UserError, match="no method 'best'"):
        benchmark.benchmark(None, benchmark.ActivePlan(["best"]), str(tmp_path / "active.json"))


def test_the_report_draws_it(trained_run, content, tmp_path):
    run = Run.open(str(shutil.copytree(trained_run.path, tmp_path / "run")))
    results.write(run.file(results.ACTIVE), content)
    page.write([run], str(tmp_path / "report.html"))
    html = (tmp_path / "report.html").read_text()
    assert 'alt="Share of yes among the answers"' in html and "MCLE, external prior" in html
    assert f'alt="{content["strips"][0]["images"][0]}.png"' in html


@pytest.mark.slow
def test_the_command(trained_run, tmp_path):
    flags = "--noknown_classifiers", "--methods=mcle,random", "--queries=0,20", "--batch=5"
    done = laso("active", f"--run={trained_run.path}", f"--output={tmp_path}/active.json", *flags)
    assert done.returncode == 0 and "Minus random" in done.stdout, done.stderr
    assert results.read(f"{tmp_path}/active.json")["setting"]["batch"] == 5
