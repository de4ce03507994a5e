"""Compares the imported backbones' features, from each engine, with those of timm and transformers.

python benchmarks/weights_match.py --images=photos --peer_python=peers/bin/python
"""

import pathlib
import subprocess
import sys
import tempfile

import numpy as np
from absl import flags

from laso_tf import cli
from laso_tf.backbones.backbone import Backbone
from laso_tf.data import images, sources
from laso_tf.embeddings import store
from laso_tf.engines import runtime
from laso_tf.features import unit

_IMAGES = flags.DEFINE_string("images", None, "A folder of photos, or a dataset.", required=True)
_COUNT = flags.DEFINE_integer("count", 16, "How many of them to compare on.", 1)
_NAMES = ["siglip2_base", "siglip2_base_384", "dinov2_small", "resnet18", "resnet34", "resnet50"]
_BACKBONES = flags.DEFINE_multi_enum("backbone", _NAMES, _NAMES, "Which to compare.")
_PEER = flags.DEFINE_string("peer_python", sys.executable, "A Python with benchmarks/requirements.txt.")


def expected_outputs(name: str, pixels: np.ndarray) -> dict[str, np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        given, computed = f"{folder}/pixels.npy", f"{folder}/features.npz"
        np.save(given, pixels)
        script = pathlib.Path(__file__).with_name("torch_peers.py")
        subprocess.run([_PEER.value, script, "features", given, computed, name], check=True)
        return {key.split()[1]: value for key, value in np.load(computed).items()}


def main() -> None:
    contents = [ref.read() for ref in sources.list_images(_IMAGES.value)[: _COUNT.value]]
    for backbone in map(Backbone, _BACKBONES.value):
        pixels = np.stack([images.load(content, backbone.image_size) for content in contents])
        expected = expected_outputs(backbone.name, pixels)
        for engine_name in ("tensorflow", "openvino", "int8")[: 2 + backbone.has_eight_bits]:
            engine = runtime.load(engine_name, backbone, store.default_folder())
            results = [engine(image[None]) for image in pixels]
            for output, theirs in expected.items():
                ours = np.concatenate([result[output] for result in results])
                cosines = np.vecdot(unit(ours), unit(theirs))
                print(f"{backbone.name:18}{output:9}{engine_name:12}least cosine {cosines.min():.6f}")


if __name__ == "__main__":
    cli.run(main)
