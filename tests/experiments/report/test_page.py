import dataclasses
import shutil

import pytest

from laso_tf.embeddings.store import FeatureStore
from laso_tf.errors import UserError
from laso_tf.evaluation import evaluator
from laso_tf.evaluation.evaluator import evaluation_images
from laso_tf.experiments.report import conclusion, experiment, page, paper_tables
from laso_tf.experiments.reproduce import ablation, reproduce
from laso_tf.runs import results
from laso_tf.runs.run import Run
from tests.examples import config

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def runs(trained_run, tmp_path_factory):
    """Copies of one run as the six of an ablation, whose learned figures are 0.4 or 0.6 by seed."""
    content = evaluator.evaluate(
        trained_run, evaluation_images(trained_run), FeatureStore(), evaluator.Sampling(500, 50)
    )
    content["per_label"][0]["AP"][MARKUP] = 0.5
    folder, made = tmp_path_factory.mktemp("ablation"), []
    for name, variant in ablation(trained_run.config, seeds=2).items():
        run = Run.open(str(shutil.copytree(trained_run.path, folder / name)))
        for row in results.select(content["results"], method="learned"):
            row["value"] = 0.4 + 0.2 * variant.seed
        results.write(run.file(results.EVALUATE), content)
        made.append(dataclasses.replace(run, config=variant))
    return made


def test_seeds_are_averaged_and_the_ablation_is_found(runs):
    (table,) = [t for t in paper_tables.all_tables(experiment.group(runs)) if t.title.startswith("Table 4")]
    # 12.706 × 0.1 is Student's half-width for the two values, which covers the whole scale.
    assert table.lines[:3] == [
        ["seen", "plain", name, *["50.0 [0, 100]"] * 3] for name in ("neither", "symmetry", "both")
    ]


def test_runs_are_compared_in_pairs_and_the_report_opens_with_what_that_shows(trained_run, tmp_path):
    content = evaluator.evaluate(
        trained_run, evaluation_images(trained_run), FeatureStore(), evaluator.Sampling(500, 50)
    )
    made = []
    for name, width, gain in (("narrow", 32, 0), ("wide", 64, 0.01)):
        run = Run.open(str(shutil.copytree(trained_run.path, tmp_path / name)))
        for row in results.select(content["results"], method="learned", labels="seen"):
            row.update(value=row["value"] + gain, jackknife=[value + gain for value in row["jackknife"]])
        results.write(run.file(results.EVALUATE), content)
        made.append(dataclasses.replace(run, config=dataclasses.replace(run.config, width=width)))
    # Each run's own interval is wider than the gain, which only pairing can show.
    assert (
        min(row["ci95"] for row in results.select(content["results"], method="learned", metric="mAP")) > 0.01
    )
    page.write(made, str(tmp_path / "report.html"))
    html = (tmp_path / "report.html").read_text()
    verdict = (
        "of wide are ahead on seen labels (+1.0 ±0.0), and not clearly different on unseen labels (+0.0 ±0.0)"
    )
    assert html.index(verdict) < html.index("<table")
    assert "Published figures" not in html and "(not scored: " in html
    other = dataclasses.replace(made[1], data=made[1].data | {"fingerprint": "other images"})
    assert not conclusion.between_runs(experiment.group([made[0], other]))


@pytest.mark.slow
def test_reproduce_makes_every_table_at_a_toy_size_and_repeats_no_work(scene_data, tmp_path, capsys):
    toy = config(operator="mlp", depth=1, retrieval_weight=0.0, epochs=1)
    runs = reproduce(toy, scene_data.path, str(tmp_path), 1, 200, FeatureStore())
    html = (tmp_path / "report.html").read_text()
    for title in ("Tables 1 and 6", "Table 2", "Table 3", "Table 4", "Table 5", "Diversity", "Between runs"):
        assert f"<h3>{title}" in html
    assert ["loss/symmetry" in run.history[0] for run in runs] == [True, True, False]
    capsys.readouterr()
    reproduce(toy, scene_data.path, str(tmp_path), 1, 200, FeatureStore())
    assert capsys.readouterr().err.count("is already trained") == 3
    assert (tmp_path / "report.html").read_text().split("<img")[0] == html.split("<img")[0]


def test_names_stay_text_and_other_files_are_spared(runs, tmp_path):
    page.write(runs[:1], str(tmp_path / "report.html"))
    page.write(runs[:1], str(tmp_path / "report.html"))
    html = (tmp_path / "report.html").read_text()
    assert MARKUP not in html and "&lt;img src=x onerror=alert(1)&gt;" in html
    with pytest.raises(UserError, match="is not a report"):
        page.write(runs[:1], runs[0].file("run.json"))


@pytest.mark.slow
def test_in_a_browser_every_picture_shows_and_nothing_is_fetched(runs, browser, tmp_path):
    page.write(runs, str(tmp_path / "report.html"))
    tab, requested = browser.new_page(), []
    tab.on("request", lambda request: requested.append(request.url))
    tab.goto((tmp_path / "report.html").as_uri())
    widths = tab.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) > 20 and min(widths) > 0
    assert tab.get_by_text("A \\ (B ∩ C), seen labels").first.is_visible()
    assert [url for url in requested if not url.startswith("data:")] == [tab.url]
