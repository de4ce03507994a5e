from tests.data.files import Reading, add_images, write


def annotation(filename, *labels):
    objects = "".join(
        f"<object><name>{name}</name><part><name>head</name></part></object>" for name in labels
    )
    return f"<annotation><filename>{filename}</filename><owner><name>Me</name></owner>{objects}</annotation>"


def test_objects_and_image_sets(tmp_path):
    add_images(tmp_path, "JPEGImages/a.jpg", "JPEGImages/b.jpg", "SegmentationClass/b.png")
    write(tmp_path / "Annotations/a.xml", annotation("a.jpg", "cat", "dog", "cat"))
    write(tmp_path / "Annotations/b.xml", annotation(""))
    for name, text in (("trainval", "a\nb\n"), ("val", "b\n"), ("cat_test", "a 1\n")):
        write(tmp_path / f"ImageSets/Main/{name}.txt", text)
    reading = Reading(tmp_path)
    assert reading.present == {"a.jpg": {"cat", "dog"}, "b.jpg": set()}
    assert reading.splits == {"train": ["a.jpg"], "validation": ["b.jpg"]}


def test_a_stale_filename_does_not_move_labels(folder):
    write(folder / "a.xml", annotation("a.jpg", "cat"))
    write(folder / "b.xml", annotation("a.jpg", "dog"))
    write(folder / "test_7.xml", annotation("c.jpg", "dog"))
    reading = Reading(folder)
    assert reading.present == {"a.jpg": {"cat"}, "b.jpg": {"dog"}, "c.jpg": {"dog"}}
    assert list(reading.splits) == ["train"]


def test_difficult_objects_are_unknown_and_unlisted_files_left_out(tmp_path):
    add_images(tmp_path / "JPEGImages", "a.jpg", "b.jpg", "c.jpg")
    hard = "<object><name>{}</name><difficult>1</difficult></object></annotation>"
    for name, label in (("a", "cat"), ("b", "dog"), ("c", "cat")):
        text = annotation(f"{name}.jpg", "cat").replace("</annotation>", hard.format(label))
        write(tmp_path / f"Annotations/{name}.xml", text)
    write(tmp_path / "ImageSets/Main/train.txt", "a\n")
    write(tmp_path / "ImageSets/Main/val.txt", "b.jpg\n")
    for reading in (Reading(tmp_path), Reading(tmp_path / "Annotations", tmp_path / "JPEGImages")):
        assert reading.splits == {"train": ["a.jpg"], "validation": ["b.jpg"]}
        assert reading.present == {"a.jpg": {"cat"}, "b.jpg": {"cat"}}
        assert reading.unknown == {"a.jpg": set(), "b.jpg": {"dog"}}
        assert "c.xml" in reading.said
