"""Learn new image labels from a name, a few examples, or yes-or-no answers.

A `Tagger` learns and predicts labels. `teach`, `tag`, `show`, `edit`, `ask` and `watch` do the same for a tagger's
folder, as the commands do. `suggest`, `search` and `embed` need no tagger.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

from laso_tf.errors import UserError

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
    "embed",
    "explain",
    "export",
    "keras_model",
    "load",
    "mirrored_strategy",
    "save_run",
    "search",
    "set_cpus",
    "show",
    "suggest",
    "tag",
    "teach",
    "watch",
]

_MODULES = {
    "Backbone": "backbones.backbone",
    "BatchTagger": "tagging.batch_tagger",
    "LasoModel": "training.model",
    "Match": "searching.index",
    "ReadOptions": "data.options",
    "Tagger": "tagger.tagger",
    "Tags": "tagger.prediction",
    "ask": "api",
    "edit": "api",
    "embed": "api",
    "explain": "searching.queries",
    "export": "serving.formats",
    "keras_model": "serving.keras_tagger",
    "load": "api",
    "mirrored_strategy": "cluster",
    "save_run": "training.saving",
    "search": "searching.queries",
    "set_cpus": "cpus",
    "show": "api",
    "suggest": "suggesting.suggestions",
    "tag": "api",
    "teach": "api",
    "watch": "tagging.watching",
}
_NEED_KERAS = ("LasoModel", "keras_model", "mirrored_strategy", "save_run")

if TYPE_CHECKING:
    from laso_tf.api import ask, edit, embed, load, show, tag, teach
    from laso_tf.backbones.backbone import Backbone
    from laso_tf.cluster import mirrored_strategy
    from laso_tf.cpus import set_cpus
    from laso_tf.data.options import ReadOptions
    from laso_tf.searching.index import Match
    from laso_tf.searching.queries import explain, search
    from laso_tf.serving.formats import export
    from laso_tf.serving.keras_tagger import keras_model
    from laso_tf.suggesting.suggestions import suggest
    from laso_tf.tagger.prediction import Tags
    from laso_tf.tagger.tagger import Tagger
    from laso_tf.tagging.batch_tagger import BatchTagger
    from laso_tf.tagging.watching import watch
    from laso_tf.training.model import LasoModel
    from laso_tf.training.saving import save_run
else:

    def __getattr__(name: str) -> Any:
        """Imports a name on first use, so that `laso --help` loads nothing."""
        if name not in _MODULES:
            raise AttributeError(f"module 'laso_tf' has no attribute {name!r}")
        if name in _NEED_KERAS:
            importlib.import_module("laso_tf.backend").load_tensorflow()
        return getattr(importlib.import_module(f"laso_tf.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
