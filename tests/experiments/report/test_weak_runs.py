import re
import shutil

import numpy as np
import pytest

from laso_tf.embeddings.store import FeatureStore
from laso_tf.evaluation import evaluator
from laso_tf.experiments.report import collapse, page, tables, terminal
from laso_tf.runs import results
from laso_tf.runs.heads import Heads
from laso_tf.runs.results import Estimate
from laso_tf.runs.run import Run


def scores_of(run, **broken):
    """On features that are spread evenly, which those of the run's untrained backbone are not."""
    operators = {"intersection": np.minimum, "union": np.maximum, "subtraction": np.subtract} | broken
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Heads, "apply", lambda _, operation, a, b: operators[operation](a, b))
        patch.setattr(
            Heads, "embed", lambda _, x: np.random.default_rng(0).standard_normal(x.shape, np.float32)
        )
        images = evaluator.evaluation_images(run)
        return evaluator.evaluate(run, images, FeatureStore(), evaluator.Sampling(500, 50))


@pytest.fixture(scope="module")
def sound(trained_run):
    return scores_of(trained_run)


@pytest.mark.parametrize(
    ("value", "ci95", "keys", "text"),
    [
        (0.398, 0.021, {}, "39.8 ±2.1"),
        (0.398, 1.45, {}, "39.8 [0, 100]"),
        (0.05, 0.082, {}, "5.0 [0, 14]"),
        (0.05, 0.082, {"minus": "none"}, "+5.0 ±8.2"),
        (-0.2, 1.05, {"minus": "none"}, "-20.0 [-100, 85]"),
    ],
)
def test_an_interval_stays_within_what_is_possible(value, ci95, keys, text):
    assert tables.cell(Estimate(value, ci95).row("mAP", "learned", **keys)) == text


@pytest.mark.parametrize(
    ("value", "ci95", "text"),
    [
        (-10.83, 5.377, "none"),
        (3, 1, "all"),
        (0.4, 1.45, "unclear"),
        (-0.1, 0.2, "unclear"),
        (0.5, 0.1, "50.0 ±10.0"),
    ],
)
def test_a_share_of_the_gap_is_a_figure_only_where_one_means_something(value, ci95, text):
    assert tables.share_of_gap(Estimate(value, ci95).row("mAP", "learned")) == text


def test_sound_operators_draw_no_warning(sound):
    assert len(sound["collapse"]) == 6 and not collapse.findings(sound)


def test_each_collapsed_operator_is_named_on_the_page_and_in_the_terminal(trained_run, tmp_path):
    run = Run.open(str(shutil.copytree(trained_run.path, tmp_path / "weak")))
    content = scores_of(run, intersection=lambda a, b: np.ones_like(a), union=lambda a, b: a)
    content["gap_closed"] = [Estimate(-10.83, 5.377).row("mAP", "learned", protocol="plain", labels="seen")]
    results.write(run.file(results.EVALUATE), content)
    page.write([run], str(tmp_path / "report.html"))
    html = (tmp_path / "report.html").read_text()
    for text in html[: html.index("<table")], terminal.summary([run]), tables.of_evaluation(content):
        assert "intersection gives almost the same result whatever its inputs" in text
        assert re.search(r"learned intersection retrieve only [123] of the images .* and 9\d% of them", text)
        assert "the learned union ignores its second input" in text
        assert "learned subtraction" not in text and "look to the features" not in text and "1083" not in text
    assert "they close none on seen labels" in html


def test_the_features_are_blamed_if_the_analytic_forms_fail_too(sound):
    rows = [row | {"distinct": 2} for row in sound["collapse"]]
    assert collapse.findings(sound | {"collapse": rows})[-1].endswith("so look to the features")
    rows = [row | {"sensitivity_a": 0, "sensitivity_b": 0} for row in sound["collapse"]]
    assert collapse.findings(sound | {"collapse": rows}) == [
        "the backbone gives every image the same features"
    ]


def test_older_results_show_a_collapse_by_their_diversity(sound):
    older = {name: part for name, part in sound.items() if name != "collapse"}
    assert not collapse.findings(older)
    older["diversity"] = [{"labels": "seen", "queries": 30_000, "distinct": 3, "repeats": 10_000}]
    assert collapse.findings(older) == ["all 30,000 queries retrieve only 3 of the 80 images"]
