"""What a lesson and its results say about themselves."""

import pathlib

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
