"""`laso export`: the choice of a format. It checks its arguments before it loads TensorFlow."""

import importlib
import importlib.util
import os
from typing import TYPE_CHECKING

from laso_tf import backend, paths, progress, storage
from laso_tf.data.sources import Path
from laso_tf.errors import UserError
from laso_tf.runs.run import Run
from laso_tf.serving.quantization import DYNAMIC, KINDS, WEIGHTS
from laso_tf.tagger.tagger import Tagger

if TYPE_CHECKING:
    import keras

SAVED_MODEL, ONNX, LITERT = FORMATS = ("saved_model", "onnx", "litert")
_BY_SUFFIX = {".onnx": ONNX, ".tflite": LITERT}


def export(
    source: "Tagger | keras.Model | Run | Path",
    output: Path,
    format: str | None = None,
    *,
    quantization: str | None = None,
) -> str:
    """Writes a model that runs without laso, and gives its path.

    Args:
        source: a tagger or its folder; its `keras_model`, trained or not, or that model's `.keras` file; or a run.
        output: a file or, for a SavedModel, the folder of its versions.
        format: `saved_model`, `onnx` or `litert`. By default, `.onnx` or `.tflite` in `output` chooses those.
        quantization: for `onnx` and `litert`: `weights` (the default) or `none`. For `litert`, also `dynamic`.
    """
    output = paths.expanded(output)
    format = _chosen_format(format, output)
    if quantization not in (None, *KINDS):
        raise UserError(f"quantization={quantization!r} is not one of {', '.join(KINDS)}.")
    if format == SAVED_MODEL:
        if quantization:
            raise UserError("--quantization is for --format=onnx and litert. A SavedModel is in float32.")
        progress.note("Writing a SavedModel, which can take a minute.")
        backend.load_tensorflow()
        from laso_tf.serving.exports import export_run, export_tagger

        return export_run(source, output) if isinstance(source, Run) else export_tagger(source, output)

    if isinstance(source, Run):
        raise UserError(
            f"--format={format} is for taggers, and a run exports only as a SavedModel. "
            "To ship its backbone, make a tagger with `laso teach --run`, and export that."
        )
    if format == ONNX and quantization == DYNAMIC:
        raise UserError(f"--quantization={DYNAMIC} is for --format={LITERT} only. Leave it out.")
    if format == ONNX and not importlib.util.find_spec("tf2onnx"):
        raise UserError("--format=onnx needs tf2onnx. Install laso with its `onnx` extra.")
    backend.load_tensorflow()
    from laso_tf.serving.keras_tagger import KerasTagger

    writer = importlib.import_module(f"laso_tf.serving.{format}_file")
    with storage.locked(output):
        storage.check_output(
            output, writer.is_ours, f"a tagger that was exported as {format}", is_folder=False
        )
        progress.note(f"Converting to {format}, which can take a minute.")
        storage.write_bytes(output, writer.convert(KerasTagger.of(source), quantization or WEIGHTS))
    return output


def _chosen_format(format: str | None, output: str) -> str:
    if format not in (None, *FORMATS):
        raise UserError(f"format={format!r} is not one of {', '.join(FORMATS)}.")
    by_suffix = _BY_SUFFIX.get(os.path.splitext(output)[1].lower())
    if format and by_suffix not in (None, format):
        raise UserError(
            f"{output} is named as a file of --format={by_suffix}, not {format}. Change one of them."
        )
    return format or by_suffix or SAVED_MODEL
