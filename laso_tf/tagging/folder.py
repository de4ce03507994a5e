"""A tagger on disk: `tagger.json`, and the files of arrays that it names.

Each of those is named after its content, and the manifest is replaced last. So a crash leaves the old tagger
or the new, and a part that did not change is not written again.
"""

import dataclasses
import hashlib
import os
import re
from collections.abc import Mapping
from typing import Any

import filelock
import numpy as np

from laso_tf import storage
from laso_tf.backbones.backbone import Backbone
from laso_tf.errors import UserError
from laso_tf.learning.background import Background, Concepts
from laso_tf.learning.detectors import Detectors
from laso_tf.learning.features import ImageFeatures
from laso_tf.learning.space import Projection, Space
from laso_tf.learning.teaching import Quality, Taught
from laso_tf.tagging.examples import Examples
from laso_tf.tagging.tagger import Tagger

FORMAT_VERSION = 1
MANIFEST = "tagger.json"
_LOCK = "tagger.lock"
_PART = re.compile(r"(model|examples|background|backbone)-[0-9a-f]{16}\.[\w.]+|tagger\.json\.\w+\.partial")

Arrays = dict[str, np.ndarray]


def is_tagger(path: str) -> bool:
    return os.path.isfile(os.path.join(path, MANIFEST))


def check_output(path: str) -> None:
    """Refuses, before the work is done, a place that holds anything but a tagger."""
    if storage.is_remote(path):
        raise UserError(f"{path} is not on this machine. Write the tagger to a local folder, and copy it.")
    if os.path.exists(path) and not is_tagger(path):
        names = os.listdir(path) if os.path.isdir(path) else [path]
        if any(name != _LOCK and not _PART.fullmatch(name) for name in names):
            raise UserError(f"{path} exists and is not a tagger. Give a new or empty folder as --output.")


def lock(path: str) -> filelock.BaseFileLock:
    """Hold it from `load` to `save`, so that two updates at once lose nothing. One process may nest it."""
    return filelock.FileLock(os.path.join(os.path.realpath(path), _LOCK), is_singleton=True)


def save(tagger: Tagger, path: str) -> None:
    check_output(path)
    os.makedirs(path, exist_ok=True)
    with lock(path):
        files = {part: _write_part(path, part, arrays) for part, arrays in _parts(tagger).items()}
        backbone = tagger.backbone
        if not backbone.is_public:
            extension = re.search(r"(\.weights)?\.\w+$|$", backbone.weights)[0] or ".bin"  # type: ignore[index]
            files["backbone"] = f"backbone-{backbone.identity[-16:]}{extension}"
            if not os.path.exists(target := os.path.join(path, files["backbone"])):
                storage.write_bytes(target, storage.read_bytes(backbone.weights))
        taught = zip(tagger.labels, tagger.thresholds.tolist(), tagger.taught.qualities, strict=True)
        manifest = {
            "format_version": FORMAT_VERSION,
            "backbone": {
                "name": backbone.name,
                "image_size": backbone.image_size,
                "identity": backbone.identity,
            },
            "names": tagger.name_use,
            "labels": [{"name": n, "threshold": t, "quality": dataclasses.asdict(q)} for n, t, q in taught],
            "files": files,
        }
        storage.write_json(os.path.join(path, MANIFEST), manifest)
        for name in os.listdir(path):
            if _PART.fullmatch(name) and name not in files.values():
                os.remove(os.path.join(path, name))


def load(path: str | os.PathLike[str]) -> Tagger:
    """Opens the tagger in a folder."""
    path = os.fspath(path)
    manifest = os.path.join(path, MANIFEST)
    if not is_tagger(path):
        raise UserError(f"{path} is not a tagger: it has no {MANIFEST}. Make one with `laso teach`.")
    try:
        return _assemble(storage.read_versioned(manifest, FORMAT_VERSION), os.path.abspath(path))
    except FileNotFoundError as error:
        raise UserError(
            f"{error.filename} is missing from the tagger. Restore it, or teach again."
        ) from error
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise UserError(f"{manifest} is damaged ({error!r}). Restore it, or teach again.") from error


def _parts(tagger: Tagger) -> dict[str, Arrays]:
    examples, space = tagger.examples, tagger.space
    parts = {
        "model": {
            **_flat("vector_space", space.vector),
            **_flat("patch_space", space.patch),
            **_flat("detectors", tagger.taught.detectors),
        },
        "examples": {
            "images": np.array(examples.images, str),
            "digests": np.array(examples.digests, str),
            "values": examples.values,
            "asked": examples.asked,
            **_flat("features", examples.features),
        },
    }
    if background := tagger.background:
        parts["background"] = {"vectors": background.vectors, "patch_codes": background.patch_codes}
        if concepts := background.concepts:
            parts["background"] |= {
                "names": np.array(concepts.names, str),
                "name_vectors": concepts.name_vectors,
                "presence": concepts.presence,
                **_flat("detectors", concepts.detectors),
            }
    return parts


def _assemble(manifest: Mapping[str, Any], path: str) -> Tagger:
    files = {part: os.path.join(path, os.path.basename(name)) for part, name in manifest["files"].items()}
    model, given = storage.read_arrays(files["model"]), storage.read_arrays(files["examples"])
    backbone = Backbone(manifest["backbone"]["name"], image_size=manifest["backbone"]["image_size"])
    if "backbone" in files:
        os.stat(files["backbone"])
        backbone = dataclasses.replace(backbone, weights=files["backbone"])
    if backbone.identity != manifest["backbone"]["identity"]:
        raise UserError(f"{path} was taught with other {backbone.name} weights than these. Teach it again.")
    space = Space(Projection(**_nested("vector_space", model)), Projection(**_nested("patch_space", model)))
    labels = manifest["labels"]
    taught = Taught(
        Detectors(**_nested("detectors", model)),
        np.array([label["threshold"] for label in labels], float),
        [Quality(**label["quality"]) for label in labels],
    )
    names = [str(label["name"]) for label in labels]
    if not len(set(names)) == len(names) == len(taught.detectors.bias):
        raise ValueError("labels were added, removed or given the same name")
    if not ((taught.thresholds >= 0) & (taught.thresholds <= 1)).all():
        raise ValueError("a threshold is not from 0 to 1")
    features = ImageFeatures(**_nested("features", given))
    examples = Examples(
        names, given["images"].tolist(), given["digests"].tolist(), features, given["values"], given["asked"]
    )
    background = (
        _background(space, storage.read_arrays(files["background"])) if "background" in files else None
    )
    return Tagger(backbone, space, taught, examples, background, manifest["names"])


def _background(space: Space, arrays: Arrays) -> Background:
    concepts = None
    if "names" in arrays:
        detectors = Detectors(**_nested("detectors", arrays))
        concepts = Concepts(arrays["names"].tolist(), arrays["name_vectors"], detectors, arrays["presence"])
    return Background(space, arrays["vectors"], arrays["patch_codes"], concepts)


def _write_part(path: str, part: str, arrays: Arrays) -> str:
    digest = hashlib.sha256()
    for key, array in arrays.items():
        if not key.endswith(("patches", "patch_codes")):  # They are large, and their vectors identify them.
            digest.update(array.tobytes())
    name = f"{part}-{digest.hexdigest()[:16]}.npz"
    if not os.path.exists(os.path.join(path, name)):
        storage.write_arrays(os.path.join(path, name), arrays)
    return name


def _flat(prefix: str, arrays: Any) -> Arrays:
    return {f"{prefix}.{field.name}": getattr(arrays, field.name) for field in dataclasses.fields(arrays)}


def _nested(prefix: str, arrays: Arrays) -> Arrays:
    return {
        name.removeprefix(f"{prefix}."): array
        for name, array in arrays.items()
        if name.startswith(f"{prefix}.")
    }
