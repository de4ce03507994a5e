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
