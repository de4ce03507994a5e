"""ONNX and LiteRT files, and the export of a Keras model that has been trained."""

import importlib
import json
import pathlib
import subprocess
import sys
import urllib.request
import venv
import zipfile

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
from PIL import Image

import laso_tf
from laso_tf import UserError
from laso_tf.backbones.backbone import Backbone
from laso_tf.data import images
from laso_tf.embeddings.store import FeatureStore
from laso_tf.engines import converter
from laso_tf.serving import quantization
from laso_tf.serving.keras_tagger import KerasTagger
from laso_tf.serving.limits import Limits
from laso_tf.serving.servable import Versions, saved_models
from tests import standin
from tests.examples import command, laso

BENCHMARKS = pathlib.Path(__file__).parents[2] / "benchmarks"
RUNTIMES = {".onnx": "onnxruntime", ".tflite": "ai-edge-litert"}
pytestmark = pytest.mark.filterwarnings("ignore:.*tf.lite.Interpreter")
each_format = pytest.mark.parametrize("suffix", RUNTIMES)


def run(path, pixels):
    """A file's labels and outputs."""
    path = str(path)
    if path.endswith(".onnx"):
        session = converter.import_onnxruntime().InferenceSession(path)
        names = [output.name for output in session.get_outputs()]
        outputs = dict(zip(names, session.run(names, {"pixels": pixels}), strict=True))
        return json.loads(session.get_modelmeta().custom_metadata_map["labels"]), outputs
    runner = tf.lite.Interpreter(path).get_signature_runner()
    rows = [runner(pixels=each[None]) for each in pixels]
    outputs = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("labels.json")), outputs


def pixels_of(paths, size=24):
    return np.stack([images.load(path.read_bytes(), size) for path in paths])


@pytest.fixture(scope="module")
def photos(scenes, tmp_path_factory):
    """The first is unfamiliar."""
    Image.new("RGB", (24, 24), "green").save(odd := tmp_path_factory.mktemp("odd") / "odd.png")
    return [odd, *sorted(scenes.iterdir())[:29]]


@pytest.fixture(scope="module")
def tagger(scenes, tmp_path_factory):
    """It has a lone label, both kinds of group and a hierarchy."""
    output = tmp_path_factory.mktemp("formats") / "tagger"
    tagger = laso_tf.teach(name={'=猫"': "blue"}, unlabelled=scenes, backbone=standin.NAME, output=output)
    tagger.teach(name=["green", "yellow"], one_of="a", or_none=True)
    return tagger.teach(name=["Warm|red", "plain"], one_of="b").teach(name="Warm")


@each_format
def test_a_file_tags_as_its_tagger_does(tagger, photos, suffix, tmp_path):
    labels, outputs = run(laso_tf.export(tagger, tmp_path / f"a{suffix}"), pixels_of(photos))
    assert labels == tagger.labels and set(outputs) == {"scores", "present", "unfamiliar"}
    np.testing.assert_allclose(outputs["scores"], tagger.predict_proba(photos), atol=0.03)
    np.testing.assert_array_equal(outputs["present"], tagger.predict(photos))
    assert outputs["present"].any(axis=0).all()
    assert outputs["unfamiliar"].tolist() == [tags.unfamiliar for tags in tagger.tag(photos)]
    assert outputs["unfamiliar"][0]


@each_format
def test_a_tagger_on_a_runs_own_backbone_is_exported(trained_run, scenes, photos, suffix, tmp_path):
    examples = {colour: standin.showing(scenes, colour)[:5] for colour in ("red", "blue")}
    tagger = laso_tf.teach(examples, unlabelled=scenes, run=trained_run.path)
    scores = run(laso_tf.export(tagger, tmp_path / f"a{suffix}"), pixels_of(photos))[1]["scores"]
    np.testing.assert_allclose(scores, tagger.predict_proba(photos), atol=0.03)
    assert np.ptp(scores) > 0.3


def own_tagger(folder, scenes, *middle):
    """On a user's own backbone, with four large kernels."""
    keras.utils.set_random_seed(0)
    layers = keras.layers
    steps = [
        *(
            keras.Input((24, 24, 3)),
            layers.Rescaling(1 / 64, -2),
            layers.Conv2D(128, 8, 8, activation="gelu"),
        ),
        *(layers.BatchNormalization(), *middle, *(layers.Dense(128, "tanh") for _ in range(3))),
        layers.GlobalMaxPooling2D(),
    ]
    keras.Sequential(steps).save(folder / "own.keras")
    examples = {colour: standin.showing(scenes, colour)[:5] for colour in ("red", "blue")}
    return laso_tf.teach(
        examples, unlabelled=scenes, backbone=Backbone("keras", str(folder / "own.keras"), 24)
    )


@each_format
def test_each_quantization_is_smaller_and_stays_close(scenes, photos, suffix, tmp_path, monkeypatch):
    model, pixels = laso_tf.keras_model(own_tagger(tmp_path, scenes)), pixels_of(photos)
    expected, path = model(pixels)["scores"].numpy(), tmp_path / f"a{suffix}"
    assert np.ptp(expected) > 0.5

    def size_and_error(kind):
        scores = run(laso_tf.export(model, path, quantization=kind), pixels)[1]["scores"]
        return path.stat().st_size, np.abs(scores - expected).max()

    (whole_size, whole_error), (half_size, half_error) = map(size_and_error, ("none", "weights"))
    assert whole_size > 1.6 * half_size and whole_error < 2e-4 and half_error < 3e-3
    monkeypatch.setattr(quantization, "_BUDGET", 0)
    for kind in ["weights"] if suffix == ".onnx" else ["weights", "dynamic"]:
        size, error = size_and_error(kind)
        assert size < 0.8 * half_size and half_error < error < 0.06


def test_the_first_kernels_keep_float16_as_far_as_the_budget_goes(monkeypatch):
    monkeypatch.setattr(quantization, "_BUDGET", 125)  # 60 for the kernels, 20 for the head, and 45 to spare.
    weights = [quantization.Weight(np.ones(10), is_kernel) for is_kernel in [True] * 6 + [False]]
    half, byte = np.float16, np.int8
    assert quantization.storage_types(weights, "weights") == [half] * 4 + [byte] * 2 + [half]
    assert quantization.storage_types(weights, "dynamic") == [half] * 2 + [byte] * 4 + [half]
    assert quantization.storage_types([quantization.Weight(np.full(2, 1e5), True)], "weights") == [np.float32]


def test_the_onnx_file_is_standard_and_runs_in_openvino(tagger, photos, tmp_path):
    path = laso_tf.export(tagger, tmp_path / "a.onnx")
    onnx.checker.check_model(path, full_check=True)
    assert {node.domain for node in onnx.load(path).graph.node} == {""}
    model = converter.core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    np.testing.assert_array_equal(model(pixels_of(photos))["present"], tagger.predict(photos))


@each_format
def test_an_operation_that_the_format_lacks_is_named(scenes, suffix, tmp_path):
    tagger = own_tagger(tmp_path, scenes, keras.layers.Activation("relu"))
    model = laso_tf.keras_model(tagger)
    model.layers[1].layers[1].layers[3].activation = tf.math.bessel_i0e
    with pytest.raises(UserError, match="uses BesselI0e"):
        laso_tf.export(model, tmp_path / f"a{suffix}")
    assert not (tmp_path / f"a{suffix}").exists()


@each_format
def test_a_file_that_is_no_export_is_not_replaced(tagger, suffix, tmp_path):
    (path := tmp_path / f"a{suffix}").write_text("mine")
    with pytest.raises(UserError, match="Choose another name"):
        laso_tf.export(tagger, path)
    assert path.read_text() == "mine"


def test_what_cannot_be_exported_or_served_is_refused_with_its_cause(tagger, trained_run, tmp_path):
    model = laso_tf.keras_model(tagger)
    pixels = keras.Input((24, 24, 3))
    keras.Model(pixels, model(pixels * 255)).save(tmp_path / "wrapped.keras")
    (tmp_path / "cut.keras").write_bytes((tmp_path / "wrapped.keras").read_bytes()[:999])
    bias = model.get_layer("head").arrays["classifiers.bias"]
    bias.assign(bias * np.nan)
    for source, options, cause in [
        (tagger, {"format": "litert"}, "named as a file of --format=onnx"),
        (tagger, {"format": "tflite"}, "not one of saved_model, onnx, litert"),
        (tagger, {"quantization": "int4"}, "not one of weights"),
        (tagger, {"quantization": "dynamic"}, "litert only"),
        (trained_run, {}, "teach --run"),
        (laso_tf.Tagger(), {}, "no labels"),
        (model, {}, "diverged"),
        (tmp_path / "wrapped.keras", {}, "layers were added"),
        (tmp_path / "cut.keras", {}, "not a whole Keras model"),
        (tmp_path / "none.keras", {}, "There is no file"),
    ]:
        with pytest.raises(UserError, match=cause):
            laso_tf.export(source, tmp_path / "a.onnx", **options)
    assert not (tmp_path / "a.onnx").exists()
    (tmp_path / "a.onnx").touch()
    with pytest.raises(UserError, match="format=saved_model"), saved_models(str(tmp_path / "a.onnx")):
        pass


@pytest.fixture(scope="module")
def tuned(tagger, photos, tmp_path_factory):
    """The path of a model whose backbone and head have both been trained, and its scores."""
    model, pixels = laso_tf.keras_model(tagger), pixels_of(photos)
    model.layers[1].trainable = True
    model.compile(keras.optimizers.Adam(3e-3), {"logits": keras.losses.BinaryCrossentropy(from_logits=True)})
    model.fit(pixels, {"logits": np.ones((len(pixels), len(tagger.labels)))}, epochs=3, verbose=0)
    model.save(path := tmp_path_factory.mktemp("tuned") / "tuned.keras")
    scores = model(pixels)["scores"].numpy()
    assert np.abs(scores - tagger.predict_proba(photos)).max() > 0.2
    return path, scores


@each_format
def test_a_tuned_model_is_exported_with_its_own_weights(tuned, tagger, photos, suffix, tmp_path):
    labels, outputs = run(laso_tf.export(tuned[0], tmp_path / f"a{suffix}"), pixels_of(photos))
    assert labels == tagger.labels
    np.testing.assert_allclose(outputs["scores"], tuned[1], atol=0.01)


def test_a_tuned_backbone_is_not_served_by_the_cached_engine_of_the_original(tuned, tagger, photos, tmp_path):
    store, request = (
        FeatureStore(tmp_path / "cache", engine="openvino"),
        [each.read_bytes() for each in photos],
    )
    for source in tagger, tuned[0]:
        laso_tf.export(source, tmp_path / "saved")
        (served,) = Versions(str(tmp_path / "saved"), store, Limits()).loaded.values()
    rows = served.predict("serving_default", {"images": request})
    np.testing.assert_allclose([row["scores"] for row in rows], tuned[1], atol=0.08)  # Perhaps in bfloat16.
    assert served.network.identity != tagger.backbone.identity


def test_a_backbone_that_was_not_trained_keeps_its_identity_and_so_its_fast_engine(tagger, tmp_path):
    laso_tf.keras_model(tagger).save(tmp_path / "a.keras")
    assert KerasTagger.of(tmp_path / "a.keras").backbone()["identity"] == tagger.backbone.identity


def test_a_model_in_mixed_precision_is_exported_from_float32(tagger, photos, tmp_path):
    keras.config.set_dtype_policy("mixed_bfloat16")
    try:
        path = laso_tf.export(laso_tf.keras_model(tagger), tmp_path / "a.tflite")
    finally:
        keras.config.set_dtype_policy("float32")
    np.testing.assert_allclose(
        run(path, pixels_of(photos))[1]["scores"], tagger.predict_proba(photos), atol=0.03
    )


def test_keras_converts_the_model_to_litert_by_itself(tagger, photos, tmp_path):
    model, pixels = laso_tf.keras_model(tagger), pixels_of(photos).astype(np.float32)
    builtins = {"supported_ops": [tf.lite.OpsSet.TFLITE_BUILTINS]}
    model.export(tmp_path / "a.tflite", "litert", verbose=False, target_spec=builtins)
    outputs = tf.lite.Interpreter(str(tmp_path / "a.tflite")).get_signature_runner()(pixels=pixels)
    np.testing.assert_allclose(outputs["scores"], model(pixels)["scores"], atol=1e-3)


@pytest.mark.slow
def test_commands_export_and_serve_a_saved_keras_model(tuned, photos, tmp_path):
    path, scores = tuned
    done = laso("export", f"--model={path}", "--format=onnx", "--output=a.onnx", cwd=tmp_path)
    assert (done.stdout, len(done.stderr.splitlines())) == ("Saved in a.onnx\n", 1), done.stderr
    np.testing.assert_allclose(run(tmp_path / "a.onnx", pixels_of(photos))[1]["scores"], scores, atol=0.01)
    with subprocess.Popen(command("serve", f"--model={path}", "--port=0"), stdout=subprocess.PIPE) as server:
        try:
            url = server.stdout.readline().split()[1].decode()
            assert url.startswith("http://127.0.0.1:") and url.endswith("/tuned:predict")
            request = urllib.request.Request(url, photos[1].read_bytes(), {"Content-Type": "image/png"})
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
                np.testing.assert_allclose(
                    json.load(answer)["predictions"][0]["scores"], scores[1], atol=0.03
                )
        finally:
            server.terminate()


def test_the_docs_training_example_runs(tagger, photos, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tagger").symlink_to(tagger.path)
    page = {"pixels": pixels_of(photos), "truth": tagger.predict(photos).astype(int)}
    exec(importlib.import_module("documented_use").code_under("A tagger as a Keras model"), page)
    expected = laso_tf.keras_model("tuned.keras")(page["pixels"])["scores"]
    np.testing.assert_allclose(run("tuned.tflite", page["pixels"])[1]["scores"], expected, atol=0.01)


@pytest.fixture(scope="module")
def real_case(real_data, tmp_path_factory):
    """A tagger on the default backbone, its Keras model, some photos, and `tag`'s float32 scores and tags for them."""
    folder = tmp_path_factory.mktemp("real")
    photos = sorted((real_data / "coco" / "train2014").iterdir())[:8]
    tagger = laso_tf.teach(name=["Vehicle|car", "Vehicle|bus", "Vehicle", "person", "chair"])
    tagger.teach(name=["indoors", "outdoors"], one_of="place")
    panorama, turned = Image.new("RGB", (960, 240)), Image.Exif()
    for number, photo in enumerate(photos[:3]):
        panorama.paste(Image.open(photo).resize((320, 240)), (320 * number, 0))
    panorama.save(folder / "panorama.jpg")
    turned[0x0112] = 6
    Image.open(photos[0]).resize((3000, 2000)).rotate(90, expand=True).save(folder / "large.jpg", exif=turned)
    photos += [folder / "large.jpg", folder / "panorama.jpg"]
    rows = list(laso_tf.tag(tagger, photos, store=FeatureStore(engine="tensorflow")))
    scores = np.array([list(tags.scores.values()) for tags in rows])
    present = np.array([[label in tags.labels for label in tagger.labels] for tags in rows])
    return tagger, laso_tf.keras_model(tagger), photos, scores, present


@pytest.mark.slow
@pytest.mark.real
@each_format
def test_the_docs_code_gives_tags_scores_where_only_the_runtime_is_installed(real_case, suffix, tmp_path):
    tagger, model, photos, scores, present = real_case
    path = pathlib.Path(laso_tf.export(model, tmp_path / f"a{suffix}"))
    assert path.stat().st_size < 150e6
    builder = venv.EnvBuilder()
    builder.create(tmp_path / "env")
    python = builder.ensure_directories(tmp_path / "env").env_exe
    install = ["install", "--quiet", "--no-compile", RUNTIMES[suffix], "pillow"]
    subprocess.run([sys.executable, "-m", "pip", "--python", python, *install], check=True)
    assert subprocess.run([python, "-I", "-c", "import tensorflow"], capture_output=True).returncode
    printed = subprocess.check_output([python, "-I", BENCHMARKS / "documented_use.py", path, *photos])
    found = json.loads(printed.splitlines()[-1])
    assert found["labels"] == tagger.labels and np.ptp(scores) > 0.5
    np.testing.assert_allclose(found["scores"], scores, atol=0.03)
    # By default `tag` multiplies in 8 bits, which moves a few of its own scores by more than this.
    assert np.mean(np.abs(found["scores"] - tagger.predict_proba(photos)) < 0.06) > 0.9
    is_clear = np.abs(scores - tagger.thresholds) > 0.03
    is_clear[-1, -2:] = False  # The panorama's pieces may show both members of the group.
    np.testing.assert_array_equal(np.array(found["present"])[is_clear], present[is_clear])
