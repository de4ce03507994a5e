"""Fine-tuning: which of a backbone's layers are trained, and starting from another run's weights."""

import re
from collections.abc import Iterator

import keras

from laso_tf.errors import UserError
from laso_tf.runs.run import Run
from laso_tf.training.model import LasoModel

_BLOCK = re.compile(r"(\d+)\.")  # As `networks.transformer` names a block's layers.


def stages(backbone: keras.Model) -> list[list[keras.layers.Layer]]:
    """The layers that have weights, by stage, from the input on.

    A stage is the layers whose feature maps have one size, or one block of a transformer. Any other layer
    belongs to the stage before it.
    """
    layers = [layer for layer in _layers(backbone) if layer.weights]
    sides = [_side(layer) for layer in layers]
    last_side = next((side for side in reversed(sides) if side), 0)
    by_place: dict[float, list[keras.layers.Layer]] = {}
    place = -float("inf")
    for layer, side in zip(layers, sides, strict=True):
        if block := _BLOCK.match(layer.name):
            place = int(block[1])
        elif side and side >= last_side:  # Smaller maps, as in squeeze-and-excitation, are a side branch.
            place = -side
        by_place.setdefault(place, []).append(layer)
    return [by_place[place] for place in sorted(by_place)]


def freeze_early_stages(backbone: keras.Model, trainable_stages: int) -> None:
    """Leaves only the last stages trainable, or all for 0. A frozen batch norm also keeps its statistics."""
    for stage in stages(backbone)[:-trainable_stages] if trainable_stages else ():
        for layer in stage:
            layer.trainable = False


def _layers(model: keras.Model) -> Iterator[keras.layers.Layer]:
    for layer in model.layers:
        yield from _layers(layer) if isinstance(layer, keras.Model) else [layer]


def _side(layer: keras.layers.Layer) -> int:
    """The height of the layer's feature maps, or 0 if it gives none."""
    shape = list(getattr(layer.output, "shape", ()))
    return (shape[1] or 0) if len(shape) == 4 else 0


def source_of(run: Run) -> Run:
    """The finished run that `run` starts from. It must not have been trained on what `run` keeps unseen."""
    source = Run.open(run.config.start_from)
    ours, theirs = run.config.initial_backbone(), source.backbone
    if (ours.name, ours.image_size) != (theirs.name, theirs.image_size):
        raise UserError(
            f"{source.path} has another backbone. Pass --backbone={theirs.name} --image_size={theirs.image_size}."
        )
    for flag in ("operator", "width", "subtraction_width", "depth"):
        if (value := getattr(source.config, flag)) != getattr(run.config, flag):
            raise UserError(f"{source.path} has other operators. Pass --{flag}={value}.")
    if (run.seen, run.unseen) != (source.seen, source.unseen):
        raise UserError(f"{source.path} has other seen or unseen labels. Give its --data and --unseen.")
    return source


def copy_weights(source: Run, model: LasoModel) -> None:
    """Gives the model the run's backbone, standardisation, classifier and operators."""
    assert model.backbone is not None
    model.operators.set_weights(source.heads.operators.get_weights())
    model.standardize.set_weights(source.heads.standardize.get_weights())
    model.classifier.set_weights(source.heads.dense.get_weights())
    model.backbone.set_weights(source.backbone.build().get_weights())
