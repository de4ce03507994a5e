"""Learn new image labels from a name, a few examples, or yes-or-no answers.

`teach` makes a tagger, `tag` uses it, and `show`, `edit` and `ask` look after it. `search` needs no tagger.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

from laso_tf.errors import UserError

# The training step and the exports are TensorFlow's, whatever backend ~/.keras/keras.json names.
os.environ["KERAS_BACKEND"] = "tensorflow"
# NumPy and SciPy each bring an OpenBLAS, whose idle threads spin for a tenth of a second and starve the other's.
# With 2^18 cycles, fits are two to ten times as fast. It counts only if it is set before they are imported.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")

__all__ = [
    "Backbone",
    "BatchTagger",
    "LasoModel",
    "Match",
    "ReadOptions",
    "Tagger",
    "Tags",
    "UserError",
    "ask",
    "edit",
    "explain",
    "keras_model",
    "load",
    "search",
    "show",
    "tag",
    "teach",
]

_MODULES = {
    "Backbone": "backbones.backbone",
    "BatchTagger": "tagging.batches",
    "LasoModel": "training.model",
    "Match": "searching.index",
    "ReadOptions": "data.options",
    "Tagger": "tagging.tagger",
    "Tags": "tagging.stream",
    "ask": "tagging.asking",
    "edit": "tagging.editing",
    "explain": "searching.queries",
    "keras_model": "serving.keras_tagger",
    "load": "tagging.folder",
    "search": "searching.queries",
    "show": "tagging.summary",
    "tag": "tagging.stream",
    "teach": "tagging.teaching",
}

if TYPE_CHECKING:
    from laso_tf.backbones.backbone import Backbone
    from laso_tf.data.options import ReadOptions
    from laso_tf.searching.index import Match
    from laso_tf.searching.queries import explain, search
    from laso_tf.serving.keras_tagger import keras_model
    from laso_tf.tagging.asking import ask
    from laso_tf.tagging.batches import BatchTagger
    from laso_tf.tagging.editing import edit
    from laso_tf.tagging.folder import load
    from laso_tf.tagging.stream import Tags, tag
    from laso_tf.tagging.summary import show
    from laso_tf.tagging.tagger import Tagger
    from laso_tf.tagging.teaching import teach
    from laso_tf.training.model import LasoModel
else:

    def __getattr__(name: str) -> Any:
        """Imports a name on first use, so that `laso --help` loads nothing."""
        if name not in _MODULES:
            raise AttributeError(f"module 'laso_tf' has no attribute {name!r}")
        return getattr(importlib.import_module(f"laso_tf.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
