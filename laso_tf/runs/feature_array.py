"""A user's own features, from a file, in place of a backbone's."""

import collections
from collections.abc import Sequence

import numpy as np

from laso_tf import storage
from laso_tf.backbones.extractor import Extractor
from laso_tf.data.refs import ImageRef
from laso_tf.errors import UserError

_CURE = (
    "Write it with numpy.savez(path, names=[one text for each image], vectors=[one row of numbers for each])."
)


class FeatureArray:
    """An `.npz` file with the images' `names`, as the dataset has them, and their (images, d) `vectors`."""

    def __init__(self, path: str) -> None:
        try:
            arrays = storage.read_arrays(path)
        except (UserError, TypeError) as error:  # NumPy opens an .npy file as one array.
            raise UserError(f"{path} is not an .npz file of plain arrays. {_CURE}") from error
        names, vectors = (arrays.get(key, np.empty(0)) for key in ("names", "vectors"))
        if (
            names.dtype.kind != "U"
            or vectors.dtype.kind not in "biuf"
            or vectors.ndim != 2
            or vectors.shape[1] < 2
        ):
            raise UserError(f"{path} is not a file of `names` and `vectors`. {_CURE}")
        if names.shape != vectors.shape[:1]:
            raise UserError(f"{path} has {names.size} names for {len(vectors)} vectors. {_CURE}")
        self._path, self._vectors = path, vectors.astype(np.float32)
        if not (finite := np.isfinite(self._vectors).all(axis=1)).all():
            raise UserError(f"{path}: the vector of {names[~finite][0]} is not finite. Compute it again.")
        self._row_of = {name: row for row, name in enumerate(names.tolist())}
        if len(self._row_of) < len(names):
            repeated = collections.Counter(names.tolist()).most_common(1)[0][0]
            raise UserError(f"{path} names {repeated} more than once. Give each image one name and one row.")

    def vectors(self, images: Sequence[ImageRef]) -> np.ndarray:
        if missing := [image.name for image in images if image.name not in self._row_of]:
            raise UserError(
                f"{self._path} has no vector for {len(missing)} images, such as {missing[0]}. Add them."
            )
        digest_of = {image.name: image.digest for image in images}
        if shared := [image.name for image in images if digest_of[image.name] != image.digest]:
            raise UserError(
                f"Two images of the dataset are named {shared[0]}, and {self._path} needs one. Rename one."
            )
        return self._vectors[[self._row_of[image.name] for image in images]]


Source = Extractor | FeatureArray


def backbone_of(source: Source) -> Extractor:
    """For work that needs more than the dataset's vectors."""
    if isinstance(source, FeatureArray):
        raise UserError("That reads images, and a run on --features has no backbone. Choose other methods.")
    return source
