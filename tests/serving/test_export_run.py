import io
import json
import struct
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, PngImagePlugin

from laso_tf.backbones.extractor import Extractor
from laso_tf.data import images
from laso_tf.data.labels import OPERATIONS
from laso_tf.errors import UserError
from laso_tf.serving import decoding
from laso_tf.serving.exports import export_run

WITHOUT_OUR_PACKAGE = """
import json, sys
sys.modules["laso_tf"] = None
import tensorflow as tf
model = tf.saved_model.load(sys.argv[1])
features = model.signatures["features"](images=tf.io.read_file(sys.argv[2])[None])["features"]
print(json.dumps(model.signatures["union"](a=features, b=features)["features"].numpy().tolist()))
"""


@pytest.fixture(scope="module")
def model(exported):
    return tf.saved_model.load(exported)


@pytest.fixture(scope="module")
def sample(trained_run, scene_data):
    refs = scene_data.split("validation").images[:3]
    return [ref.read() for ref in refs], trained_run.heads.embed(
        Extractor(trained_run.backbone).vectors(refs)
    )


@pytest.fixture(scope="module")
def decode():
    return tf.function(
        lambda batch: decoding.decode_batch(batch, 16), input_signature=[tf.TensorSpec([None], tf.string)]
    )


def encode(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def gradient():
    x, y = np.meshgrid(np.linspace(0, 255, 48), np.linspace(0, 255, 32))
    return Image.fromarray(np.dstack([x, y, 255 - x / 2]).astype(np.uint8))


def test_signatures_match_the_run(model, sample, trained_run):
    contents, features = sample
    scored = model.signatures["serving_default"](images=tf.constant(contents))
    np.testing.assert_allclose(
        model.signatures["features"](images=tf.constant(contents))["features"], features, atol=0.05
    )
    np.testing.assert_allclose(
        scored["scores"], trained_run.heads.classifier.probabilities(features), atol=0.02
    )
    assert [name.decode() for name in scored["names"][0].numpy()] == trained_run.seen
    for operation in OPERATIONS:
        result = model.signatures[operation](a=features, b=features[::-1])["features"]
        np.testing.assert_allclose(
            result, trained_run.heads.apply(operation, features, features[::-1]), atol=1e-5
        )


def test_a_broken_image_fails_alone_and_an_empty_batch_works(model, sample):
    score, (good, *_) = model.signatures["serving_default"], sample[0]
    outputs = score(images=tf.constant([b"", good, good[:200], b"text"]))
    assert [bool(error) for error in outputs["error"].numpy()] == [True, False, True, True]
    np.testing.assert_allclose(
        outputs["scores"][1], score(images=tf.constant([good]))["scores"][0], atol=1e-6
    )
    assert score(images=tf.constant([b"text"]))["error"].numpy()[0]
    assert score(images=tf.constant([], tf.string))["scores"].shape == (0, 24)


def variants():
    picture = gradient()
    for orientation in range(1, 9):
        for endian in "<>":
            exif = Image.Exif()
            exif.endian, exif[0x010F], exif[0x0112] = endian, "maker", orientation
            yield f"orientation {orientation}{endian}", encode(picture, "JPEG", exif=exif, quality=95)
            yield f"PNG orientation {orientation}{endian}", encode(picture, "PNG", exif=exif)
    for name, packet in {
        "attribute": b'<a tiff:Orientation="6"/>',
        "element": b"<tiff:Orientation>8<",
    }.items():
        yield f"XMP {name}", encode(picture, "JPEG", xmp=packet, quality=95)
        info = PngImagePlugin.PngInfo()
        info.add_itxt("XML:com.adobe.xmp", packet.decode())
        yield f"PNG XMP {name}", encode(picture, "PNG", pnginfo=info)
    yield "EXIF before XMP", encode(picture, "JPEG", exif=exif, xmp=b'tiff:Orientation="3"', quality=95)
    png = encode(picture, "PNG", exif=exif)
    start, stop = png.index(b"eXIf") - 4, png.index(b"IDAT") - 4
    yield "PNG with EXIF last", png[:start] + png[stop:-12] + png[start:stop] + png[-12:]
    for mode, format in [
        ("L", "JPEG"),
        ("CMYK", "JPEG"),
        ("L", "PNG"),
        ("P", "PNG"),
        ("1", "PNG"),
        ("P", "GIF"),
        ("RGB", "BMP"),
        ("L", "BMP"),
    ]:
        yield f"{mode} {format}", encode(picture.convert(mode), format)
    noise = np.random.default_rng(0).integers(256, size=(301, 403, 3), dtype=np.uint8)
    for rows in (9, 63, 64, 128, 255, 301):
        yield f"{rows} rows of noise", encode(Image.fromarray(noise[:rows]), "JPEG")
    yield "progressive", encode(Image.fromarray(noise), "JPEG", progressive=True)
    for mode in ("RGBA", "LA"):
        translucent = picture.convert(mode)
        translucent.putalpha(picture.getchannel("G"))
        yield f"{mode} PNG", encode(translucent, "PNG")
    yield "transparent palette", encode(picture.quantize(2), "PNG", transparency=0)
    yield "16-bit PNG", encode(Image.fromarray(np.asarray(picture)[..., 0].astype(np.uint16) * 257), "PNG")
    yield "animation", encode(picture, "GIF", save_all=True, append_images=[picture.rotate(90)])


@pytest.mark.parametrize("content", [pytest.param(content, id=name) for name, content in variants()])
def test_decoding_in_the_graph_gives_our_pixels(content, decode):
    pixels, positions = decode([content])
    assert positions.numpy().tolist() == [0]
    assert np.abs(pixels[0].numpy() - images.load(content, 16)).mean() < 0.05


@pytest.mark.parametrize("height", [9, 17, 18, 19, 30, 45, 90])
@pytest.mark.parametrize("width", [9, 17, 23, 30, 60])
def test_the_sides_are_resized_in_pillows_order(height, width, decode):
    # Black and white noise overshoots, so what the first pass clips shows the order.
    noise = 255 * np.random.default_rng(0).integers(2, size=(height, width, 3), dtype=np.uint8)
    content = encode(Image.fromarray(noise), "PNG")
    assert np.abs(decode([content])[0][0].numpy() - images.load(content, 16)).mean() < 0.05


def test_an_image_past_the_pixel_limit_is_not_decoded(decode):
    content = bytearray(encode(gradient(), "GIF"))
    content[6:10] = struct.pack("<HH", 20_000, 20_000)
    assert not decode([bytes(content)])[1].numpy().size


def test_exports_spare_other_folders(trained_run, tmp_path):
    (tmp_path / "2024").mkdir()
    for folder, cause in [
        (trained_run.path, "not a folder of exports"),
        (tmp_path, "2024"),
        ("s3://a/b", "s3://"),
    ]:
        with pytest.raises(UserError, match=cause):
            export_run(trained_run, str(folder))


@pytest.mark.slow
def test_it_runs_where_our_package_cannot_be_imported(exported, sample, trained_run, tmp_path):
    (tmp_path / "image").write_bytes(sample[0][0])
    arguments = [sys.executable, "-c", WITHOUT_OUR_PACKAGE, exported, tmp_path / "image"]
    printed = subprocess.run(arguments, capture_output=True, text=True, check=True).stdout
    np.testing.assert_allclose(
        json.loads(printed), trained_run.heads.apply("union", *[sample[1][:1]] * 2), atol=0.1
    )
