"""Serves an exported tagger or run over HTTP, with TensorFlow Serving's REST API and plain uploads.

laso serve --model=saved
curl -F image=@a.jpg http://127.0.0.1:8501/v1/models/saved:predict
"""

import re
import urllib.parse

from absl import flags

from laso_tf import backend, cli, progress

_MODEL = flags.DEFINE_string(
    "model",
    None,
    "The folder that `laso export` wrote, or the .keras file of a tagger's `keras_model`.",
    required=True,
)
_HOST = flags.DEFINE_string(
    "host", "127.0.0.1", "The address to listen on. The server has no authentication."
)
_PORT = flags.DEFINE_integer("port", 8501, "The port; 0 takes a free one.", 0, 65535)
_MAX_BODY_MB = flags.DEFINE_float("max_body_mb", 64, "The largest request.", 0.001)
_MAX_QUEUE = flags.DEFINE_integer("max_queue", 1024, "Images that may wait at once.", 1)
_MAX_MEGAPIXELS = flags.DEFINE_float(
    "max_megapixels",
    50,
    "The largest image to decode. Most JPEGs are shrunk as they are read, and count so.",
    0.001,
)
_VERSION_LABELS = flags.DEFINE_list(
    "version_labels", [], "Names for versions, as stable=1,canary=2. These stay loaded beside the latest."
)
flags.register_validator(
    _VERSION_LABELS,
    lambda pairs: all(re.fullmatch(r"\w+=[0-9]+", pair) for pair in pairs),
    "write each as LABEL=VERSION, such as stable=1",
)
_open_store = cli.declare_store_flags()


def main() -> None:
    from laso_tf.serving import server

    listener = server.listen(_HOST.value, _PORT.value)
    progress.note(f"Loading {_MODEL.value}.")
    backend.load_tensorflow()
    from laso_tf.serving.app import create_app
    from laso_tf.serving.limits import Limits
    from laso_tf.serving.servable import Versions, saved_models

    queue = _MAX_QUEUE.value
    limits = Limits(
        int(_MAX_BODY_MB.value * 1e6), min(Limits.instances, queue), queue, int(_MAX_MEGAPIXELS.value * 1e6)
    )
    labels = {label: int(number) for label, number in (pair.split("=") for pair in _VERSION_LABELS.value)}
    host = f"[{_HOST.value}]" if ":" in _HOST.value else _HOST.value
    with (
        saved_models(_MODEL.value) as folder,
        Versions(folder, _open_store(), limits, labels).watched() as model,
    ):
        url = f"http://{host}:{listener.getsockname()[1]}/v1/models/{urllib.parse.quote(model.name)}:predict"
        server.serve(
            create_app(model, limits), listener, limits.body, lambda: print(f"Serving {url}", flush=True)
        )


if __name__ == "__main__":
    cli.run(main)
