import keras
import numpy as np
import pytest

from laso_tf.data.labels import OPERATIONS
from laso_tf.evaluation.precision import mean_average_precision
from laso_tf.operators import forms
from laso_tf.operators.dictionary import DictionaryOperators
from laso_tf.operators.layers import EncoderDecoderOperators, HybridOperators, MlpOperators, ResidualOperators

USUAL = forms.usual(signed=False)
FAMILIES = {
    "mlp": lambda: MlpOperators(8, subtraction_width=12, depth=1, rectify=True),
    "residual": lambda: ResidualOperators(USUAL, width=8, depth=1),
    "encoder_decoder": lambda: EncoderDecoderOperators(8),
    "dictionary": lambda: DictionaryOperators(8, rank=6, rounds=3),
    "hybrid": lambda: HybridOperators(USUAL, 8, restraint=2.0),
}
A, B = np.random.default_rng(0).random((2, 5, 40), np.float32)


def model_of(family, randomise=True):
    a, b, layer = keras.Input((40,)), keras.Input((40,)), FAMILIES[family]()
    model = keras.Model([a, b], {operation: layer(a, b, operation=operation) for operation in OPERATIONS})
    rng = np.random.default_rng(1)
    for variable in model.trainable_variables if randomise else ():
        variable.assign(rng.normal(0, 0.3, variable.shape))
    return model


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ("min", [2, 0]),
        ("product", [6, 0]),
        ("max", [3, 1]),
        ("sum", [5, 1]),
        ("mean", [2.5, 0.5]),
        ("relu", [0, 1]),
        ("difference", [-1, 1]),
        ("rejection", [0, 1]),  # a − (6 / 9) b
    ],
)
def test_forms_by_hand_in_numpy_and_on_tensors(form, expected):
    a, b = np.float32([[2, 1]]), np.float32([[3, 0]])
    np.testing.assert_allclose(forms.apply(form, a, b), [expected], atol=1e-6)
    np.testing.assert_allclose(forms.apply(form, a, b, keras.ops), [expected], atol=1e-6)


def test_non_negative_features_get_the_papers_six_forms():
    six = [forms.candidates(operation, signed=False) for operation in OPERATIONS]
    assert six == [["min", "product"], ["max", "sum"], ["relu", "difference"]]


def test_label_space_by_hand():
    assert [forms.on_probabilities(operation, 0.5, 0.25) for operation in OPERATIONS] == [0.125, 0.625, 0.375]


@pytest.mark.parametrize("family", FAMILIES)
def test_saved_and_reloaded(family, tmp_path):
    model = model_of(family)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.layers[-1].get_config() == model.layers[-1].get_config()
    for operation, result in model([A, B]).items():
        np.testing.assert_array_equal(loaded([A, B])[operation], result)


@pytest.mark.parametrize("family", ["encoder_decoder", "dictionary", "hybrid"])
def test_symmetry_is_built_in(family):
    model = model_of(family)
    forward, backward = model([A, B]), model([B, A])
    for operation in ("intersection", "union"):
        np.testing.assert_allclose(forward[operation], backward[operation], atol=1e-5)
    assert not np.allclose(forward["subtraction"], backward["subtraction"], atol=0.01)


@pytest.mark.parametrize("family", ["residual", "hybrid"])
def test_untrained_corrections_leave_the_analytic_result(family):
    for operation, result in model_of(family, randomise=False)([A, B]).items():
        np.testing.assert_allclose(result, forms.apply(USUAL[operation], A, B), atol=1e-6)


def test_a_dictionary_keeps_a_thing_that_the_other_image_would_drown():
    rng = np.random.default_rng(0)
    things = np.eye(40, 12, dtype=np.float32)
    shown = rng.random((600, 12)) < 0.1
    features = np.float32(4 * shown @ things.T + rng.normal(size=(600, 40)))
    layer = DictionaryOperators(width=12, rank=40)
    layer.build((None, 40), (None, 40))
    layer.adapt(features, things)
    a, b = np.split(features, 2)
    truth = np.logical_or(*np.split(shown, 2)).astype(np.int8)
    summed, learned, best = (
        mean_average_precision(np.asarray(z) @ things, truth)
        for z in (a + b, layer(a, b, operation="union"), np.maximum(a, b))
    )
    assert learned - summed > 0.7 * (best - summed) > 0.01


@pytest.mark.parametrize("features", [np.ones((5, 40), np.float32), A[:2], A], ids=["alike", "two", "five"])
def test_a_dictionary_can_start_from_few_images_and_one_detector(features):
    layer = DictionaryOperators(width=16)
    layer.build((None, 40), (None, 40))
    layer.adapt(features, np.ones((40, 1), np.float32))
    assert all(np.isfinite(layer(A, B, operation=operation)).all() for operation in OPERATIONS)


def test_the_papers_mlp_has_its_size():
    layer = MlpOperators(8, subtraction_width=12, depth=2)
    layer(A, B, operation="union")
    # Two blocks of kernel, gamma and beta, then the output's kernel and bias.
    size = {width: (80 + 2) * width + (width + 2) * width + (width + 1) * 40 for width in (8, 12)}
    assert sum(np.prod(v.shape) for v in layer.trainable_variables) == 2 * size[8] + size[12]
