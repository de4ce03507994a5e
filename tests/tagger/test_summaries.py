"""What a lesson and its results say about themselves."""

import pathlib

from tqdm import tqdm

from laso_tf import Tagger
from tests import standin
from tests.examples import laso


def best_match(tagger, scenes):
    return max(tagger.tag(scenes), key=lambda tags: tags.scores["red"])


def test_a_correction_is_not_called_a_label_error(named, scenes):
    """It contradicts the model by its nature. The same answer to a question is listed."""
    image = best_match(named, scenes).image
    assert named.teach({"red": {image: False}}, origin="asked").label_errors()
    assert not named.undo().teach({"red": {image: False}}, origin="corrected").label_errors()


def test_a_printed_result_names_its_image(named, scenes):
    tags = best_match(named, scenes)
    assert repr(tags).startswith(f"Tags(image={tags.image!r}, labels=")


def test_teach_says_each_thing_once_and_truly_of_labels_that_differ_in_case(scenes, tmp_path):
    first, second, third = sorted(pathlib.Path(scenes).iterdir())[:3]
    (tmp_path / "few.csv").write_text(
        f"image,labels\n{first.name},Rust\n{second.name},rust\n{third.name},pit\n"
    )
    flags = ["--examples=few.csv", f"--images={scenes}", "--one_of=defect", f"--backbone={standin.NAME}"]
    done = laso("teach", *flags, "--output=tagger", cwd=tmp_path)
    assert done.stdout.count("defect: an image gets one of 2 labels") == 1
    assert "a tagger joins them: Rust / rust" in done.stderr
    assert sorted(Tagger.open(tmp_path / "tagger").labels) == ["Rust", "pit"]


def test_a_lone_example_is_not_called_a_label_error(named, scenes):
    """Left out, it is judged by the name alone, which for a pet says nothing."""
    image = min(named.tag(scenes), key=lambda tags: tags.scores["red"]).image
    assert not Tagger(backbone=standin.NAME).teach({"red": [image]}).label_errors()


def test_the_bar_counts_a_chunk_when_it_arrives(named, scenes, monkeypatch):
    """Counted one by one, the first image would take the whole chunk's time, and forecast hours."""
    steps = []
    monkeypatch.setattr(tqdm, "update", lambda bar, n=1: steps.append(n))
    rows = list(named.tag(scenes))
    assert sum(steps) == len(rows) and steps[0] > 1
