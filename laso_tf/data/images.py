"""Turns image files into upright 8-bit RGB. Every command decodes here, so all see the same pixels.

Every function is thread-safe, and none changes a setting of Pillow's.
"""

import contextlib
import io
import os
import struct
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
from PIL import ExifTags, Image, ImageFile

from laso_tf.budget import Budget
from laso_tf.data import listing
from laso_tf.data.decoders import common, formats, raw, samples
from laso_tf.data.decoders.picture import BadImage as BadImage
from laso_tf.data.decoders.picture import Picture
from laso_tf.data.refs import ImageRef
from laso_tf.errors import UserError

T = TypeVar("T")

MAX_PIXELS = 250_000_000
MAX_SIDE = 1_000_000
MAX_FILE_BYTES = 1_000_000_000
MAX_DECODED_BYTES = 4_000_000_000
OVERSAMPLING = 2  # Before a resize, a JPEG's decoder may shrink it to this many times the final size.
MAX_PIECES = 16
MAX_DEGREES = 10.0
MIN_AREA = 0.7

_JPEG_MAX_SIDE = 65_500
_LOSSLESS_PIXELS = 1_000_000
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# All threads together hold no more than one would for the largest file, and for the largest 8-bit image.
_FILE_BYTES = Budget(MAX_FILE_BYTES)
_PIXEL_BYTES = Budget(4 * MAX_PIXELS)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_FILE_BYTES.reset)
    os.register_at_fork(after_in_child=_PIXEL_BYTES.reset)


def read(image: ImageRef) -> bytes:
    """`image.read()`, but a file that is missing, too large or no image is a `BadImage`, and is not read through."""
    with reading(image) as content:
        return content


@contextlib.contextmanager
def reading(image: ImageRef, frame_side: int | None = None) -> Iterator[bytes]:
    """`read` for concurrent threads: it waits while the others hold too many bytes of files.

    For a clip it gives an image file of the frame, or of the middle one, which `frame_side` squeezes to a square.
    """
    with contextlib.ExitStack() as stack:
        try:
            if image.is_clip:
                from laso_tf.data.video import reading as video

                content = image.content or video.still(image, frame_side)
            else:
                stack.enter_context(_FILE_BYTES.holding(_checked_length(image)))
                content = image.read()
        except OSError as error:
            raise BadImage(f"cannot be read ({error.strerror})") from error
        yield content


def from_memory(image: Any) -> bytes:
    """The content of an image file for bytes, an open file, a PIL image or an array of pixels.

    A PIL image that was opened and not yet touched gives its file's bytes, and so counts as that very file.
    Pixels become a PPM, which is a copy of them behind a short header.
    """
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    try:
        if isinstance(image, io.BufferedIOBase):
            return image.read()
        if isinstance(image, ImageFile.ImageFile) and image.tile and image.fp and not image.tell():
            image.fp.seek(0)
            content = image.fp.read()
            if formats.identify(content):
                return content
        if isinstance(image, np.ndarray):
            image = _from_array(image)
        if isinstance(image, Image.Image):
            upright = _from_pillow(image)
            return b"P6 %d %d 255\n" % upright.size + upright.tobytes()
    except (OSError, ValueError, AssertionError) as error:  # Pillow asserts that the file is still open.
        raise UserError(f"{image!r} is closed or damaged. Open it again, or give its path.") from error
    raise UserError(f"A {type(image).__name__} is not an image. Give a path, bytes, a PIL image or an array.")


def decode(content: bytes, at_least: int | None = None) -> Image.Image:
    """The first frame, upright, as 8-bit RGB with any transparency flattened on white.

    With `at_least`, a JPEG may come out smaller, which is faster, but with no side shrunk below that.
    """
    return _decode(content, at_least, lambda image: image)


def load(content: bytes, size: int) -> np.ndarray:
    """The whole image, squeezed to (size, size, 3) uint8. Decoding releases the GIL."""
    return _decode(content, OVERSAMPLING * size, lambda image: _squeezed(image, size))


def load_views(content: bytes, size: int, with_pieces: bool) -> np.ndarray:
    """(views, size, size, 3): what `load` gives, and then perhaps the pieces of a long image, in order."""

    def views(image: Image.Image) -> np.ndarray:
        width, height = image.size
        starts, length = piece_spans(max(width, height), min(width, height), size)
        pixels = [_squeezed(image, size)]
        for start in starts.tolist() if with_pieces else ():
            piece = Image.new("RGB", (length, height) if width > height else (width, length))
            piece.paste(
                image, (-start, 0) if width > height else (0, -start)
            )  # `crop` has a limit of pixels.
            pixels.append(_squeezed(piece, size))
        return np.stack(pixels)

    return _decode(content, OVERSAMPLING * size, views)


def piece_spans(long: Any, short: Any, size: int, xp: Any = np) -> tuple[Any, Any]:
    """Where each piece starts along an image's long side, and their length. Below 5:2 there are none.

    Pieces are about 3:2 and overlap by a fifth. None is shorter than the backbone's `size`, since that would add
    no detail. `xp` is NumPy or TensorFlow's copy of it, and whole numbers make the two agree.
    """
    count = xp.minimum(xp.minimum((5 * long + 3 * short) // (6 * short), long // size), MAX_PIECES)
    count = xp.where((2 * long >= 5 * short) & (count > 1), count, 0)
    length = 5 * long // (4 * count + 1)
    return xp.arange(MAX_PIECES)[:count] * (long - length) // xp.maximum(count - 1, 1), length


def decoded_pixels(content: bytes, size: int) -> int:
    """How many pixels `load` would hold, by the header."""
    return _open(content, OVERSAMPLING * size).decoded_pixels


def upright_size(content: bytes) -> tuple[int, int]:
    """The width and height of what `decode` gives, by the header."""
    picture = _open(content, None)
    width, height = picture.size
    return (height, width) if picture.orientation >= 5 else (width, height)


def load_augmented(content: bytes, size: int, rng: np.random.Generator) -> np.ndarray:
    """A random turn, crop and flip, in the amounts of the LaSO authors' code, as (size, size, 3) uint8."""
    side = round(size / np.sqrt(MIN_AREA))  # Large enough that the smallest crop is not enlarged.
    crop = side * np.sqrt(rng.uniform(MIN_AREA, 1))
    angle = np.radians(rng.uniform(-MAX_DEGREES, MAX_DEGREES))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    to_source = turn @ np.diag([rng.choice([-1, 1]), 1]) * crop / size
    centre = side / 2 + rng.uniform(-1, 1, 2) * (side - crop) / 2
    affine = np.column_stack([to_source, centre - to_source @ [size / 2, size / 2]])
    view = Image.fromarray(load(content, side)).transform(
        (size, size),
        Image.Transform.AFFINE,
        affine.ravel().tolist(),
        Image.Resampling.BILINEAR,
        fillcolor="gray",
    )
    return np.asarray(view)


def thumbnail(content: bytes, size: int) -> bytes:
    """A JPEG of the same shape with no side longer than `size`."""

    def shrunk(image: Image.Image) -> bytes:
        image.thumbnail((size, size))
        return _encode(image, "JPEG", quality=80)

    return _decode(content, size, shrunk)


def normalise(content: bytes, max_side: int | None = None) -> tuple[bytes, int, int]:
    """Checks an image to its last byte, and gives the bytes to store with their height and width.

    An upright 8-bit RGB JPEG or PNG is kept as it is. Anything else is encoded again: losslessly if it is
    small, since there a JPEG's artefacts would survive the resize to a backbone's input.
    """
    picture = _open(content, None)
    width, height = picture.size
    fits = max_side is None or max(width, height) <= max_side
    if fits and picture.is_plain and picture.orientation == 1:  # TensorFlow decodes it as `decode` does.
        _decode(
            content, 1, lambda _: None
        )  # Still reads every JPEG coefficient, but makes few pixels of them.
        return content, height, width

    def encoded(image: Image.Image) -> tuple[bytes, int, int]:
        if max_side:
            image.thumbnail((max_side, max_side), Image.Resampling.BICUBIC)
        if (fits and image.width * image.height <= _LOSSLESS_PIXELS) or max(image.size) > _JPEG_MAX_SIDE:
            return _encode(image, "PNG", compress_level=1), image.height, image.width
        return _encode(image, "JPEG", quality=95, subsampling=0), image.height, image.width

    return _decode(content, None if fits else max_side, encoded)


def _squeezed(image: Image.Image, size: int) -> np.ndarray:
    return np.asarray(image.resize((size, size), Image.Resampling.BICUBIC))


class _OutOfMemory(BadImage):
    pass


def _decode(content: bytes, at_least: int | None, use: Callable[[Image.Image], T]) -> T:
    """Decodes an image and calls `use` on it, both within the memory budget."""

    def attempt(reserved: int) -> T:
        picture = _open(content, at_least)
        with (
            _PIXEL_BYTES.holding(max(picture.decoded_bytes, reserved)),
            _named_failures("damaged or truncated"),
        ):
            try:
                return use(_upright_rgb(picture.load(), picture.orientation))
            finally:
                del picture  # Its pixels must be freed before the next thread is let in.

    with contextlib.suppress(_OutOfMemory):
        return attempt(0)
    return attempt(_PIXEL_BYTES.total)  # Alone, since other threads' images may have taken the memory.


def _open(content: bytes, at_least: int | None) -> Picture:
    """Reads the header, and checks the limits."""
    _check_file_size(len(content))
    format = formats.identify(content)
    with _named_failures(f"damaged, truncated or a kind of {format or 'RAW'} that is not read"):
        picture = _read_header(content, format, at_least)
    width, height = picture.size
    if min(width, height) < 1:
        raise BadImage("damaged or truncated (it has no pixels)")
    if width * height > MAX_PIXELS:
        raise BadImage(f"more than the limit of {MAX_PIXELS // 10**6} megapixels; shrink it")
    if max(width, height) > MAX_SIDE:
        raise BadImage(f"a side is longer than the limit of {MAX_SIDE:,} pixels; shrink it")
    if picture.decoded_bytes > MAX_DECODED_BYTES:
        raise BadImage(f"more than the limit of {MAX_DECODED_BYTES // 10**6:,} MB once decoded; shrink it")
    return picture


def _read_header(content: bytes, format: str | None, at_least: int | None) -> Picture:
    """Hands the file to its format's decoder. Those with a library of their own are imported only when needed."""
    # Some cameras' files have no signature, and LibRaw knows them by their length.
    may_be_raw = format in ("RAW", None) or (format == "TIFF" and raw.is_raw_tiff(content))
    if content and may_be_raw and (picture := raw.open_raw(content, at_least)):
        return picture
    match format:
        case None:
            raise formats.refusal(content)
        case "RAW":
            raise BadImage("damaged, truncated or the RAW file of a camera that LibRaw does not know")
        case "JPEG":
            return common.open_jpeg(content, at_least)
        case "PNG":
            return common.open_png(content)
        case "TIFF":
            from laso_tf.data.decoders import tiff

            return tiff.open_picture(content)
        case "JPEG 2000":
            from laso_tf.data.decoders import jpeg_2000

            return jpeg_2000.open_picture(content)
        case "JPEG XL":
            from laso_tf.data.decoders import jpeg_xl

            return jpeg_xl.open_picture(content)
    return common.open_other(content, format)


@contextlib.contextmanager
def _named_failures(cause: str) -> Iterator[None]:
    """Turns whatever a decoder raises into `BadImage`. Each has its own idea of what to raise for a broken file."""
    try:
        yield
    except (BadImage, ImportError):
        raise
    except Image.DecompressionBombError as error:
        raise BadImage("more pixels than Pillow's limit for WebP and GIF; shrink it") from error
    except Exception as error:
        if isinstance(error, MemoryError) or "memory" in str(error).lower():
            raise _OutOfMemory("too large for the free memory; shrink it") from error
        raise BadImage(f"{cause} ({str(error).strip()})") from error


def _checked_length(image: ImageRef) -> int:
    """The bytes that reading it would take, if its first bytes and its size allow it to be an image."""
    if image.content is not None:
        return 0
    length = image.length
    if length is None:
        length = os.path.getsize(image.path)
        with open(image.path, "rb", buffering=0) as file:
            head = file.read(formats.HEAD_BYTES)
        if not formats.identify(head) and not (head and listing.is_raw(image.path)):
            raise formats.refusal(head)
    _check_file_size(length)
    return length


def _check_file_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise BadImage(f"larger than the limit of {MAX_FILE_BYTES // 10**6} MB for an image")


def _from_array(pixels: np.ndarray) -> Image.Image:
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    is_shaped = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (3, 4))
    if not (is_shaped and pixels.size and pixels.dtype.kind in "buif"):
        raise UserError(
            f"An array of {pixels.dtype} with the shape {pixels.shape} is not an image. Give numbers as (height, "
            "width), or (height, width, channels) with 1, 3 or 4 channels, or a batch of the latter."
        )
    if pixels.dtype != np.uint8:
        if pixels.dtype.kind == "f" and not pixels.min() > -0.01:
            raise UserError("An array has negative or NaN pixels. Give them from 0 to 1, or from 0 to 255.")
        pixels = samples.to_8_bits(pixels, 0, samples.usual_white(pixels))
    return Image.fromarray(pixels)


def _from_pillow(image: Image.Image) -> Image.Image:
    image.load()  # First, because Pillow turns a TIFF as it loads it, and then drops the tag.
    orientation = 1
    with contextlib.suppress(SyntaxError, struct.error):  # Broken metadata does not spoil the picture.
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    return _upright_rgb(common.with_8_bits(image), orientation)


def _upright_rgb(image: Image.Image, orientation: int) -> Image.Image:
    if image.has_transparency_data:
        layer = image if image.mode == "RGBA" else image.convert("RGBA")
        image = Image.new("RGB", layer.size, "white")
        image.paste(layer, mask=layer)
    elif image.mode != "RGB":
        image = image.convert("RGB")
    return image.transpose(_UPRIGHT[orientation]) if orientation in _UPRIGHT else image


def _encode(image: Image.Image, format: str, **options: int) -> bytes:
    image.info = {}  # Or the source's colour profile and comments would be carried over.
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()
