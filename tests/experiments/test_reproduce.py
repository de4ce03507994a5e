import dataclasses
import re

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from laso_tf.data.dataset import write_dataset
from laso_tf.data.records import Record
from laso_tf.embeddings.store import FeatureStore
from laso_tf.experiments import reproduce
from laso_tf.experiments.active import benchmark
from laso_tf.experiments.active.task import ActiveInputs
from laso_tf.runs.run import Run
from tests.examples import config, laso


def test_mcle_resumes_at_the_method_that_was_interrupted(scene_data, tmp_path, monkeypatch, capsys):
    def run():
        plan, inputs = benchmark.ActivePlan(queries=[0, 50]), ActiveInputs(downloads=False)
        toy = config(epochs=1, steps_per_epoch=1)
        reproduce.reproduce_mcle(toy, scene_data.path, str(tmp_path), plan, inputs, FeatureStore())
        return re.findall(r"Method \d+ of 13: (\w+)", capsys.readouterr().err)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stopping = dataclasses.replace(benchmark.POSTER["hierarchical"], strategy=interrupt)
        patch.setitem(benchmark.POSTER, "hierarchical", stopping)
        run()
    capsys.readouterr()
    assert run() == ["hierarchical", "bbal"] and run() == []
    html = (tmp_path / "report.html").read_text()
    assert "the vanilla schedule" in html and "baselines, same prior: after 50 answers" in html
    assert html.index("MCLE, dataset prior") < html.index("here, prior costa") < html.index("GP EMOC")
    for line in "mcle-costa", "all_labels_svm-none":
        events = EventAccumulator(str(tmp_path / "run" / "logs" / "active" / line)).Reload()
        assert [event.step for event in events.Tensors("results_active_mAP/plain/unseen")] == [0, 50]


@pytest.mark.slow
def test_celeba_is_known_by_its_labels_and_gets_its_own_recipe_and_figures(scene_data, tmp_path):
    split = scene_data.split("validation")
    records = [
        Record(image.read(), image.name, image.name, 1, 1, row.nonzero()[0].tolist())
        for image, row in zip(split.images, split.labels, strict=True)
    ]
    names = ["5_o_Clock_Shadow", "Wearing_Necktie", *scene_data.labels[2:]]
    write_dataset(str(tmp_path / "data"), names, {"train": records[:60], "test": records[60:]})
    toy = "--backbone=tiny --weights=scratch --width=8 --epochs=1 --steps_per_epoch=2 --seeds=1 --pairs=100"
    done = laso("reproduce", "--data=data", "--output=faces", *toy.split(), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert re.search(
        r"Table 6: .*celeba +paper +learned +48 +75 +69 +79.*Table 3.*Table 4", done.stdout, re.S
    )
    assert Run.open(str(tmp_path / "faces" / "neither-0")).config.eval_split == "test"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--paper=mcle"], "MCLE learns new labels. Name some"),
        (["--paper=mcle", "--seeds=2"], "--seeds is for --paper=laso"),
        (["--pool_size=100"], "--pool_size is for --paper=mcle"),
    ],
)
def test_flags_that_do_not_suit_the_paper_are_refused_before_any_work(scene_data, tmp_path, flags, message):
    done = laso("reproduce", f"--data={scene_data.path}", f"--output={tmp_path / 'out'}", *flags)
    assert done.returncode == 1 and message in done.stderr and not (tmp_path / "out").exists()
