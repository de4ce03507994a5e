"""Writing and correcting keywords, with ExifTool in the part of the photo manager."""

import json
import os
import struct
import subprocess
import sys

import pytest
from lxml import etree

from laso_tf.tagging.sidecars import Library
from tests.tagging.sidecars.tools import (
    OLD,
    PACKET,
    PETS,
    edit,
    exiftool,
    keywords,
    names,
    picture,
    ref,
    said,
    tag,
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    "held",
    [
        "><dc:subject><rdf:Bag><rdf:li>été</rdf:li></rdf:Bag></dc:subject>",
        "><dc:subject>été</dc:subject>",
        'dc:subject="été">',
    ],
)
def test_everything_that_a_sidecar_held_is_kept(photo, sidecar, held, encoding):
    sidecar.write_text(PACKET.format(held), encoding)
    sidecar.chmod(0o640)
    mode = sidecar.stat().st_mode
    ids = {"cat": "1", "E\u0301té": "2"}
    tag(photo, *ids, ids=ids)
    assert keywords(sidecar) == keywords(sidecar, "hierarchicalSubject") == ["été", "cat"]
    assert not tag(photo, *ids, ids=ids)
    tag(photo, ids=ids)
    assert keywords(sidecar) == ["été"]
    for kept in ("<!-- mine -->", 'e:rating="4"', 'e:note="one&#10;two"', "<?xpacket begin", "<?xpacket end"):
        assert kept in sidecar.read_text("utf-8")
    assert sidecar.stat().st_mode == mode


def test_a_sidecar_without_keywords_does_not_come_to_hide_the_photos(tmp_path, sidecar):
    photo = picture(tmp_path / "a.jpg", xmp=PACKET.format('dc:subject="Paris">').encode())
    sidecar.write_text(PACKET.format(">"), "utf-8")
    tag(photo, "cat")
    assert keywords(sidecar) == keywords(sidecar, "hierarchicalSubject") == ["Paris", "cat"]


@pytest.mark.parametrize(
    "content", ["<x:xmpmeta", "<other/>", PACKET.format("><dc:subject><a/></dc:subject>")]
)
def test_a_sidecar_that_is_not_understood_is_left_alone(photo, sidecar, content):
    sidecar.write_text(content, "utf-8")
    (change,) = Library(PETS).update(ref(photo), ["cat"])
    assert f"{sidecar} was left as it is" in change.fault and sidecar.read_text("utf-8") == content


def test_our_keywords_are_corrected_and_no_others(photo, sidecar):
    sidecar.write_text(PACKET.format('dc:subject="Dog">'), "utf-8")
    assert str(*tag(photo, "cat", "dog")) == f"{sidecar}: +cat"
    assert str(*tag(photo)) == f"{sidecar}: -cat"
    assert keywords(sidecar) == keywords(sidecar, "hierarchicalSubject") == ["Dog"]
    tag(photo, "cat")
    assert keywords(sidecar) == ["Dog", "cat"]


@pytest.mark.parametrize(
    "deletion",
    [
        ["-Subject-=cat", "-HierarchicalSubject-=cat"],
        ["-Subject-=cat"],
        ["-TagsList=dog"],  # As Immich does it.
    ],
)
def test_a_deleted_keyword_stays_deleted_until_it_is_put_back(photo, sidecar, deletion):
    tag(photo, "cat", "dog")
    edit(sidecar, *deletion)
    for labels in (["cat", "dog"], ["dog"], ["cat", "dog"]):
        assert said(photo) == {"cat": False}
        changes = tag(photo, *labels)
        assert keywords(sidecar) == keywords(sidecar, "hierarchicalSubject") == ["dog"]
    assert [(change.withheld, change.is_written) for change in changes] == [(["cat"], False)]
    edit(sidecar, "-Subject+=cat")
    for _ in range(2):
        assert said(photo) == {"cat": True}
        tag(photo, "dog")
        assert keywords(sidecar) == ["dog", "cat"]


def test_deleting_every_keyword_does_not_bring_the_photos_back(tmp_path, sidecar):
    photo = picture(tmp_path / "a.jpg", xmp=PACKET.format('dc:subject="Paris">').encode())
    tag(photo, "cat")
    edit(sidecar, "-Subject=", "-HierarchicalSubject=")
    tag(photo, "cat", "dog")
    assert keywords(sidecar) == ["dog"]


def test_a_keyword_that_was_filed_under_another_is_left_and_is_no_answer(photo, sidecar):
    tag(photo, "cat")
    edit(sidecar, "-HierarchicalSubject=pets|cat", "-TagsList=pets/cat")
    assert not tag(photo, "cat") and not tag(photo)
    assert said(photo) == {}
    tag(photo, "dog")
    assert keywords(sidecar, "TagsList") == ["pets/cat", "dog"]


def test_a_renamed_label_is_corrected_and_its_deletions_hold(photo, sidecar):
    tag(photo, "cat", "dog")
    sidecar.write_text(sidecar.read_text("utf-8").replace("<rdf:li>cat</rdf:li>", ""), "utf-8")
    renamed = {"kitten": "id1", "puppy": "id2"}
    tag(photo, *renamed, ids=renamed)
    assert keywords(sidecar) == keywords(sidecar, "hierarchicalSubject") == ["puppy"]
    assert said(photo, renamed) == {"kitten": False}


def test_two_taggers_leave_each_others_keywords(photo, sidecar):
    other = {"cat": "id8", "bus": "id9"}
    tag(photo, "cat", "dog")
    tag(photo, "bus", ids=other)
    assert keywords(sidecar) == ["cat", "dog", "bus"]
    assert said(photo, other) == {}
    tag(photo, "cat", "bus", ids=other)
    tag(photo)
    assert keywords(sidecar) == ["cat", "bus"]
    tag(photo, ids=other)
    assert keywords(sidecar) == []


def test_a_dry_run_says_what_a_real_one_does(photo, sidecar, tmp_path):
    planned = tag(photo, "cat", dry_run=True)
    assert names(tmp_path) == ["a.jpg"]
    assert planned == tag(photo, "cat")
    content, planned = sidecar.read_bytes(), tag(photo, "dog", dry_run=True)
    assert str(*planned) == f"{sidecar}: +dog, -cat" and sidecar.read_bytes() == content
    assert planned == tag(photo, "dog")


@pytest.mark.parametrize(
    ("files", "shared", "expected"),
    [
        (["a.jpg"], "", {"a.xmp": ["old", "a.jpg"]}),
        (["a.CR2", "a.JPG"], None, {"a.xmp": ["a.CR2"], "a.JPG.xmp": ["a.JPG"]}),
        (["a.CR2", "a.JPG", "a.dng"], "", {"a.xmp": ["old", "a.CR2"], "a.JPG.xmp": ["a.JPG"], "a.dng.xmp": ["a.dng"]}),
        (["a.CR2", "a.NEF"], None, {"a.CR2.xmp": ["a.CR2"], "a.NEF.xmp": ["a.NEF"]}),
        (["a.JPG", "a.PNG"], "JPG", {"a.xmp": ["old", "a.JPG"], "a.PNG.xmp": ["a.PNG"]}),
        (["a.CR2", "a.JPG"], "JPG", {"a.xmp": ["old", "a.JPG"], "a.CR2.xmp": ["a.CR2"]}),
        (["a.jpg", "a.png"], "", {"a.xmp": ["old"], "a.jpg.xmp": ["old", "a.jpg"], "a.png.xmp": ["old", "a.png"]}),
        (["a.jpg", "a.jpg.png"], None, {"a.jpg.xmp": ["a.jpg"], "a.jpg.png.xmp": ["a.jpg.png"]}),
    ],
)  # fmt: skip
def test_no_two_pictures_share_a_sidecar(tmp_path, files, shared, expected):
    photos = [picture(tmp_path / name) for name in files]
    if shared is not None:
        mark = f' photoshop:SidecarForExtension="{shared}"' if shared else ""
        (tmp_path / "a.xmp").write_text(PACKET.format(f"{mark}>{OLD}"), "utf-8")
    for photo in photos * 2:
        tag(photo, photo.name, ids={name: name for name in files})
    assert {path.name: keywords(path) for path in tmp_path.glob("*.xmp")} == expected


def test_a_raw_files_new_sidecar_does_not_hide_its_twins_keywords(tmp_path):
    picture(tmp_path / "a.jpg", xmp=PACKET.format('dc:subject="Paris">').encode())
    tag(picture(tmp_path / "a.nef"), "cat")
    assert (keywords(tmp_path / "a.xmp"), keywords(tmp_path / "a.jpg.xmp")) == (["cat"], ["Paris"])


def test_a_deletion_in_one_of_two_sidecars_holds_for_both(photo, sidecar, tmp_path):
    for path in (sidecar, tmp_path / "a.xmp"):
        path.write_text(PACKET.format(">"), "utf-8")
    tag(photo, "cat", "dog")
    sidecar.write_text(sidecar.read_text("utf-8").replace("<rdf:li>cat</rdf:li>", ""), "utf-8")
    tag(photo, "cat", "dog")
    assert keywords(sidecar) == keywords(tmp_path / "a.xmp") == ["dog"]


@pytest.mark.posix
def test_a_new_sidecar_is_as_private_as_its_photo_and_may_have_a_long_name(tmp_path):
    photo = picture(tmp_path / f"{'a' * 247}.jpg")
    photo.chmod(0o440)
    tag(photo, "cat")
    assert os.stat(f"{photo}.xmp").st_mode & 0o777 == 0o640


WRITER = """
import os, sys
from laso_tf.data.refs import ImageRef
from laso_tf.tagging.sidecars import Library
label, *photos = sys.argv[1:]
if label == "dies":
    os.fsync = lambda _: os._exit(9)
print(flush=True)
sys.stdin.read()
library = Library({label: label})
sys.exit(any(change.fault for path in photos for change in library.update(ImageRef(path, path), [label])))
"""


def write_together(labels, photos):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, label, *photos], **pipes) for label in labels]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
    return [writer.wait(timeout=300) for writer in writers]


def test_processes_that_write_at_once_lose_nothing_and_a_killed_one_leaves_nothing(tmp_path):
    photos = [picture(tmp_path / f"{number}.jpg") for number in range(60)]
    assert write_together(["dies"], [picture(tmp_path / "other.jpg")]) == [9]
    assert list(tmp_path.glob(".*.partial"))
    assert write_together(["a", "b", "c"], photos) == [0, 0, 0]
    assert all(sorted(keywords(f"{photo}.xmp")) == ["a", "b", "c"] for photo in photos)
    assert len(names(tmp_path)) == 2 * len(photos) + 2  # With the other photo and the journal.


PATHS = {"Animals|Cat": "1", "Vehicles|bus": "2", "Toys|bus": "3", "Animals": "4", "rose": "5", "Cat": "6"}


def lists(sidecar):
    return keywords(sidecar), keywords(sidecar, "hierarchicalSubject")


def test_a_path_goes_whole_into_the_hierarchy_and_in_parts_into_the_subjects(photo, sidecar):
    tag(photo, "Animals|Cat", "Vehicles|bus", "Toys|bus", ids=PATHS)
    assert lists(sidecar) == (
        ["Animals", "Cat", "Vehicles", "bus", "Toys"],
        ["Animals|Cat", "Vehicles|bus", "Toys|bus"],
    )
    assert said(photo, PATHS) == {}
    tag(photo, "Toys|bus", "Animals", ids=PATHS)
    assert sorted(keywords(sidecar)) == ["Animals", "Toys", "bus"]
    assert keywords(sidecar, "hierarchicalSubject") == ["Toys|bus", "Animals"]
    tag(photo, ids=PATHS)
    assert lists(sidecar) == ([], [])


def test_a_persons_paths_and_parts_outlast_ours(photo, sidecar):
    edit(photo, "-XMP:Subject=Animals", "-XMP:Subject=Rose", "-XMP:HierarchicalSubject=People|Rose")
    tag(photo, "Animals|Cat", "rose", ids=PATHS)
    assert lists(sidecar) == (["Animals", "Rose", "Cat"], ["People|Rose", "Animals", "Animals|Cat", "rose"])
    tag(photo, ids=PATHS)
    assert lists(sidecar) == (["Animals", "Rose"], ["People|Rose", "Animals"])


def test_every_list_that_digikam_reads_is_kept_up(photo, sidecar):
    edit(photo, "-XMP:Subject=Paris", "-XMP-microsoft:LastKeywordXMP=Paris")
    tag(photo, "Animals|Cat", ids=PATHS)
    assert keywords(sidecar, "LastKeywordXMP") == ["Paris", "Animals/Cat"]
    tree = '<Categories>{}<Category Assigned="1">Paris</Category></Categories>'
    ours = '<Category Assigned="0">Animals<Category Assigned="1">Cat</Category></Category>'
    edit(sidecar, f"-XMP-acdsee:Categories={tree.format(ours)}", "-CatalogSets=Animals|Cat")
    tag(photo, ids=PATHS)
    assert keywords(sidecar, "LastKeywordXMP") == ["Paris"] and not keywords(sidecar, "CatalogSets")
    assert etree.parse(sidecar).xpath("//*[local-name()='categories']/text()") == [tree.format("")]


@pytest.mark.parametrize("journal", ["kept", "compacted", "cut short"])
def test_ownership_survives_a_manager_that_drops_the_record(tmp_path, photo, sidecar, journal):
    tag(photo, "cat")
    if journal == "cut short":
        with open(tmp_path / ".laso-keywords.jsonl", "a") as file:
            file.write('{"format_version":1,"side')
    for _ in range(55 if journal == "compacted" else 0):
        tag(photo, "cat", "dog")
        tag(photo, "cat")
    tag(photo, "cat", "dog")
    assert len((tmp_path / ".laso-keywords.jsonl").read_text("utf-8").splitlines()) < 100
    sidecar.write_text(PACKET.format(">" + OLD.replace("old", "cat</rdf:li><rdf:li>dog")), "utf-8")
    assert said(photo) == {} and not tag(photo, "cat", "dog")
    tag(photo, "dog")
    assert keywords(sidecar) == ["dog"]
    if os.name == "posix":
        assert (tmp_path / ".laso-keywords.jsonl").stat().st_mode & 0o777 == 0o600


def test_our_keywords_stay_ours_once_they_are_embedded(photo, sidecar):
    tag(photo, "Animals|Cat", "rose", ids=PATHS)
    edit(photo, "-tagsFromFile", sidecar, "-XMP:Subject", "-IPTC:Keywords<Subject")
    assert said(photo, PATHS) == {}
    sidecar.unlink()
    assert said(photo, PATHS) == {}
    tag(photo, "Animals|Cat", ids=PATHS)
    assert lists(sidecar) == (["Animals", "Cat"], ["Animals|Cat"])
    assert said(photo, PATHS) == {}


def test_a_persons_keyword_in_one_of_two_sidecars_stays_theirs_in_both(photo, sidecar, tmp_path):
    sidecar.write_text(PACKET.format('dc:subject="cat">'), "utf-8")
    (tmp_path / "a.xmp").write_text(PACKET.format(">"), "utf-8")
    for labels in (["cat"], ["cat", "dog"], []):
        tag(photo, *labels)
    assert keywords(sidecar) == keywords(tmp_path / "a.xmp") == ["cat"]


def test_a_jpegs_own_keyword_is_not_taken_for_that_of_its_raw_twin(tmp_path, sidecar):
    photo = picture(tmp_path / "a.jpg", xmp=PACKET.format('dc:subject="cat">').encode())
    tag(picture(tmp_path / "a.nef"), "cat")
    tag(photo)
    assert keywords(sidecar) == ["cat"]


def test_a_link_that_leads_nowhere_is_refused(photo, sidecar, tmp_path, symlinks):
    sidecar.symlink_to(tmp_path / "elsewhere" / "a.xmp")
    (change,) = Library(PETS).update(ref(photo), ["cat"])
    assert "link that leads nowhere" in change.fault and names(tmp_path) == ["a.jpg", "a.jpg.xmp"]


def test_nothing_is_written_inside_an_apple_library(tmp_path, symlinks):
    folder = tmp_path / "Photos Library.photoslibrary" / "originals"
    folder.mkdir(parents=True)
    picture(folder / "a.jpg")
    (tmp_path / "link").symlink_to(folder)
    for path in (folder / "a.jpg", tmp_path / "link" / "a.jpg"):
        (change,) = Library(PETS).update(ref(path), ["cat"])
        assert "only its own program" in change.fault and names(folder) == ["a.jpg"]


@pytest.mark.posix
def test_an_access_control_list_is_kept_and_passed_on_from_the_photo(photo, sidecar):
    # The owner and user 1234 may read and write, and the group and others may not.
    rules = [(1, 6, -1), (2, 6, 1234), (4, 0, -1), (16, 6, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *rule) for rule in rules)
    try:
        os.setxattr(photo, "system.posix_acl_access", acl)
    except (AttributeError, OSError):
        pytest.skip("no POSIX access control lists here")
    for label in PETS:
        tag(photo, label)
        assert os.getxattr(sidecar, "system.posix_acl_access") == acl


def test_exiftool_finds_no_keyword_in_the_record_or_in_an_emptied_list(photo, sidecar):
    """It names a property that it does not know by its local name, and Immich imports any `Keywords`."""
    tag(photo, "cat")
    tag(photo)
    (found,) = json.loads(exiftool("-json", "-Keywords", "-Subject", "-HierarchicalSubject", sidecar))
    assert [value for name, value in found.items() if value and name != "SourceFile"] == []
