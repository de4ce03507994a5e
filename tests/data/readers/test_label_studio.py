from tests.data.files import Reading, write


def answer(*values, **fields):
    return {"result": [{"value": value} for value in values], **fields}


def read(folder, **tasks):
    content = [
        {"data": {"URI": "http://example.com/item", "URL": f"/data/upload/1/{name}.jpg", "tag": "x"}, **task}
        for name, task in tasks.items()
    ]
    return Reading(write(folder / "export.json", content))


def test_choices_regions_and_taxonomies(folder):
    region = [{"x": 1, "rectanglelabels": ["dog"]}, {"x": 1, "choices": ["blurred"]}]
    reading = read(
        folder,
        a={
            "annotations": [answer({"choices": ["cat"]}, *region)],
            "predictions": [answer({"choices": ["ox"]})],
        },
        b={"annotations": [answer({"taxonomy": [["animal", "dog"]]}, {"text": ["a note"]})]},
        c={"annotations": [answer()]},
    )
    assert reading.present == {"a.jpg": {"cat", "dog"}, "b.jpg": {"dog"}, "c.jpg": set()}
    assert not any(reading.unknown.values())


def test_skipped_and_disputed_labels_are_unknown(folder):
    reading = read(
        folder,
        a={"annotations": [answer({"choices": ["cat", "dog"]}), answer({"choices": ["cat"]})]},
        b={"annotations": [answer(was_cancelled=True)], "predictions": [answer({"choices": ["cat"]})]},
    )
    assert reading.present == {"a.jpg": {"cat"}, "b.jpg": set()}
    assert reading.unknown == {"a.jpg": {"dog"}, "b.jpg": {"cat", "dog"}}


def test_predictions_serve_where_nothing_is_annotated(folder):
    reading = read(folder, a={"predictions": [answer({"choices": ["cat"]})]}, b={"predictions": [answer()]})
    assert [item.labels.tolist() for item in reading.items] == [[1], [0]]
    assert "prediction" in reading.said


def test_a_yes_or_no_question_is_a_label_of_its_name(folder):
    def choose(**choices):
        return {"result": [{"from_name": name, "value": {"choices": [c]}} for name, c in choices.items()]}

    reading = read(
        folder,
        a={"annotations": [choose(cat="Yes", dog="No", place="home")]},
        b={"annotations": [choose(cat="Not sure")]},
        c={"annotations": [choose(cat="Yes", dog="Yes"), choose(cat="No")]},
    )
    assert reading.labels == ["cat", "dog", "home"]
    assert [item.labels.tolist() for item in reading.items] == [[1, 0, 1], [-1, -1, 0], [-1, 1, 0]]
    assert [item.outright.tolist() for item in reading.items[:2]] == [[True] * 3, [False] * 3]
