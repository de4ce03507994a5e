"""`data.images.load_views` in TensorFlow operations, so that a SavedModel can take encoded images."""

import functools

import tensorflow as tf

from laso_tf.data.images import MAX_PIECES, MAX_PIXELS, OVERSAMPLING, piece_spans

UNREADABLE = f"not a whole JPEG, PNG, GIF or BMP image of at most {MAX_PIXELS // 10**6} megapixels"

_MAX_BLOCKS = 2000  # Of a JPEG's segments or a PNG's chunks, in the search for its orientation.


def decode_batch(encoded: tf.Tensor, size: int, with_pieces: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
    """Decodes (n,) strings; a broken one is left out rather than failing the rest.

    Returns:
        The (k, size, size, 3) pixels of the readable images, and their (k,) positions in the batch. A long
        image's pieces follow it, with its position.
    """
    count = tf.shape(encoded, out_type=tf.int64)[0]

    def views(position: tf.Tensor, content: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        image = _decode(content, size)
        pixels = _squeezed(image, size)[None]
        if with_pieces:
            pixels = tf.concat([pixels, _pieces(image, size)], axis=0)
        return pixels, tf.fill(tf.shape(pixels)[:1], position)

    decoded = tf.data.Dataset.from_tensor_slices(encoded).enumerate().map(views).ignore_errors().unbatch()
    # A last, blank image keeps the batch from being empty, which `get_single_element` refuses.
    blank = tf.data.Dataset.from_tensors((tf.zeros((size, size, 3)), count))
    most = count * (1 + MAX_PIECES * with_pieces) + 1
    pixels, positions = decoded.concatenate(blank).batch(most).get_single_element()
    return pixels[:-1], positions[:-1]


def _decode(content: tf.Tensor, size: int) -> tf.Tensor:
    with tf.control_dependencies([tf.debugging.assert_less_equal(_pixel_count(content), float(MAX_PIXELS))]):
        image = tf.cond(_is_jpeg(content), lambda: _jpeg(content, size), lambda: _on_white(content))
    return _upright(tf.ensure_shape(image, (None, None, None)), _orientation(content))


def _pieces(image: tf.Tensor, size: int) -> tf.Tensor:
    height, width = tf.unstack(tf.shape(image, tf.int64)[:2])
    starts, length = piece_spans(
        tf.maximum(height, width), tf.minimum(height, width), size, tf.experimental.numpy
    )

    def piece(start: tf.Tensor) -> tf.Tensor:
        span = slice(start, start + length)
        return _squeezed(tf.cond(width > height, lambda: image[:, span], lambda: image[span]), size)

    return tf.map_fn(piece, starts, fn_output_signature=tf.TensorSpec((size, size, 3)))


def _squeezed(image: tf.Tensor, size: int) -> tf.Tensor:
    """Takes Pillow's steps and roundings. One grey level of difference moves some scores by several hundredths."""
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


def _text(content: tf.Tensor, at: tf.Tensor | int, length: tf.Tensor | int) -> tf.Tensor:
    """The bytes at an offset, cut short by the end of the content."""
    start = tf.minimum(tf.cast(at, tf.int64), tf.cast(tf.strings.length(content), tf.int64))
    return tf.strings.substr(content, start, tf.cast(length, tf.int64))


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
    """A JPEG's or PNG's orientation, from its EXIF or else its XMP; 0 if it has none."""
    is_jpeg, is_png = _is_jpeg(content), tf.equal(_text(content, 0, 4), b"\x89PNG")

    def block(jpeg_prefix: bytes, png_prefix: bytes) -> tf.Tensor:
        """What follows that start in the first segment or chunk that has it; empty if none has."""
        prefix = tf.where(is_jpeg, jpeg_prefix, png_prefix)
        skip = tf.cast(tf.strings.length(prefix), tf.int64)

        def after(at: tf.Tensor) -> tf.Tensor:
            return at + tf.where(is_jpeg, 2 + _number(content, at + 2, 2), 12 + _number(content, at, 4))

        def is_it(at: tf.Tensor) -> tf.Tensor:
            is_app1 = tf.equal(_text(content, at, 2), b"\xff\xe1")
            return (is_png | is_app1) & tf.equal(_text(content, at + 4, skip), prefix)

        def goes_on(at: tf.Tensor) -> tf.Tensor:
            marker = _number(content, at, 2)
            in_header = is_jpeg & (marker > 0xFF00) & (marker != 0xFFDA)
            return (in_header | is_png & tf.not_equal(_text(content, at, 1), b"")) & ~is_it(at)

        start = tf.cast(tf.where(is_jpeg, 2, 8), tf.int64)
        (at,) = tf.while_loop(goes_on, lambda at: (after(at),), (start,), maximum_iterations=_MAX_BLOCKS)
        return tf.where(
            is_it(at), _text(content, at + 4 + skip, tf.maximum(after(at) - at - 4 - skip, 0)), b""
        )

    def from_xmp() -> tf.Tensor:
        packet = block(b"http://ns.adobe.com/xap/1.0/\0", b"iTXtXML:com.adobe.xmp\0")
        rests = tf.strings.substr(tf.strings.split([packet], "tiff:Orientation").values[1:], 0, 3)
        digits = tf.strings.regex_replace(
            rests[tf.strings.regex_full_match(rests, '="[0-9]|>[0-9]<')], "[^0-9]", ""
        )
        return tf.strings.to_number(tf.concat([digits, ["0"]], 0)[0], tf.int64)

    tiff = block(b"Exif\0\0", b"eXIf")
    little = tf.equal(_text(tiff, 0, 2), b"II")
    directory = _number(tiff, 4, 4, little)
    end = directory + 2 + 12 * _number(tiff, directory, 2, little)
    (entry,) = tf.while_loop(
        lambda at: (at < end) & (_number(tiff, at, 2, little) != 0x0112),
        lambda at: (at + 12,),
        (directory + 2,),
        maximum_iterations=1000,
    )
    return tf.cond(entry < end, lambda: _number(tiff, entry + 8, 2, little), from_xmp)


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
