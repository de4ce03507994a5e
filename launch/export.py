"""Writes a model that runs without laso: a SavedModel in TensorFlow Serving's layout, or an ONNX or LiteRT file.

laso export --tagger=tagger --output=saved
laso export --tagger=tagger --format=onnx --output=tagger.onnx
laso export --model=tuned.keras --format=litert --output=tuned.tflite
laso export --run=run --output=saved
"""

from absl import flags

from laso_tf import cli

_TAGGER = flags.DEFINE_string("tagger", None, "A tagger's folder.")
_MODEL = flags.DEFINE_string("model", None, "A .keras file in which a tagger's `keras_model` was saved.")
_RUN = flags.DEFINE_string("run", None, "A run's folder.")
_OUTPUT = flags.DEFINE_string(
    "output", None, "The file, or a SavedModel's folder: OUTPUT/1, then OUTPUT/2, and so on.", required=True
)
_FORMAT = flags.DEFINE_enum(
    "format",
    None,
    ["saved_model", "onnx", "litert"],
    "By default saved_model, unless --output ends in .onnx or .tflite.",
)
_QUANTIZATION = flags.DEFINE_enum(
    "quantization",
    None,
    ["weights", "dynamic", "none"],
    "For onnx and litert. weights (the default) makes the file small; dynamic, for litert, also multiplies in "
    "8 bits, which is faster and less exact; none keeps float32.",
)

flags.mark_flags_as_mutual_exclusive([_TAGGER, _MODEL, _RUN], required=True)
flags.register_validator(_MODEL, lambda path: path is None or path.endswith(".keras"), "give a .keras file")


def main() -> None:
    from laso_tf.runs.run import Run
    from laso_tf.serving.formats import export
    from laso_tf.tagger.tagger import Tagger

    source = _MODEL.value or (Tagger.open(_TAGGER.value) if _TAGGER.value else Run.open(_RUN.value or ""))
    print(f"Saved in {export(source, _OUTPUT.value, _FORMAT.value, quantization=_QUANTIZATION.value)}")


if __name__ == "__main__":
    cli.run(main)
