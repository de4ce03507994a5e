from tests.data.files import Reading, add_images, write


def labelme(image, *shapes, **flags):
    return {
        "flags": flags,
        "shapes": [{"label": name} for name in shapes],
        "imagePath": image,
        "imageData": "AA==",
    }


def test_flags_are_answers(folder):
    write(folder / "a.json", labelme("..\\images\\a.jpg", cat=True, dog=False))
    write(folder / "b.json", labelme("b.jpg", cat=False))
    write(folder / "c.json", labelme("c.jpg", cat=False, dog=False, __ignore__=True))
    reading = Reading(folder)
    assert reading.labels == ["cat", "dog"]
    assert [item.labels.tolist() for item in reading.items] == [[1, 0], [0, -1], [-1, -1]]
    assert not any(item.is_listed for item in reading.items)


def test_shapes_are_the_labels_whatever_the_folders_and_files_are_called(tmp_path):
    add_images(tmp_path, "monday/1.jpg", "tuesday/1.jpg", "tuesday/test_2.jpg")
    write(tmp_path / "monday/1.json", labelme("1.jpg", "cat", "cat", "__ignore__"))
    write(tmp_path / "tuesday/1.json", labelme("1.jpg"))
    write(tmp_path / "tuesday/test_2.json", labelme("1.jpg", "dog"))
    reading = Reading(tmp_path)
    assert reading.present == {"monday/1.jpg": {"cat"}, "tuesday/1.jpg": set(), "test_2.jpg": {"dog"}}
    assert not any(reading.unknown.values())
    assert list(reading.splits) == ["train"]
