"""The answers as a table that `laso convert` reads: an image to a row, and 1, 0 or ? for each label."""

import csv
import io

from laso_tf.data.readers.cells import escape_cell
from laso_tf.labelling.journal import NO, YES
from laso_tf.labelling.session import Session

FILE = "answers.csv"
_CELLS = {YES: "1", NO: "0"}


def of(session: Session) -> bytes:
    """It has the images that are in the folder now, and the labels that one of them has an answer for."""
    names, text = session.collection.names, io.StringIO()
    with session.lock:
        columns = {
            label: cells
            for label, topic in session.topics.items()
            if (cells := {r: _CELLS[a] for r, a in topic.answers.items() if a in _CELLS and r < len(names)})
        }
    writer = csv.writer(text)
    writer.writerow(["image", *map(escape_cell, columns)])
    for row in sorted(set().union(*columns.values())):
        writer.writerow([escape_cell(names[row]), *(cells.get(row, "?") for cells in columns.values())])
    return text.getvalue().encode("utf-8-sig")  # Excel needs the mark.
