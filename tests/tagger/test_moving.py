"""A backbone with no text tower learns from examples alone, and never silently drops what a name gave."""

import dataclasses

import numpy as np
import pytest

import laso_tf
from laso_tf.backbones.presets import PRESETS
from tests import standin


def test_a_tagger_whose_names_were_distilled_keeps_its_tags_until_it_is_moved(named, scenes, monkeypatch):
    monkeypatch.setitem(PRESETS, "student", PRESETS[standin.NAME])
    before = named.teach(backbone="student", unlabelled=scenes).predict_proba(scenes)
    monkeypatch.setitem(PRESETS, "student", dataclasses.replace(PRESETS[standin.NAME], text=None))
    lesson = {"red": standin.showing(scenes, "red")[:3]}
    with pytest.raises(laso_tf.UserError, match="--backbone=siglip2_base_160"):
        laso_tf.teach(lesson, output=named.path)
    np.testing.assert_array_equal(laso_tf.load(named.path).predict_proba(scenes), before)

    moved = laso_tf.teach(lesson, output=named.path, backbone=standin.NAME, unlabelled=scenes)
    assert moved["red"].fit.quality.positives == 3 and moved["blue"].tagged_share > 0.1


def test_a_move_that_would_lose_the_names_needs_them_ignored(named, scenes, monkeypatch):
    monkeypatch.setitem(PRESETS, "no_text", dataclasses.replace(PRESETS[standin.NAME], text=None))
    with pytest.raises(laso_tf.UserError, match="--names=ignore"):
        named.teach(backbone="no_text", unlabelled=scenes)
    assert named.teach(backbone="no_text", unlabelled=scenes, names="ignore").backbone.name == "no_text"
