"""`teach --sidecars` on a library that laso has never seen."""

import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image

import laso_tf
from laso_tf.data.refs import ImageRef
from laso_tf.errors import UserError
from laso_tf.tagger import labels
from laso_tf.tagging import sidecars
from laso_tf.tagging.sidecars import embedded, inventory, lessons, sampling, screening, xmp
from tests import standin
from tests.tagging.photos import first, said
from tests.tagging.sidecars.tools import edit, keywords, picture, ref, tag

RED, BLUE = "Colours|Warm|red", "blue"


def packet_of(*paths, flat=None):
    packet = xmp.Packet()
    packet.set(xmp.HIERARCHY, list(paths))
    packet.set(xmp.SUBJECT, flat or [level for path in paths for level in path.split("|")])
    return bytes(packet)


def showing(folder, colour):
    return sorted(folder.glob(f"*_{colour}*.png"))


def keyword(given):
    """Writes sidecars, from each keyword's photos."""
    for photo in {photo for photos in given.values() for photo in photos}:
        paths = [path for path, photos in given.items() if photo in photos]
        photo.with_name(f"{photo.name}.xmp").write_bytes(packet_of(*paths))


@pytest.fixture
def library(scenes, tmp_path):
    """Every third red photo and blue photo has its keyword."""
    folder = shutil.copytree(scenes, tmp_path / "library")
    red, blue = showing(folder, "red"), showing(folder, "blue")
    others = {"2019": red[:5], "People|Anna": blue[:4], "London": red[:6], "to print": blue[:3]}
    keyword({RED: red[::3], BLUE: blue[::3], "Roll 12": sorted(folder.glob("*.png"))[10:20], **others})
    return folder


def start(photos, **options):
    return laso_tf.teach(sidecars=photos, output=photos.parent / "tagger", backbone=standin.NAME, **options)


def test_keywords_become_labels_and_reach_the_photos_that_lacked_them(library):
    before = {path: set(keywords(path, "hierarchicalSubject")) for path in library.glob("*.xmp")}
    tagger = start(library)
    assert tagger.labels == [BLUE, RED]
    assert {answer for answer, _ in said(tagger.path, RED).values()} == {"yes"}
    report = "\n".join(tagger.changes)
    for line in "names: 'People|Anna'", "places: 'London'", "dates: '2019'", "tell: 'Roll 12'", "'to print'":
        assert line in report
    assert list(sidecars.write(tagger, tagger.tag(library)))
    found = {path.stem for path in library.glob("*.xmp") if RED in keywords(path, "hierarchicalSubject")}
    assert found == {path.name for path in showing(library, "red")}
    assert all(held <= set(keywords(path, "hierarchicalSubject")) for path, held in before.items())
    assert "Learned nothing from keywords." in laso_tf.teach(sidecars=library, output=tagger).changes


def test_a_named_keyword_is_learned_unjudged_at_the_start_or_later(library):
    assert start(library, name=[BLUE]).labels == [BLUE]
    tagger = laso_tf.teach(sidecars=library, name="london", output=library.parent / "tagger")
    assert set(said(tagger.path, "london")) == {path.name for path in showing(library, "red")[:6]}


def test_only_a_sample_is_embedded_and_later_lessons_learn_only_edits(library, monkeypatch):
    red = showing(library, "red")
    keyword({RED: red[:-1]})
    (last := red[-1].with_name(f"{red[-1].name}.xmp")).unlink(missing_ok=True)
    monkeypatch.setattr(labels, "MAX_IMAGES", 16)
    tagger = start(library)
    taught = set(said(tagger.path, RED))
    assert 3 <= len(taught) <= 8 < len(red) - 1
    gone = library / f"{min(taught)}.xmp"
    gone.write_bytes(packet_of("other"))
    tag(red[-1], "mine", ids={"mine": "another tagger's"})
    edit(last, f"-XMP:HierarchicalSubject+={RED}", "-XMP:Subject+=red")
    learned = lessons.read(tagger, library, tagger.backbone).edits
    answers = {image.path: answer for image, answer in learned.answers[RED].items()}
    assert answers == {str(gone.with_suffix("")): False, str(red[-1]): True} and not learned.doubtful


def test_a_tagger_takes_only_a_sample_of_a_large_librarys_keywords(teach, photos, monkeypatch):
    tagger = teach({"dull": first(photos, "grey")}, unlabelled=photos)
    keyword({"dull": sorted(photos.glob("*.png"))})
    monkeypatch.setattr(sidecars.learning, "MAX_IMAGES", 23)
    report = laso_tf.teach(sidecars=photos, output=tagger, trust_keywords=True).changes
    assert len(said(tagger.path, "dull")) <= 13 and any("Passed over 30 more" in line for line in report)
    assert laso_tf.teach(sidecars=photos, output=tagger).changes[0] == "Learned nothing from keywords."


@pytest.mark.parametrize(("days_apart", "expected"), [(0, ["K7"]), (30, ["K7", "Q9"])])
def test_a_burst_is_no_evidence_that_a_keyword_can_be_learned(tmp_path, monkeypatch, days_apart, expected):
    """Both keywords mean nothing, and each is on photos that look alike. K7's are always from several shoots."""
    folder, rng = tmp_path / "photos", np.random.default_rng(0)
    folder.mkdir()
    given = {"K7": [], "Q9": []}
    for number in range(60):
        name, colour = [("K7", "green"), ("Q9", "blue"), (None, None)][min(number // 6, 2)]
        pixels = rng.normal(128, 25, (24, 24, 3))
        if name:
            pixels[:16, :16] += np.array(standin.COLOURS[colour]) - 128
        day = np.datetime64("2020-01-01") + number * (days_apart if name == "Q9" else 30)
        exif = Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"{day} 12:00:00".replace("-", ":")
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(
            path := folder / f"{number}.png", exif=exif.tobytes()
        )
        given.get(name, []).append(path)
    keyword(given)
    assert embedded.time_taken(str(folder / "0.png")) == 1_577_880_000
    monkeypatch.setattr(screening, "_SAME_SCENE", 2)  # The stand-in sees little but the colour.
    assert start(folder).labels == expected


def test_shoots_go_by_time_then_by_folder_and_join_where_photos_are_alike():
    day, vectors = 86_400, np.eye(7)
    vectors[6] = vectors[0]
    found = screening.shoots(
        [0, 13 * day, 15 * day, None, None, None, 99 * day], np.array([0, 0, 0, 0, 0, 1, 2]), vectors
    )
    assert [np.flatnonzero(found == shoot).tolist() for shoot in dict.fromkeys(found)] == [
        [0, 1, 6],
        [2],
        [3, 4],
        [5],
    ]


def test_examples_come_from_every_shoot_and_the_rarest_keywords_go_first():
    images = [ImageRef("", f"/{'burst' if row < 45 else row}/{row}.jpg") for row in range(60)]
    rows = {"rare": [57, 58, 59], "common": range(48), "usual": range(50, 55)}
    chosen = sampling.choose(rows, sampling.runs(images), budget=12, preferred=[7])
    assert chosen["common"] == [7, 45, 46, 47] and len(chosen["usual"]) == 4
    assert list(sampling.choose(rows, sampling.runs(images), budget=7)) == ["common", "usual"]


def test_the_inventory_has_what_managers_show_and_nothing_that_a_tagger_wrote(tmp_path):
    embedded_only, iptc, hidden, faces = (picture(tmp_path / f"{name}.jpg") for name in "abcd")
    edit(embedded_only, "-XMP:HierarchicalSubject=Animals|Cat", "-XMP:Subject=Cat")
    edit(iptc, "-IPTC:Keywords=Bath", "-IPTC:City=Bath")
    edit(hidden, "-XMP:Subject=deleted since")
    (tmp_path / "c.jpg.xmp").write_bytes(packet_of("animals|cat", flat=["cat"]))
    edit(faces, "-XMP:Subject=Rose", "-XMP-mwg-rs:RegionName=Rose")
    tag(iptc, "dog")
    usages = inventory.take([ref(path) for path in (embedded_only, iptc, hidden, faces)]).values()
    assert {usage.name: (usage.rows, usage.reason, usage.unexported) for usage in usages} == {
        "Animals|Cat": ([0, 2], None, ("Animals",)),
        "Bath": ([1], "place", ()),
        "Rose": ([3], "person", ()),
    }


def test_it_writes_as_the_library_does_and_adds_nothing_to_the_top_of_the_hierarchy(scenes, tmp_path):
    folder = shutil.copytree(scenes, tmp_path / "library")
    red = [path.with_name(f"{path.name}.xmp") for path in showing(folder, "red")]
    for sidecar in red[:4]:
        sidecar.write_bytes(packet_of(RED, flat=["Warm", "red", "crimson red"]))
    red[4].write_bytes(packet_of(flat=["Warm", "red"]))
    tagger = start(folder)
    list(sidecars.write(tagger, tagger.tag(folder)))
    assert tagger.labels == [RED]
    assert (keywords(red[-1], "hierarchicalSubject"), keywords(red[-1])) == ([RED], ["Warm", "red"])


@pytest.mark.parametrize(("given", "message"), [({}, "no keywords of yours"), ({"2019": 9}, "dates: '2019'")])
def test_a_library_with_nothing_to_learn_makes_no_tagger(photos, given, message):
    keyword({name: sorted(photos.glob("*.png"))[:count] for name, count in given.items()})
    with pytest.raises(UserError, match=message):
        start(photos)
    assert not (photos.parent / "tagger").exists()
