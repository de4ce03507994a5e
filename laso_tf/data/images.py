"""Turns image files into upright 8-bit RGB. Every command decodes here, so all see the same pixels."""

import contextlib
import io
import os
import struct
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from laso_tf.data.refs import ImageRef
from laso_tf.errors import UserError

MAX_PIXELS = 250_000_000
MAX_SIDE = 1_000_000
MAX_FILE_BYTES = 1_000_000_000
OVERSAMPLING = 2  # Before a resize, a JPEG's decoder may shrink it to this many times the final size.

# Named, because Pillow would otherwise hand PostScript to Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "JPEG2000", "PPM")
_JPEG_FORMATS = ("JPEG", "MPO")  # MPO is a JPEG with a phone's depth map or preview appended.
_JPEG_START = b"\xff\xd8"
_JPEG_END = b"\xff\xd9"
_PNG_END = b"IEND\xaeB`\x82"
_JPEG_MAX_SIDE = 65_500
_LOSSLESS_PIXELS = 1_000_000
_RAW_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # EXIF's number for each of LibRaw's.
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # `_open` refuses those.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")  # Remarks on odd metadata.

MAX_DEGREES = 10.0
MIN_AREA = 0.7


class BadImage(UserError):
    """Bytes that are no usable image. The message gives the cause; the caller knows the file."""


def read(image: ImageRef) -> bytes:
    """`image.read()`, but a file that is missing, or too large to be an image, is a `BadImage`."""
    try:
        if image.content is None:
            _check_file_size(image.length or os.path.getsize(image.path))
        return image.read()
    except OSError as error:
        raise BadImage(f"cannot be read ({error.strerror})") from error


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
        is_file = isinstance(image, ImageFile.ImageFile) and image.format in (*_FORMATS, *_JPEG_FORMATS)
        if is_file and image.tile and image.fp and not image.tell():
            image.fp.seek(0)
            return image.fp.read()
        if isinstance(image, np.ndarray):
            image = _from_array(image)
        if isinstance(image, Image.Image):
            upright = _upright_rgb(image)
            return b"P6 %d %d 255\n" % upright.size + upright.tobytes()
    except (OSError, ValueError, AssertionError) as error:  # Pillow asserts that the file is still open.
        raise UserError(f"{image!r} is closed or damaged. Open it again, or give its path.") from error
    raise UserError(f"A {type(image).__name__} is not an image. Give a path, bytes, a PIL image or an array.")


def decode(content: bytes, at_least: int | None = None) -> Image.Image:
    """The first frame, upright, as 8-bit RGB with any transparency flattened on white.

    With `at_least`, a JPEG may come out smaller, which is faster, but with no side shrunk below that.
    """
    with _open(content) as image:
        if at_least:
            image.draft(None, (at_least, at_least))
        return _upright_rgb(image)


def load(content: bytes, size: int) -> np.ndarray:
    """The whole image, squeezed to (size, size, 3) uint8. Thread-safe; decoding releases the GIL."""
    return np.asarray(decode(content, OVERSAMPLING * size).resize((size, size), Image.Resampling.BICUBIC))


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
    image = decode(content, size)
    image.thumbnail((size, size))
    return _encode(image, "JPEG", quality=80)


def normalise(content: bytes, max_side: int | None = None) -> tuple[bytes, int, int]:
    """Checks an image to its last byte, and gives the bytes to store with their height and width.

    An upright 8-bit RGB JPEG or PNG is kept as it is. Anything else is encoded again: losslessly if it is
    small, since there a JPEG's artefacts would survive the resize to a backbone's input.
    """
    with _open(content) as image:
        width, height = image.size
        fits = max_side is None or max(width, height) <= max_side
        if fits and _is_plain(image, content):
            image.draft("L", (1, 1))  # Still reads every JPEG coefficient, but makes few pixels of them.
            image.load()
            return content, height, width
    image = decode(content, None if fits else max_side)
    if max_side:
        image.thumbnail((max_side, max_side), Image.Resampling.BICUBIC)
    if (fits and image.width * image.height <= _LOSSLESS_PIXELS) or max(image.size) > _JPEG_MAX_SIDE:
        return _encode(image, "PNG", compress_level=1), image.height, image.width
    return _encode(image, "JPEG", quality=95, subsampling=0), image.height, image.width


@contextlib.contextmanager
def _open(content: bytes) -> Iterator[Image.Image]:
    """Opens an image within the limits, and turns whatever a decoder raises into `BadImage`."""
    if not content:
        raise BadImage("the file is empty")
    _check_file_size(len(content))
    try:
        image = _identify(content)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        if max(image.size) > MAX_SIDE:
            raise BadImage(f"a side is longer than the limit of {MAX_SIDE:,} pixels; shrink it")
        yield image
    except Image.DecompressionBombError as error:
        raise BadImage(f"more than the limit of {MAX_PIXELS // 10**6} megapixels; shrink it") from error
    except UnidentifiedImageError as error:
        raise BadImage("not a readable JPEG, PNG, WebP, GIF, BMP, TIFF, HEIC, AVIF or RAW image") from error
    except MemoryError as error:
        raise BadImage("too large for the free memory; shrink it") from error
    except BadImage:
        raise
    except Exception as error:  # Each decoder has its own idea of what to raise for a broken file.
        raise BadImage(f"damaged or truncated ({str(error).strip()})") from error


def _identify(content: bytes) -> Image.Image:
    try:
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
    except UnidentifiedImageError:
        if preview := _raw_preview(content):
            return preview
        raise
    # A broken download may be filled up with zeros, which Pillow would decode as part of the picture. Any other
    # JPEG without an end marker is left to the decoder: phones write a trailer in its place.
    if image.format == "JPEG" and content.endswith(bytes(4)) and _lacks_end(image, content):
        raise BadImage("damaged or truncated (the JPEG has no end marker)")
    return (_raw_preview(content) if _is_camera_raw(image, content) else None) or image


def _lacks_end(jpeg: Any, content: bytes) -> bool:
    """For a JPEG that has just been opened, and so is past its header, where a preview has an end of its own."""
    return content.rfind(_JPEG_END) < jpeg.fp.tell()


def _raw_preview(content: bytes) -> Image.Image | None:
    """The largest picture that a camera put in its RAW file, or None if LibRaw does not know the file.

    A file with none is developed at half size.
    """
    import rawpy

    try:
        raw = rawpy.imread(io.BytesIO(content))
    except rawpy.LibRawError:
        return None
    with raw:
        try:
            preview = raw.extract_thumb().data
        except (rawpy.LibRawNoThumbnailError, rawpy.LibRawUnsupportedThumbnailError):
            return Image.fromarray(raw.postprocess(half_size=True, use_camera_wb=True))
        image: Image.Image
        if isinstance(preview, bytes):
            image = Image.open(io.BytesIO(preview), formats=["JPEG"])
        else:
            image = _from_array(preview)
        if _turn(image) is None:
            image.getexif()[ExifTags.Base.Orientation] = _RAW_ORIENTATIONS[raw.sizes.flip]
        return image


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
        pixels = _to_8_bits(pixels)
    return Image.fromarray(pixels)


def _check_file_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise BadImage(f"larger than the limit of {MAX_FILE_BYTES // 10**6} MB for an image")


def _is_camera_raw(image: Image.Image, content: bytes) -> bool:
    """DNG, NEF, ARW and CR2 files pass for TIFFs, of which Pillow would read the first and smallest preview."""
    tags = getattr(image, "tag_v2", None)
    if tags is None:
        return False
    is_preview = tags.get(ExifTags.Base.NewSubfileType) == 1 and ExifTags.Base.SubIFDs in tags
    return is_preview or ExifTags.Base.DNGVersion in tags or content[8:11] == b"CR\x02"


def _is_plain(image: Image.Image, content: bytes) -> bool:
    """Whether TensorFlow, which ignores orientation and transparency, decodes it as `decode` does."""
    # Pillow calls 16-bit colour RGB too, and does without a PNG's last chunk.
    is_8_bit_png = image.format == "PNG" and content[24] == 8 and content.endswith(_PNG_END)
    is_whole_jpeg = content.startswith(_JPEG_START) and not _lacks_end(image, content)
    return (
        (is_whole_jpeg or is_8_bit_png)
        and image.mode == "RGB"
        and not image.has_transparency_data
        and _turn(image) is None
    )


def _turn(image: Image.Image) -> Image.Transpose | None:
    try:
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, struct.error):  # Broken metadata does not spoil the picture.
        return None


def _upright_rgb(image: Image.Image) -> Image.Image:
    image.load()  # First, because the TIFF decoder turns the image itself and then drops the tag.
    turn = _turn(image)
    if image.mode == "F" or image.mode.startswith("I"):
        values = np.asarray(image)
        grey = _to_8_bits(values)
        if "transparency" in image.info:
            grey[values == image.info["transparency"]] = 255
        image = Image.fromarray(grey)
    if image.has_transparency_data:
        layer = image if image.mode == "RGBA" else image.convert("RGBA")
        image = Image.new("RGB", layer.size, "white")
        image.paste(layer, mask=layer)
    elif image.mode != "RGB":
        image = image.convert("RGB")
    return image if turn is None else image.transpose(turn)


def _to_8_bits(values: np.ndarray) -> np.ndarray:
    """Scales deep pixels, which Pillow would clip to white, from the smallest usual range that holds them.

    Files seldom state their range, and cameras put 10, 12 or 14 bits into 16.
    """
    if values.dtype.kind == "u" and values.itemsize == 2:
        return (values >> next(s for s in (0, 2, 4, 6, 8) if values.max() >> s < 256)).astype(np.uint8)
    slack = 1.2 if values.dtype.kind == "f" else 1  # Resizing may carry a pixel a little past white.
    values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    low, high = min(float(values.min()), 0), float(values.max())
    white = next((usual for usual in (1, 255, 1023, 4095, 16383, 65535) if high <= slack * usual), high)
    return np.rint(np.minimum(values - low, white - low) * (255 / (white - low))).astype(np.uint8)


def _encode(image: Image.Image, format: str, **options: int) -> bytes:
    image.info = {}  # Or the source's colour profile and comments would be carried over.
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()
