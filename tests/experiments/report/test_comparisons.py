import dataclasses

from laso_tf.data import scenes
from laso_tf.experiments.report import experiment, fewshot_tables, paper_tables, poster
from laso_tf.runs import results
from laso_tf.runs.config import RunConfig
from laso_tf.runs.results import Estimate
from laso_tf.runs.run import Run

COCO_UNSEEN = ["bicycle", "stop sign", "frisbee", "microwave", *scenes.LABELS[:12]]


def run_with_table_5(folder, union, episodes="same", **changes):
    config = dataclasses.replace(RunConfig(backbone="resnet18"), **changes)
    run = Run(str(folder), config, {"fingerprint": "coco"}, ["person"], COCO_UNSEEN)
    keys = {"protocol": "authors", "shots": 1}
    rows = [
        Estimate(value, 0.02).row("mAP", method, **keys, episodes=episodes)
        for method, value in (("none", 0.3), ("learned_union", union))
    ]
    gain = Estimate(union - 0.3, 0.01).row("mAP", "learned_union", **keys, minus="none")
    results.write(run.file(results.FEWSHOT), {"results": rows, "differences": [gain]})
    return run


def test_runs_that_train_the_backbone_differently_share_table_5(tmp_path):
    runs = [run_with_table_5(tmp_path / "a", 0.31), run_with_table_5(tmp_path / "b", 0.35, joint=True)]
    scores, gains, *_ = fewshot_tables.tables(experiment.group(runs))
    assert scores.title.endswith("on the same episodes")
    assert scores.header[3:] == ["a\nresnet18\nfrozen", "b\nresnet18\njoint", "paper"]
    assert scores.lines[1] == ["authors", "1", "learned_union", "31.0 ±2.0", "35.0 ±2.0", "45.3"]
    assert gains.lines == [["authors", "1", "learned_union", "none", "+1.0 ±1.0", "+5.0 ±1.0", "+6.1"]]
    runs[1] = run_with_table_5(tmp_path / "b", 0.35, "others", joint=True)
    assert next(fewshot_tables.tables(experiment.group(runs))).title.endswith("on different episodes")


def test_fitted_models_are_neither_seeds_of_each_other_nor_an_ablation(tmp_path):
    runs = [
        dataclasses.replace(run_with_table_5(tmp_path / name, 0.3, **changes), fitted=name)
        for name, changes in {"a": {}, "b": {}, "c": {"collapse_weight": 0}}.items()
    ]
    assert [each.name for each in paper_tables.principal(experiment.group(runs))] == ["a", "b", "c"]


def test_the_posters_claims_are_tested_by_label():
    def entry(method, prior, queries, first, second):
        return {"method": method, "prior": prior, "queries": queries, "AP": {"cup": first, "fork": second}}

    per_label = [
        entry("mcle", "costa", [0, 100, 300], [0.1, 0.3, 0.4], [0.2, 0.7, 0.8]),
        entry("f_zero", "costa", [0, 100], [0.1, 0.2], [0.2, 0.6]),
        entry("f_plus", "costa", [0, 100], [0.1, 0.31], [0.2, 0.69]),
        entry("all_labels_svm", "none", [4000], [0.45], [0.85]),
    ]
    assert list(poster.sentences({"per_label": per_label})) == [
        # 12.706 × 0.01 is Student's half-width for differences of ±0.01.
        "zones: after 100 answers, MCLE with the costa prior is ahead of F0 alone (+10.0 ±0.0); "
        "not clearly different from F+ alone (+0.0 ±12.7)",
        "ceiling: after 300 answers, MCLE with the costa prior is behind the SVM of all labels (-5.0 ±0.0)",
    ]
