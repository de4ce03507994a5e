"""SigLIP's towers as ONNX graphs, written straight from their weights, with no TensorFlow.

They compute what the Keras models of `networks.siglip` do, and the tests hold the two together.
"""

import pathlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from laso_tf.engines import converter
from laso_tf.engines.graph import INPUT, Graph
from laso_tf.networks import siglip_weights
from laso_tf.networks.siglip_weights import Tower


class TowerGraph:
    """A tower in floating point, for inputs like `blank`.

    Attributes:
        outputs: the tensors of `vector` and, for an image, of `patches`.
        dense_inputs: the tensor that each dense layer reads, by the layer's name.
    """

    def __init__(self, tower: Tower, blank: np.ndarray, for_openvino: bool = True) -> None:
        self.graph = Graph(blank, for_openvino)
        self.dense_inputs: dict[str, str] = {}
        self._tower = tower
        # In a checkpoint's order of memory. Another would change the last bits of sums, and so what is rounded.
        self._layers = {name: list(map(_transposed_in_memory, each)) for name, each in tower.layers.items()}
        (positions,) = self._layers["embedding"]
        _, self._tokens, self._width = positions.shape
        x = self._patch_embeddings(len(blank)) if tower.windows else INPUT
        x = self.graph.node("Add", x, positions)
        for block in range(tower.depth):
            x = self.graph.node("Add", x, self._attention(x, str(block)))
            if tower.windows or block < tower.depth - 1:  # The text's head does the last, for one token.
                x = self.graph.node("Add", x, self._feed_forward(x, str(block)))
        self.outputs = self._image_head(x) if tower.windows else self._text_head(x)
        if for_openvino:
            # OpenVINO keeps in float32 what leads to an output through no product. So this keeps the sums exact.
            self.outputs[converter.RESIDUAL] = self.graph.node("Gather", x, np.array(0), axis=2)

    def for_openvino(self, outputs: Mapping[str, str] | None = None) -> Any:
        """OpenVINO's model, with the tower's outputs or with these tensors. It shares the weights' memory."""
        model = converter.core().read_model(self.graph.finished(outputs or self.outputs))
        return converter.with_constants(model, self.graph.weights)

    def save(self, path: str) -> None:
        if self.graph.is_for_openvino:
            converter.import_openvino().save_model(self.for_openvino(), path, compress_to_fp16=False)
        else:
            pathlib.Path(path).write_bytes(self.graph.finished(self.outputs))

    def _patch_embeddings(self, size: int) -> str:
        """The network wants (pixels − 127.5) / 127.5. With 128 in its place they stay whole, and exact in bfloat16."""
        graph, (kernel, bias) = self.graph, self._layers["projection"]
        patch = len(kernel)
        side = size // patch
        grid = graph.reshape(graph.node("Sub", graph.floats(INPUT), 128.0), side, patch, side, 3 * patch)
        patches = graph.reshape(graph.node("Transpose", grid, perm=[0, 1, 3, 2, 4]), side * side, -1)
        kernel = kernel.reshape(-1, self._width) / 127.5
        return graph.dense(patches, (kernel, bias + 0.5 * kernel.sum(axis=0)))

    def _attention(self, x: str, block: str) -> str:
        y = self._norm(x, f"{block}.norm1")
        query, key, value = (self._dense(y, f"{block}.{part}") for part in ("query", "key", "value"))
        y = self.graph.attention(query, key, value, self._tower.heads, self._width)
        return self._dense(y, f"{block}.output")

    def _feed_forward(self, x: str, block: str) -> str:
        y = self._dense(self._norm(x, f"{block}.norm2"), f"{block}.fc1")
        return self._dense(self.graph.tanh_gelu(y), f"{block}.fc2")

    def _image_head(self, x: str) -> dict[str, str]:
        graph, y = self.graph, self._norm(x, "norm")
        logits = graph.node("Transpose", self._dense(y, "head.logits"), perm=[0, 2, 1])
        masks = siglip_weights.window_masks(self._tower.windows, self._tokens)
        scores = graph.node("Add", graph.reshape(logits, -1, 1, self._tokens), masks[None, None])
        y = graph.attended(scores, self._dense(y, "head.value"), self._tower.heads, self._width)
        x = self._dense(y, "head.output")
        x = self._unit(graph.node("Add", x, self._feed_forward(x, "head")))
        regions = np.arange(1, len(masks))
        return {"vector": self._rows(x, np.array(0)), "patches": self._rows(x, regions)}

    def _text_head(self, x: str) -> dict[str, str]:
        """A text's vector comes from its last token alone."""
        x = self._rows(x, np.array([self._tokens - 1]))
        x = self.graph.node("Add", x, self._feed_forward(x, str(self._tower.depth - 1)))
        x = self._unit(self._dense(self._norm(x, "norm"), "head"))
        return {"vector": self._rows(x, np.array(0))}

    def _norm(self, x: str, name: str) -> str:
        return self.graph.norm(x, *self._layers[name])

    def _dense(self, x: str, name: str) -> str:
        self.dense_inputs[name] = x
        return self.graph.dense(x, self._layers[name])

    def _rows(self, x: str, rows: np.ndarray) -> str:
        return self.graph.node("Gather", x, rows, axis=1)

    def _unit(self, x: str) -> str:
        return self.graph.node("Div", x, self.graph.node("ReduceL2", x, axes=[-1]))


def _transposed_in_memory(weight: np.ndarray) -> np.ndarray:
    return np.asfortranarray(weight) if weight.ndim == 2 else weight
