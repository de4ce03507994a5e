import dataclasses
import importlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import keras
import numpy as np
import pytest

from laso_tf import UserError
from laso_tf.backbones import preparation, text
from laso_tf.backbones.backbone import Backbone
from laso_tf.embeddings.store import FeatureStore
from laso_tf.engines import converter, runtime
from laso_tf.networks import siglip, siglip_weights

pytest.importorskip("onnx")
towers = importlib.import_module("laso_tf.engines.towers")
PIXELS = np.random.default_rng(0).integers(256, size=(6, 1, 64, 64, 3), dtype=np.uint8)


@dataclasses.dataclass
class Small:
    """A SigLIP of three blocks, with a few channels fifty times larger than the rest, as real ones have."""

    name = identity = "small"
    version, is_from_hub, has_eight_bits, blank = 1, True, True, PIXELS[0, 0]

    def build(self):
        return small_model(lambda: siglip.build("small", 64, None, region_side=2))

    def tower(self):
        return tower_of(self.build(), siglip_weights.windows(64, 2))


def small_model(build):
    keras.utils.set_random_seed(0)
    with mock.patch.multiple(siglip, WIDTH=128, DEPTH=3, HEADS=2, _load=mock.DEFAULT):
        model, rng = build(), np.random.default_rng(0)
    for block in range(3):
        gain = np.where(np.arange(128) % 40, 1, 50)
        model.get_layer(f"{block}.norm2").set_weights([gain, gain * rng.normal(size=128)])
        for part in "query", "key", "value", "output", "fc1", "fc2":
            kernel, bias = (layer := model.get_layer(f"{block}.{part}")).get_weights()
            kernel /= {"fc1": gain[:, None], "query": 4}.get(part, 1)
            layer.set_weights([kernel, rng.normal(0, 0.2, bias.shape)])
    return model


def tower_of(model, windows=()):
    return siglip_weights.Tower({layer.name: layer.get_weights() for layer in model.layers}, windows, heads=2)


@pytest.mark.parametrize("is_text", [False, True])
def test_a_towers_graph_computes_what_its_keras_model_does(is_text, monkeypatch):
    if is_text:
        monkeypatch.setattr(siglip_weights, "text_layers", lambda *_: {})
        model = small_model(lambda: siglip.build_text("", 5, ""))
        tower, inputs = tower_of(model), np.random.default_rng(0).normal(size=(2, 5, 128)).astype(np.float32)
    else:
        model, tower, inputs = Small().build(), Small().tower(), PIXELS[:2, 0]
    graph = towers.TowerGraph(tower, inputs[0]).for_openvino()
    core = converter.core()
    outputs = core.compile_model(graph, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(inputs)
    for name, expected in model(inputs.astype(np.float32)).items():
        np.testing.assert_allclose(outputs[name], expected, atol=1e-5)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return str(tmp_path_factory.mktemp("engines"))


@pytest.mark.parametrize("bfloat16", [False, True])
def test_eight_bits_stay_near_the_network_and_are_the_same_alone_and_in_any_thread(
    folder, bfloat16, monkeypatch
):
    """The two kinds of CPU share the folder, as machines that share a home folder do."""
    if bfloat16 and not runtime.has_bfloat16():
        pytest.skip("This CPU has no bfloat16.")
    monkeypatch.setattr(runtime, "has_bfloat16", lambda: bfloat16)
    engine, expected = runtime.load("int8", Small(), folder), Small().build()(PIXELS[:, 0].astype(np.float32))
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(engine, PIXELS))
    for name, exact in expected.items():
        error = np.linalg.norm(np.concatenate([each[name] for each in outputs]) - exact) / np.linalg.norm(
            exact
        )
        assert 1e-4 < error < 0.03
    np.testing.assert_array_equal(engine(PIXELS[3])["patches"], outputs[3]["patches"])
    fresh = runtime.load("int8", Small(), folder)
    batch = fresh(np.resize(PIXELS[:, 0], (fresh.batch_size, 64, 64, 3)))
    np.testing.assert_array_equal(batch["patches"][:1], outputs[0]["patches"])


@pytest.mark.slow
def test_a_cpu_that_is_capped_below_vnni_does_not_get_the_weights_that_need_it():
    program = "from laso_tf.engines import runtime; raise SystemExit(runtime.has_bfloat16())"
    environment = os.environ | {"OV_CPU_MAX_ISA": "AVX2"}
    assert subprocess.run([sys.executable, "-c", program], env=environment).returncode == 0


def test_what_was_prepared_loads_on_either_kind_of_cpu_without_the_weights(tmp_path, monkeypatch):
    folder = str(tmp_path)
    preparation.prepare_network(Small(), FeatureStore(folder, engine="int8"))
    monkeypatch.setattr(Small, "tower", None)
    for bfloat16 in False, True:
        monkeypatch.setattr(runtime, "has_bfloat16", lambda bfloat16=bfloat16: bfloat16)
        assert runtime.load("int8", Small(), folder)(PIXELS[0])["patches"].shape == (1, 4, 128)


def test_a_damaged_graph_is_made_again(folder, capsys):
    expected = runtime.load("int8", Small(), folder)(PIXELS[0])["vector"]
    os.truncate(runtime.in_eight_bits(Small(), folder, runtime.has_bfloat16()), 1000)
    np.testing.assert_array_equal(runtime.load("int8", Small(), folder)(PIXELS[0])["vector"], expected)
    assert "was damaged" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("asked", "backbone", "absent", "chosen"),
    [
        ("auto", text.SIGLIP, None, "int8"),
        ("auto", text.SIGLIP, "onnxruntime", "openvino"),
        ("auto", text.SIGLIP, "openvino", "tensorflow"),
        ("openvino", text.SIGLIP, "onnxruntime", "openvino"),
        ("auto", Backbone("dinov2_small"), None, "openvino"),
        ("int8", Backbone("siglip2_base", "own.safetensors"), None, "openvino"),
    ],
)
def test_eight_bits_are_chosen_for_the_network_that_they_were_measured_on(
    asked, backbone, absent, chosen, monkeypatch
):
    if absent:
        monkeypatch.setitem(sys.modules, absent, None)
    monkeypatch.setattr(runtime, "has_gpu", lambda: False)
    assert runtime.choose(asked, backbone) == chosen


def test_an_engine_names_the_package_that_it_lacks(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(UserError, match="int8 needs onnxruntime"):
        runtime.choose("int8", text.SIGLIP)


def test_usage_statistics_are_off_before_onnx_runtime_is_imported():
    """A stand-in takes its place, so that a failure sends nothing."""
    program = """
import os, sys
class Finder:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            sys.exit(os.environ.get("ORT_DISABLE_TELEMETRY") != "1")
sys.meta_path.insert(0, Finder())
from laso_tf.engines import eight_bits
from laso_tf.engines import cpu_engines
cpu_engines.OnnxEngine("")
"""
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    assert subprocess.run([sys.executable, "-c", program], env=environment).returncode == 0
