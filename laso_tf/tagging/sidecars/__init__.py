"""Tags as keywords in XMP sidecars, and a person's edits of them. A photo itself is never written.

`library` writes. `lessons` reads: edits through `learning`, and a library's own keywords through `own_keywords`. All
see a photo through `photo`, which opens each `sidecar` with its record of `entries`, and `evidence` says what has
become of each keyword on that record.
"""

from laso_tf.tagging.sidecars.library import Change, Library, write

__all__ = ["Change", "Library", "write"]
