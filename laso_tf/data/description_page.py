"""A dataset's description as one self-contained HTML page."""

import os

import numpy as np

from laso_tf import pages, progress, storage
from laso_tf.data.dataset import PAGE
from laso_tf.data.description import Description
from laso_tf.data.labels import PRESENT
from laso_tf.errors import UserError

_SHEET_IMAGES = 96
_MATRIX_LABELS = 24
_DUPLICATE_GROUPS = 24
_THUMBNAIL_SIDE = 200


def page_path(dataset: str, output: str | None) -> str:
    """Where the page goes. It must be named as a page, so that a slip cannot replace a data file."""
    if output and not output.lower().endswith((".html", ".htm")):
        raise UserError(f"{output} is not a name for a web page. Give --output a name that ends in .html.")
    return output or os.path.join(dataset, PAGE)


def write_page(description: Description, path: str) -> None:
    page = _render(description).encode(errors="replace")
    try:
        storage.write_bytes(path, page)
    except OSError as error:
        raise UserError(f"{path} cannot be written ({error.strerror}). Choose another --output.") from error


def sheet_rows(description: Description, most: int) -> list[int]:
    """An image of each label in turn, the commonest first, so that small labels are seen too."""
    order = np.random.default_rng(0).permutation(len(description.images))
    queues = [order[description.labels[order, label] == PRESENT] for label in description.commonest[:most]]
    turns = (int(queue[turn]) for turn in range(most) for queue in queues if turn < len(queue))
    return list(dict.fromkeys([*turns, *order[:most].tolist()]))[:most]


def _render(description: Description) -> str:
    names, totals = description.dataset.labels, description.totals
    sheet = sheet_rows(description, _SHEET_IMAGES)
    duplicates = description.duplicates[:_DUPLICATE_GROUPS]
    shown = {*sheet, *(group.rows[0] for group in duplicates)}
    top = [label for label in description.commonest[:_MATRIX_LABELS] if totals[label]]
    return pages.template("data", "describe.html").render(
        description=description,
        name=os.path.basename(description.dataset.path),
        bars=(totals[description.commonest] / totals.max(initial=1)).tolist(),
        matrix_names=[names[label] for label in top],
        matrix=description.together[top][:, top].toarray().tolist() if len(top) > 1 else [],
        sheet=sheet,
        duplicates=duplicates,
        thumbnails={
            row: pages.thumbnail_url(description.images[row], _THUMBNAIL_SIDE)
            for row in progress.bar(shown, "Drawing images")
        },
        labels_of={
            row: [names[i] for i in np.flatnonzero(description.labels[row] == PRESENT)] for row in sheet
        },
    )
