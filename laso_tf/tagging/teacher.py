"""`laso teach`: from a user's files to a new or an updated tagger."""

import contextlib
import os
from collections.abc import Mapping, Sequence

import numpy as np

from laso_tf import progress
from laso_tf.backbones.backbone import Backbone, agreed
from laso_tf.backbones.extractor import Extractor
from laso_tf.backbones.store import FeatureStore
from laso_tf.data import listing, sources
from laso_tf.data.labels import ABSENT, PRESENT, UNKNOWN
from laso_tf.data.options import ReadOptions
from laso_tf.data.refs import ImageRef
from laso_tf.errors import UserError
from laso_tf.runs.run import Run
from laso_tf.tagging import folder, inputs
from laso_tf.tagging import unlabelled as unlabelled_images
from laso_tf.tagging.examples import Examples
from laso_tf.tagging.inputs import Images, Path
from laso_tf.tagging.tagger import NAME_USES, Tagger


def teach(
    examples: Path | Mapping[str, Images],
    *,
    unlabelled: Images | None = None,
    output: Path | None = None,
    run: Path | None = None,
    subtract: Images | None = None,
    backbone: Backbone | None = None,
    names: str | None = None,
    known_classifiers: bool = True,
    reading: ReadOptions | None = None,
    store: FeatureStore | None = None,
) -> Tagger:
    """Learns labels from examples.

    Args:
        examples: anything that `laso convert` reads, or each label's images.
        unlabelled: images like those to be tagged. By default the tagger's own, or the run's.
        output: a folder to save the tagger in. A tagger that is there is taught more, and forgets nothing.
        run: a trained run, whose backbone is used and whose classifiers join ImageNet's.
        subtract: images with none of the labels, which show what the examples share by accident.
        backbone: by default the tagger's, the run's, or DINOv2-S.
        names: `check` (the default), `trust` or `ignore`: how far a label's name counts.
        known_classifiers: False leaves out ImageNet's and the run's classifiers, and so the names too.
        reading: how to read `examples`, with the folder of its images.
    """
    if names not in (None, *NAME_USES):
        raise UserError(f"names={names!r} is not one of {', '.join(NAME_USES)}.")
    path = None if output is None else os.fspath(output)
    if path is not None:
        folder.check_output(path)
    with folder.lock(path) if path and folder.is_tagger(path) else contextlib.nullcontext():
        old = folder.load(path) if path and folder.is_tagger(path) else None
        opened = None if run is None else Run.open(os.fspath(run))
        named = {
            f"the tagger in {path}": old.backbone if old else None,
            "--run": opened.backbone if opened else None,
            "--backbone": backbone,
        }
        extractor = Extractor(agreed(named), store)
        ordinary = None if unlabelled is None else inputs.list_images(unlabelled)
        others = None if subtract is None else inputs.list_images(subtract)
        new = _read(examples, reading or ReadOptions(), extractor, old.labels if old else [])
        background = old.background if old else None
        if ordinary is None and opened and not background:
            ordinary = _training_images(opened)
        elif ordinary is None and opened:
            progress.note("The tagger keeps its known classifiers. To add the run's, give --unlabelled too.")
        if ordinary:
            background = (
                unlabelled_images.prepare(extractor, ordinary, opened, known_classifiers) or background
            )
        if others:
            new = _with_negatives(new, others, extractor)
        name_use = names or (old.name_use if old else NAME_USES[0])
        if old and background is old.background and name_use == old.name_use:
            tagger = old.with_examples(new)
        else:
            tagger = Tagger.fit(
                extractor.backbone, old.examples.merged(new) if old else new, background, name_use
            )
        if path is not None:
            if not old and folder.is_tagger(path):
                raise UserError(
                    f"Another command made a tagger in {path} meanwhile. Repeat this one to add to it."
                )
            folder.save(tagger, path)
    return tagger


def _read(
    examples: Path | Mapping[str, Images], options: ReadOptions, extractor: Extractor, taught: Sequence[str]
) -> Examples:
    """The examples, without any label that is neither taught already nor shown by one of them."""
    if isinstance(examples, Mapping):
        groups = {label: inputs.list_images(images) for label, images in examples.items()}
        labels, images = list(groups), [image for group in groups.values() for image in group]
        values = np.repeat(
            np.eye(len(groups), dtype=np.int8), [len(group) for group in groups.values()], axis=0
        )
        if options.absent == "unknown":
            values[values == ABSENT] = UNKNOWN
    else:
        read, split = sources.read_examples(os.fspath(examples), options)
        labels, images, values = list(read), list(split.images), split.labels
    kept = (values == PRESENT).any(axis=0) | (np.isin(labels, taught) & (values == ABSENT).any(axis=0))
    if not kept.any():
        raise UserError(
            f"{'The mapping' if isinstance(examples, Mapping) else examples} gives no image a label. Give a table "
            "such as `image,labels` with a row for each example, or a folder with one folder for each label."
        )
    if unshown := [label for label, keep in zip(labels, kept, strict=True) if not keep]:
        progress.note(f"Left out, because no example has them: {listing.some(unshown)}.")
    return Examples.extract(extractor, [labels[i] for i in np.flatnonzero(kept)], images, values[:, kept])


def _training_images(run: Run) -> list[ImageRef]:
    try:
        images = list(run.partition().training.images)
    except UserError:
        progress.note(
            f"The dataset of {run.path} has moved, so only its backbone is used. Give --unlabelled."
        )
        return []
    progress.note("With no --unlabelled, the run's training images take their place.")
    return images


def _with_negatives(examples: Examples, images: Sequence[ImageRef], extractor: Extractor) -> Examples:
    """A prototype is the positives' mean less the negatives', so this subtracts what the images have in common."""
    others = Examples.extract(
        extractor, examples.labels, images, np.full((len(images), len(examples.labels)), ABSENT)
    )
    if shared := set(examples.digests) & set(others.digests):
        name = others.images[others.digests.index(min(shared))]
        raise UserError(f"{name} is both an example and an image to subtract. Take it out of one of them.")
    return examples.merged(others)
