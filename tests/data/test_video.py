import fractions
import itertools
import subprocess

import av
import numpy as np
import pytest
from PIL import Image

from laso_tf.data import images
from laso_tf.data.images import BadImage
from laso_tf.data.refs import ImageRef
from laso_tf.data.video import clip as clips
from laso_tf.data.video import reading, sampling
from tests import videos


def counting(count):
    """Each frame shows its number as a row of black and white bars."""
    for number in range(count):
        bits = np.unpackbits(np.uint8([number])) * np.uint8(255)
        yield np.ascontiguousarray(np.broadcast_to(bits.repeat(16)[None, :, None], (64, 128, 3)))


def number_in(image):
    return int(np.packbits(np.asarray(image.convert("L").resize((8, 1), Image.Resampling.BOX))[0] > 128)[0])


def ref(path):
    return ImageRef(path.name, str(path), digest=reading.digest(str(path)))


def picture(image):
    return images.decode(reading.still(image))


def changed(path):
    return dict(reading.changed_frames(str(path), 64, lambda *_: None))


OPEN_GOP = {"x265-params": "log-level=none:keyint=40:min-keyint=40:open-gop=1:pools=1"}


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {}),
        ("a.mov", "libx264", {"g": "25", "sc_threshold": "0"}),
        ("a.mp4", "libx264", {"g": "1"}),
        ("a.mp4", "libx264", {"g": "37", "x264-params": "open-gop=1:scenecut=0"}),
        ("a.mts", "libx264", {"g": "13", "x264-params": "tff=1"}),
        ("a.mp4", "libx265", OPEN_GOP),
        ("a.mkv", "libx265", OPEN_GOP),
        ("a.webm", "libvpx-vp9", {"g": "60", "cpu-used": "8"}),
        ("a.mpg", "mpeg2video", {"bf": "2"}),
        ("a.ts", "libx264", {"g": "70"}),
        ("a.avi", "mpeg4", {}),
        ("a.wmv", "wmv2", {}),
        ("a.flv", "flv", {}),
        ("a.mxf", "mpeg2video", {}),
    ],
)
def test_every_second_is_sampled_and_each_frame_is_the_one_of_its_time(tmp_path, name, codec, options):
    path = videos.write(tmp_path / name, counting(200), 25, codec, **options)
    with clips.opened(str(path)) as clip:
        numbers = {ms: number_in(frame.to_image()) for ms, frame in sampling.samples(clip)}
    assert all(number == ms / 40 for ms, number in numbers.items())
    assert min(numbers) == 0 and max(np.diff([*numbers, 7960])) <= 1250 and len(numbers) <= 9
    whole = ref(path)
    assert {ms: number_in(picture(whole.frame_at(ms))) for ms in numbers} == numbers
    assert 75 <= number_in(picture(whole)) <= 101


@pytest.mark.parametrize("rate", [fractions.Fraction(1, 5), 1, 2, 4])
def test_a_clip_of_few_frames_a_second_is_sampled_as_densely(tmp_path, rate):
    path = videos.write(tmp_path / "a.mp4", counting(21), rate, **{"x264-params": "b-adapt=0:scenecut=0"})
    numbers = {ms: number_in(images.decode(file)) for ms, file in changed(path).items()}
    assert all(number == ms / 1000 * rate for ms, number in numbers.items())
    assert min(np.diff(list(numbers))) > 0 and max(np.diff(list(numbers))) <= max(1500, 1000 / rate)


def test_with_a_keyframe_every_second_only_those_are_decoded(tmp_path, monkeypatch):
    path = videos.write(tmp_path / "a.mp4", counting(150), 30, g="30", sc_threshold="0")
    decoded, decode = [], clips.Clip.decode
    monkeypatch.setattr(clips.Clip, "decode", lambda clip, each: decoded.append(each) or decode(clip, each))
    assert list(changed(path)) == [0, 1000, 2000, 3000, 4000]
    assert len([packet for packet in decoded if packet is not None]) == 5


def test_frames_that_have_not_changed_are_skipped_but_a_small_thing_is_a_change(tmp_path):
    rng = np.random.default_rng(0)
    frames = rng.normal(120, 6, (80, 224, 224, 3)).astype(np.uint8)
    frames[40:60, 100:112, 100:112] = 220
    assert list(changed(videos.write(tmp_path / "a.mp4", frames, g="10", sc_threshold="0"))) == [
        0,
        4000,
        6000,
    ]


def test_recordings_that_were_joined_follow_each_other(tmp_path):
    part = videos.write(tmp_path / "a.ts", counting(30), g="10", sc_threshold="0")
    part.write_bytes(2 * part.read_bytes())
    assert list(changed(part)) == [0, 1000, 2000, 3000, 4000, 5000]
    assert number_in(picture(ref(part).frame_at(4000))) == 10


@pytest.mark.parametrize(("degrees", "mirrored"), list(itertools.product([0, 90, 180, -90], [False, True])))
def test_frames_are_upright(tmp_path, degrees, mirrored):
    stored = np.zeros((32, 64, 3), np.uint8)
    stored[:16, :16] = 255
    path = videos.write(
        tmp_path / "a.mov", [stored], prepare=lambda stream: stream.set_display_rotation(degrees, mirrored)
    )
    shown = np.rot90(stored, degrees // 90)[:, :: -1 if mirrored else 1]
    assert np.array_equal(np.asarray(picture(ref(path))) > 128, shown > 128)
    squeezed = np.asarray(Image.fromarray(shown).resize((64, 64)), int)
    assert np.abs(np.asarray(images.decode(changed(path)[0])) - squeezed).mean() < 3


def test_pixels_that_are_not_square_give_the_true_shape(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = fractions.Fraction(3, 2)
        stream.set_display_rotation(90)

    assert picture(ref(videos.write(tmp_path / "a.mp4", counting(1), prepare=widen))).size == (64, 192)


# Grey of 18% and a red of BT.709, as ITU-R BT.2100 codes them in BT.2020 under a white of 203 nits.
@pytest.mark.parametrize(
    ("transfer", "grey", "red"), [(18, 0.436, (0.563, 0.198, 0.096)), (16, 0.410, (0.463, 0.272, 0.180))]
)
def test_hdr_looks_as_sdr_would(tmp_path, transfer, grey, red):
    signal = np.array([[grey] * 3, red, [1.0] * 3]).repeat(32, 0)[None].repeat(32, 0)
    frame = av.VideoFrame.from_ndarray(np.uint16(signal * 65535), "rgb48le")
    frame = frame.reformat(format="yuv420p10le", dst_colorspace="BT2020", dst_color_range="MPEG")

    def mark(stream):
        stream.pix_fmt = "yuv420p10le"
        stream.color_trc, stream.color_primaries, stream.colorspace = transfer, 9, 9

    path = videos.write(tmp_path / "a.mov", [frame], codec="libx265", prepare=mark, **OPEN_GOP)
    shown = np.asarray(picture(ref(path)), int)[16, 16::32]
    assert np.abs(shown[0] - 125).max() < 5 and shown[2].min() > 235
    assert abs(shown[1, 0] - 190) < 12 and shown[1, 1:].max() < 30


def test_a_clip_is_the_same_after_its_metadata_is_edited_unless_that_turns_it(tmp_path):
    path = videos.write(tmp_path / "a.mp4", counting(20))
    before = ref(path).digest
    subprocess.run(
        ["exiftool", "-q", "-overwrite_original", "-XMP:Rating=3", "-Title=Beach", path], check=True
    )
    assert ref(path).digest == before
    subprocess.run(["exiftool", "-q", "-overwrite_original", "-Rotation=90", path], check=True)
    assert len({before, ref(path).digest, ref(videos.write(path, counting(21))).digest}) == 3


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("a.mp4", None, "damaged or truncated video"),
        ("a.mp4", {"movflags": "faststart"}, r"truncated video \(it ends after \d+ of 20 seconds"),
        ("a.mkv", None, "truncated video"),
    ],
)
def test_half_a_file_is_refused(tmp_path, name, options, cause):
    path = videos.write(tmp_path / name, counting(200), container_options=options, g="1")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(BadImage, match=cause):
        ref(path)


def test_one_bad_second_is_passed_over_and_many_are_damage(tmp_path):
    path = videos.write(tmp_path / "a.mp4", counting(200), g="10", sc_threshold="0")
    with av.open(str(path)) as container:
        keyframes = [(packet.pos, packet.size) for packet in container.demux() if packet.is_keyframe]

    def spoil(which):
        with open(path, "r+b") as file:
            for position, size in which:
                file.seek(position)
                file.write(bytes(size))

    spoil(keyframes[10:11])
    assert list(changed(path)) == [1000 * second for second in range(20) if second != 10]
    assert number_in(picture(ref(path))) == 90
    spoil(keyframes[5:])
    with pytest.raises(BadImage, match="only 5 of 20"):
        changed(path)


@pytest.mark.parametrize(
    "text", ["ffconcat version 1.0\nfile a.ts\n", "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\na.ts\n"]
)
@pytest.mark.parametrize("head", [b"", b"\0\0\0\x08free"])
def test_a_list_of_other_files_is_not_followed(tmp_path, text, head):
    videos.write(tmp_path / "a.ts", counting(30))
    (tmp_path / "list.mp4").write_bytes(head + text.encode())
    with pytest.raises(BadImage):
        ref(tmp_path / "list.mp4")


def test_sound_alone_is_no_video(tmp_path):
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        stream, frame = container.add_stream("aac", 8000), av.AudioFrame("fltp", "stereo", 1024)
        frame.sample_rate = 8000
        for plane in frame.planes:
            plane.update(bytes(plane.buffer_size))
        container.mux([*stream.encode(frame), *stream.encode()])
    with pytest.raises(BadImage, match="no picture"):
        ref(tmp_path / "a.mp4")


def test_limits(tmp_path, monkeypatch):
    path = videos.write(tmp_path / "a.mp4", counting(26), fractions.Fraction(1, 3600), bf="0")
    with pytest.raises(BadImage, match="limit of 24 hours"):
        ref(path)
    monkeypatch.setattr(clips, "MAX_PIXELS", 1000)
    with pytest.raises(BadImage, match="megapixels"):
        ref(path)
