"""Lists the files under a folder, and tells their kinds by name."""

import os
import pathlib
import re
from collections.abc import Iterator, Sequence

from laso_tf import progress, storage
from laso_tf.errors import UserError

MAX_FILES = 10_000_000
MAX_DEPTH = 100


def _suffixes(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


RAW_SUFFIXES = _suffixes(
    "dng cr2 cr3 crw nef nrw arw srf sr2 raf orf rw2 rwl pef srw 3fr fff iiq erf mrw mos kdc dcr x3f"
)
IMAGE_SUFFIXES = RAW_SUFFIXES | _suffixes(
    "jpg jpeg jpe jfif mpo png apng webp gif bmp tif tiff heic heif hif avif jp2 j2k j2c jpf jpx jxl ppm pgm pbm pnm"
)
VIDEO_SUFFIXES = _suffixes("mp4 m4v mov qt 3gp 3g2 avi mkv webm mpg mpeg vob mts m2ts ts wmv asf flv mxf")
# Annotations, notes and sidecars, which nobody takes for a picture.
_TEXT_SUFFIXES = _suffixes(
    "json jsonl ndjson csv tsv txt xml yaml yml names data cfg ini toml md rst html htm log xls xlsx ods "
    "xmp aae pp3 dop thm db cache py ipynb sh tfrecord partial"
)
_TEXT_NAMES = {"license", "licence", "readme", "copying", "notice"}
# What systems, archivers and network drives put among people's files: thumbnails, bins and snapshots.
_JUNK = re.compile(
    r"\..*|~\$.*|thumbs\.db|desktop\.ini|icon\r|__macosx|__pycache__|lost\+found|system volume information|"
    r"\$recycle\.bin|(?-i:RECYCLER)|network trash folder|temporary items|[#@~](recycle|snapshots?)|"
    r"@(eadir|tmp|sharebin|sharesnap|recently-snapshot|transcode|__thumb|synologydrive|gmt-[\d.-]+)|.*\.lrdata",
    re.IGNORECASE | re.DOTALL,
)
# Packages that Apple's Photos, iPhoto and Aperture manage. They hold thumbnails, and nothing else may write in them.
_LIBRARY_SUFFIXES = _suffixes("photoslibrary photolibrary migratedphotolibrary aplibrary migratedaplibrary")
_LIBRARY_CURE = "it is an Apple photo library. Export its photos to a folder, and give that."


def suffix(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def has_image_suffix(name: str) -> bool:
    return suffix(name) in IMAGE_SUFFIXES


def has_video_suffix(name: str) -> bool:
    return suffix(name) in VIDEO_SUFFIXES


def is_raw(name: str) -> bool:
    return suffix(name) in RAW_SUFFIXES


def is_text(path: str) -> bool:
    return suffix(path) in _TEXT_SUFFIXES or os.path.basename(path).lower() in _TEXT_NAMES


def some(names: Sequence[str], most: int = 5) -> str:
    """The first few names, for a message."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def counted(count: int, noun: str) -> str:
    """`1 image`, or `2,000 images`."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def list_files(folder: str) -> list[str]:
    """Every file at any depth, as sorted relative paths with `/`, without hidden and system files."""
    if storage.is_remote(folder):
        raise UserError(f"{folder}: only datasets are read from buckets. Copy the files to a local folder.")
    if not os.path.isdir(folder):
        cause = "is not a folder" if os.path.exists(folder) else "does not exist"
        raise UserError(f"{folder} {cause}. Give the folder that holds the images.")
    if suffix(os.path.abspath(folder)) in _LIBRARY_SUFFIXES:
        raise UserError(f"{folder} is not read: {_LIBRARY_CURE}")
    files = []
    for name in progress.bar(_walk(folder, "", (os.path.realpath(folder),)), "Listing", unit="file"):
        files.append(name)
        if len(files) > MAX_FILES:
            raise UserError(f"{folder} holds more than the limit of {MAX_FILES:,} files. Give a part of it.")
    return sorted(files)


def enclosing_library(folder: str) -> str | None:
    """The Apple photo library that a folder is or lies in, even through a link."""
    path = pathlib.Path(folder).resolve()
    return next((str(each) for each in (path, *path.parents) if suffix(each.name) in _LIBRARY_SUFFIXES), None)


def is_inside(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies under it. Both are absolute and normalised."""
    return path == folder or path.startswith(os.path.join(folder, ""))


def _walk(folder: str, prefix: str, ancestors: tuple[str, ...]) -> Iterator[str]:
    if len(ancestors) > MAX_DEPTH:
        raise UserError(f"{folder} is more than the limit of {MAX_DEPTH} folders deep. Move its files up.")
    with os.scandir(folder) as scan:
        entries = [entry for entry in scan if not _JUNK.fullmatch(entry.name)]
    for entry in entries:
        if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
            real = os.path.realpath(entry)
            if any(is_inside(ancestor, real) for ancestor in ancestors):  # A link that leads back up.
                continue
            if suffix(entry.name) in _LIBRARY_SUFFIXES:
                progress.note(f"Left out {entry.path}: {_LIBRARY_CURE}")
            elif _can_list(real):
                yield from _walk(entry.path, f"{prefix}{entry.name}/", (*ancestors, real))
            else:
                progress.note(f"Left out {entry.path}: no permission to read it.")
        elif entry.is_symlink() or entry.is_file():  # A broken link is listed, and so gets reported.
            yield prefix + entry.name


def _can_list(folder: str) -> bool:
    """`os.access` does not know of Windows' access control lists, or of the folders that macOS guards."""
    try:
        os.scandir(folder).close()
    except PermissionError:
        return False
    return os.access(folder, os.X_OK)
