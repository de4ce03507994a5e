"""`data.images.load` in TensorFlow operations, so that a SavedModel can take encoded images."""

import functools

import tensorflow as tf

from laso_tf.data.images import MAX_PIXELS, OVERSAMPLING

UNREADABLE = f"not a whole JPEG, PNG, GIF or BMP image of at most {MAX_PIXELS // 10**6} megapixels"

_MAX_SEGMENTS = 64


def decode_batch(encoded: tf.Tensor, size: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Decodes (n,) strings; a broken one is left out rather than failing the rest.

    Returns:
        The (k, size, size, 3) pixels of the readable images, and their (k,) positions in the batch.
    """
    count = tf.shape(encoded, out_type=tf.int64)[0]
    decoded = (
        tf.data.Dataset.from_tensor_slices(encoded)
        .enumerate()
        .map(lambda position, content: (_decode(content, size), position))
        .ignore_errors()
    )
    # A last, blank image keeps the batch from being empty, which `get_single_element` refuses.
    blank = tf.data.Dataset.from_tensors((tf.zeros((size, size, 3)), count))
    pixels, positions = decoded.concatenate(blank).batch(count + 1).get_single_element()
    return pixels[:-1], positions[:-1]


def _decode(content: tf.Tensor, size: int) -> tf.Tensor:
    """Takes Pillow's steps and roundings. One grey level of difference moves some scores by several hundredths."""
    with tf.control_dependencies([tf.debugging.assert_less_equal(_pixel_count(content), float(MAX_PIXELS))]):
        image = tf.cond(_is_jpeg(content), lambda: _jpeg(content, size), lambda: _on_white(content))
    image = _upright(tf.ensure_shape(image, (None, None, None)), _orientation(content))
    # Pillow resizes one side at a time: the height first if it shrinks, by more than twice what the width does.
    height, width = tf.unstack(tf.shape(image)[:2])
    halfway = tf.where(height - size > 2 * tf.maximum(width - size, 0), [size, width], [height, size])
    for shape in halfway, (size, size):
        resized = tf.image.resize(image, shape, "bicubic", antialias=True)
        image = tf.clip_by_value(tf.floor(resized + 0.5), 0, 255)
    return tf.broadcast_to(image, (size, size, 3))


def _jpeg(content: tf.Tensor, size: int) -> tf.Tensor:
    """Shrunk by the decoder, by up to eight times, as far as leaves both sides `OVERSAMPLING` times `size`."""
    room = tf.reduce_min(tf.io.extract_jpeg_shape(content)[:2]) // (OVERSAMPLING * size)
    decoders = [
        functools.partial(tf.io.decode_jpeg, content, 3, ratio, dct_method="INTEGER_ACCURATE")
        for ratio in (1, 2, 4, 8)
    ]
    return tf.switch_case(tf.reduce_sum(tf.cast(room >= [2, 4, 8], tf.int32)), decoders)


def _on_white(content: tf.Tensor) -> tf.Tensor:
    image = tf.ensure_shape(tf.io.decode_image(content, expand_animations=False), (None, None, None))

    def flattened() -> tf.Tensor:
        alpha = tf.cast(image[..., -1:], tf.float32) / 255
        return tf.cast(tf.round(tf.cast(image[..., :-1], tf.float32) * alpha + 255 * (1 - alpha)), tf.uint8)

    return tf.cond(tf.shape(image)[2] % 2 == 0, flattened, lambda: image)


def _upright(image: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    """Applies an EXIF orientation, 1 to 8."""

    def among(*values: int) -> tf.Tensor:
        return tf.reduce_any(tf.equal(orientation, tf.constant(values, tf.int64)))

    turned = tf.cond(among(5, 6, 7, 8), lambda: tf.transpose(image, (1, 0, 2)), lambda: image)
    return tf.reverse(turned, tf.where([among(3, 4, 7, 8), among(2, 3, 6, 7)])[:, 0])


def _text(content: tf.Tensor, at: tf.Tensor | int, length: int) -> tf.Tensor:
    """The bytes at an offset, cut short by the end of the content."""
    start = tf.minimum(tf.cast(at, tf.int64), tf.cast(tf.strings.length(content), tf.int64))
    return tf.strings.substr(content, start, tf.constant(length, tf.int64))


def _number(
    content: tf.Tensor, at: tf.Tensor | int, length: int, little: tf.Tensor | bool = False
) -> tf.Tensor:
    """An unsigned integer. Bytes past the end count as zeros."""
    digits = tf.io.decode_raw(_text(content, at, length), tf.uint8, fixed_length=length)
    places = tf.constant([256**place for place in range(length)], tf.int64)
    return tf.reduce_sum(tf.cast(digits, tf.int64) * tf.where(little, places, places[::-1]))


def _is_jpeg(content: tf.Tensor) -> tf.Tensor:
    return tf.equal(_text(content, 0, 2), b"\xff\xd8")


def _orientation(content: tf.Tensor) -> tf.Tensor:
    """A JPEG's orientation tag, from the first directory of its EXIF segment; 0 if it has none."""

    def is_exif(at: tf.Tensor) -> tf.Tensor:
        return tf.equal(_text(content, at, 2), b"\xff\xe1") & tf.equal(_text(content, at + 4, 4), b"Exif")

    def goes_on(at: tf.Tensor) -> tf.Tensor:
        marker = _number(content, at, 2)
        return _is_jpeg(content) & (marker > 0xFF00) & (marker != 0xFFDA) & ~is_exif(at)

    (segment,) = tf.while_loop(
        goes_on,
        lambda at: (at + 2 + _number(content, at + 2, 2),),
        (tf.constant(2, tf.int64),),
        maximum_iterations=_MAX_SEGMENTS,
    )
    tiff = segment + 10
    little = tf.equal(_text(content, tiff, 2), b"II")
    directory = tiff + _number(content, tiff + 4, 4, little)
    end = tf.where(is_exif(segment), directory + 2 + 12 * _number(content, directory, 2, little), 0)
    (entry,) = tf.while_loop(
        lambda at: (at < end) & (_number(content, at, 2, little) != 0x0112),
        lambda at: (at + 12,),
        (directory + 2,),
        maximum_iterations=1000,
    )
    return tf.where(entry < end, _number(content, entry + 8, 2, little), 0)


def _pixel_count(content: tf.Tensor) -> tf.Tensor:
    """What the header declares. Any other format, which TensorFlow might decode unchecked, is infinite."""

    def area(width_at: int, height_at: int, length: int, little: bool) -> tf.Tensor:
        sides = tf.stack([_number(content, at, length, little) for at in (width_at, height_at)])
        return tf.reduce_prod(
            tf.cast(tf.minimum(sides, 2**32 - sides), tf.float32)
        )  # A BMP's may be negative.

    def starts(magic: bytes) -> tf.Tensor:
        return tf.equal(_text(content, 0, len(magic)), magic)

    cases = [
        (
            _is_jpeg(content),
            lambda: tf.reduce_prod(tf.cast(tf.io.extract_jpeg_shape(content)[:2], tf.float32)),
        ),
        (starts(b"\x89PNG"), lambda: area(16, 20, 4, False)),
        (starts(b"GIF8"), lambda: area(6, 8, 2, True)),
        (starts(b"BM"), lambda: area(18, 22, 4, True)),
    ]
    return tf.case(cases, default=lambda: tf.constant(float("inf")))
