import shutil

import numpy as np
import pytest

from laso_tf.backbones.store import FeatureStore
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
        ActiveTask(trained_run, FeatureStore(), inputs), benchmark.ActivePlan(queries=[0, 10, 150])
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


def test_no_prior_reads_the_pools_labels(trained_run):
    made = [ActiveTask(trained_run, FeatureStore(), ActiveInputs(downloads=False)) for _ in range(2)]
    made[1].pool.labels[:] = 1 - made[1].pool.labels
    assert not set(made[0].pool.ids) & set(made[0]._outside.ids)
    for name in made[0].prior_names:
        np.testing.assert_array_equal(*(s.prior(name, 0, np.random.default_rng(0)).test for s in made))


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
    with pytest.raises(UserError, match="no method 'best'"):
        benchmark.ActivePlan(["best"])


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
