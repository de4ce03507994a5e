"""Taggers and runs as SavedModels that need only TensorFlow, in TensorFlow Serving's layout.

Besides its signatures, a model keeps its `backbone` and each image signature's `heads` as separate functions.
`laso serve` calls those, with its own decoder and a faster engine.
"""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from laso_tf import storage
from laso_tf.data.labels import OPERATIONS
from laso_tf.data.sources import Path
from laso_tf.runs.run import Run
from laso_tf.serving import decoding
from laso_tf.serving.keras_tagger import IMAGE, KerasTagger, described
from laso_tf.tagger.tagger import Tagger

Tensors = dict[str, tf.Tensor]
DEFAULT_SIGNATURE = "serving_default"
GRAPH = "saved_model.pb"
MANIFEST = "assets.extra/laso.json"
FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class Head:
    """An image signature: what it computes from the backbone's outputs, and the `names` that it adds."""

    compute: Callable[[Tensors], Tensors]
    names: Sequence[str] = ()


def export_tagger(source: Tagger | Path | keras.Model, folder: str) -> str:
    """Writes the next version in `folder`, and gives its path. It holds no example, and so nobody's yes or no."""
    _check_folder(folder)
    tagger = KerasTagger.of(source)
    heads = {DEFAULT_SIGNATURE: Head(tagger.tags, tagger.head.labels)}
    with_pieces = tagger.head.origin.get("with_pieces", False)
    return _export(folder, tagger.network, tagger.backbone(), heads, {}, [tagger.head], with_pieces)


def export_run(run: Run, folder: str) -> str:
    """Writes the next version in `folder`, and gives its path."""
    _check_folder(folder)
    heads = run.heads

    def features(outputs: Tensors) -> Tensors:
        return {"features": heads.standardize(outputs["vector"])}

    def scores(outputs: Tensors) -> Tensors:
        return {"scores": tf.sigmoid(heads.dense(features(outputs)["features"]))}

    def operation_signature(operation: str) -> Any:
        return tf.function(
            lambda a, b: {"features": heads.operators(a, b, operation=operation)},
            input_signature=[tf.TensorSpec((None, heads.length), name=name) for name in ("a", "b")],
            autograph=False,
        )

    on_images = {DEFAULT_SIGNATURE: Head(scores, run.seen), "features": Head(features)}
    on_features = {operation: operation_signature(operation) for operation in OPERATIONS}
    return _export(
        folder, run.backbone.build(), described(run.backbone), on_images, on_features, [heads.model]
    )


def versions(folder: str) -> dict[int, str]:
    """The path of each version in a model's folder, by its number."""
    names = storage.list_folder(folder) if storage.gfile(folder).isdir(folder) else []
    return {int(name): os.path.join(folder, name) for name in names if name.isascii() and name.isdecimal()}


def _holds_versions(folder: str) -> bool:
    found = versions(folder).values()
    visible = [name for name in storage.list_folder(folder) if not name.startswith(".")]
    return len(found) == len(visible) and any(storage.exists(os.path.join(path, GRAPH)) for path in found)


def _check_folder(folder: str) -> None:
    storage.check_output(folder, _holds_versions, "a folder of exports", is_folder=True)


def _export(
    folder: str,
    network: keras.Model,
    backbone: Mapping[str, Any],
    heads: Mapping[str, Head],
    other_signatures: Mapping[str, Any],
    models: Sequence[keras.Layer],
    with_pieces: bool = False,
) -> str:
    """Writes the next version, which appears whole, and gives its path. `models` hold the heads' weights."""
    size = backbone["image_size"]
    root = tf.Module()
    root.weights = [variable.value for model in (network, *models) for variable in model.weights]
    root.backbone = _function(lambda pixels: network(pixels), tf.TensorSpec((None, size, size, 3)))
    outputs = {name: tf.TensorSpec(output.shape) for name, output in network.output.items()}
    if with_pieces:
        outputs[IMAGE] = tf.TensorSpec((None,), tf.int32)
    root.heads = {name: _function(head.compute, outputs) for name, head in heads.items()}
    signatures = {
        name: _image_signature(root.backbone, root.heads[name], size, head.names, with_pieces)
        for name, head in heads.items()
    }
    manifest = {
        "format_version": FORMAT_VERSION,
        "backbone": dict(backbone),
        "names": {name: list(head.names) for name, head in heads.items()},
        "with_pieces": with_pieces,
    }
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    with storage.locked(folder, wait=True):
        path = os.path.join(folder, str(max(versions(folder), default=0) + 1))
        with storage.replacing_folder(path, marker=GRAPH) as new:
            tf.saved_model.save(root, new, {**signatures, **other_signatures}, options)
            storage.write_json(os.path.join(new, MANIFEST), manifest)
    return path


def _function(body: Callable[[Any], Tensors], spec: Any) -> Any:
    return tf.function(body, input_signature=[spec], autograph=False)


def _image_signature(backbone: Any, head: Any, size: int, names: Sequence[str], with_pieces: bool) -> Any:
    """An unreadable image has zeros for results, and the only `error` that is not empty."""

    def signature(images: tf.Tensor) -> Tensors:
        count = tf.shape(images, out_type=tf.int64)[0]
        pixels, positions = decoding.decode_batch(images, size, with_pieces)
        positions, image_numbers = tf.unique(positions)
        # Not every kernel takes an empty batch, so with no readable image one blank is computed and dropped.
        filler = tf.zeros((1 - tf.minimum(tf.size(positions), 1), size, size, 3))
        features = backbone(tf.concat([pixels, filler], axis=0))
        if with_pieces:
            features[IMAGE] = tf.pad(image_numbers, [[0, tf.shape(filler)[0]]])
        outputs = {}
        for name, values in head(features).items():
            zeros = tf.zeros([count, *values.shape[1:]], values.dtype)
            outputs[name] = tf.tensor_scatter_nd_update(
                zeros, positions[:, None], values[: tf.size(positions)]
            )
        readable = tf.scatter_nd(positions[:, None], tf.ones_like(positions), [count]) > 0
        outputs["error"] = tf.where(readable, "", decoding.UNREADABLE)
        if names:
            outputs["names"] = tf.repeat(tf.constant([list(names)]), count, axis=0)
        return outputs

    return _function(signature, tf.TensorSpec((None,), tf.string, "images"))
