"""Reading keyword lists, and teaching from them."""

import pytest

import laso_tf
from laso_tf import Tagger, UserError
from laso_tf.tagger import keyword_list, labels, proper_names
from laso_tf.tagger.keyword_list import Keyword
from laso_tf.text_table import shortened
from tests import standin

LIGHTROOM = (
    "Animals\n\tCow\n\t\t{cattle}\n\t\t{ox}\n\t\tCalf\n\t{fauna}\n[Sports]\n\tBat\n\t[To check]\nKäse\n"
)
EXPECTED = [
    Keyword("Animals", ("fauna",)),
    Keyword("Animals|Cow", ("cattle", "ox")),
    Keyword("Animals|Cow|Calf"),
    Keyword("Sports|Bat", unexported=("Sports",)),
    Keyword("Käse"),
]
CSV_HEADER = "Include On Export,Export Containing Keywords,Export Synonyms,Person Type Keyword,\n"


def names(text):
    return [keyword.name for keyword in keyword_list.parse(text).keywords]


@pytest.mark.parametrize(
    "content",
    [
        LIGHTROOM.encode(),
        LIGHTROOM.replace("\n", "\r\n").encode("utf-8-sig"),
        LIGHTROOM.replace("\n", "\r").encode(),
        LIGHTROOM.encode("utf-16"),
        LIGHTROOM.replace("\t", "    ").encode(),
        LIGHTROOM.replace("\n", "\t\t \n\n").encode(),
        LIGHTROOM.replace("\n", "  # 12 photos\n# A comment\n").encode(),
        LIGHTROOM.replace("ä", "a\u0308").encode(),
        (LIGHTROOM + "animals|COW\n").encode(),
    ],
)
def test_lightrooms_text_export_however_it_is_saved(tmp_path, content):
    (tmp_path / "list.txt").write_bytes(content)
    assert keyword_list.read(tmp_path / "list.txt") == keyword_list.KeywordList(EXPECTED, [])


@pytest.mark.parametrize("delimiter", ",;")
def test_lightrooms_csv_export(delimiter):
    rows = (
        'Y,Y,Y,N,Food\nY,Y,Y,N,"\t12"" pizza"\n,,,,\t\t{pie}\nY,N,Y,N,\tSoup\n'
        "N,Y,Y,N,Kit\nY,Y,Y,N,\tLens\nY,Y,Y,Y,Ada Smith\n"
    )
    found = keyword_list.parse((CSV_HEADER + rows).replace(",", delimiter))
    assert found.keywords == [
        Keyword("Food"),
        Keyword('Food|12" pizza', ("pie",)),
        Keyword("Food|Soup", unexported=("Food",)),
        Keyword("Kit|Lens", unexported=("Kit",)),
    ]
    assert found.notes[0] == "Left out as people: 'Ada Smith'."


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("apple|gala\napple | fuji\nkiwi", ["apple|gala", "apple|fuji", "kiwi"]),
        ("dog|pug\nDog\nAnimals > Cow", ["dog|pug", "dog", "Animals|Cow"]),
        ("#sunset\nC#\nTrack # 5\ndog # mine\n#", ["#sunset", "C#", "Track # 5", "dog"]),
        ("dog\n cat\n", ["dog", "cat"]),
        ("- dog\n  - pug\n- cat", ["dog", "dog|pug", "cat"]),
        ("dog, cat; bus", ["dog", "cat", "bus"]),
        ('dog,\n"salt, pepper"\ncat', ["dog", "salt, pepper", "cat"]),
        ("a\n\t\t\tb\n\tc", ["a", "a|b", "a|c"]),
    ],
)
def test_lists_that_people_type(text, expected):
    assert names(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# Nothing\n\n[Heading]\n", "no keyword to learn"),
        ("{couch}\nsofa", "line 1: the synonym"),
        ("dog\ncat\t12", "line 2: a tab follows"),
        ("a\n\tb\n    c", "line 3: it is indented with spaces"),
        ("dog\n" + "x" * 101, "line 2: .* is no name"),
        ("dog\n|", "line 2: '|' is no keyword"),
        ("image,labels\na.jpg,dog\nb.jpg,cat", "looks like a table"),
        (CSV_HEADER + "Y,Y,dog\n", "line 2: expected four options"),
    ],
)
def test_a_bad_list_is_refused_with_its_line(text, message):
    with pytest.raises(UserError, match=message):
        keyword_list.parse(text)


def test_a_wrong_encoding_is_named(tmp_path):
    (tmp_path / "list.txt").write_bytes(LIGHTROOM.encode("cp1252"))
    with pytest.raises(UserError, match="--encoding"):
        keyword_list.read(tmp_path / "list.txt")
    assert keyword_list.read(tmp_path / "list.txt", "cp1252").keywords == EXPECTED
    with pytest.raises(UserError, match="is not a file"):
        keyword_list.read(tmp_path)


def test_what_a_name_cannot_describe_is_told_from_what_it_can():
    not_pictured = {
        "People|Anna Schmidt": "person",
        "People|Rose": "person",
        "~WHO|Family|Tom": "person",
        "Places": "heading",
        "Places|Italy|Rome": "place",
        "Dive sites|Blue Hole": "place",
        "Norway": "place",
        "Lake Tahoe": "place",
        "2019": "date",
        "Summer 2019": "date",
        "5 stars": "workflow",
        "darktable|format|jpg": "workflow",
    }
    pictured = [
        "People",
        "People|Children",
        "Places|Beach",
        "Places|City street",
        "Rose",
        "Turkey",
        "Boeing 747",
    ]
    assert proper_names.reasons([*not_pictured, *pictured]) == not_pictured


def test_a_translation_tells_a_common_noun_from_a_name():
    english = {"strand": "beach", "rosa": "rose"}
    paths = ["Orte|Strand", "Orte|Rom", "Personen|Rosa"]
    found = proper_names.reasons(paths, lambda names: [english.get(name) for name in names])
    assert found == {"Orte|Rom": "place", "Personen|Rosa": "person"}


@pytest.mark.real
def test_a_bare_name_is_told_from_a_rare_thing():
    tagger = Tagger().teach(keywords=["Sarah", "Zermatt", "Barn Owl", "Dog"])
    assert tagger.labels == ["Barn Owl", "Dog"] and "Left out as people: 'Sarah'." in tagger.changes


def test_a_csv_that_a_spreadsheet_has_added_to():
    text = f"sep=,\n{CSV_HEADER.strip().replace(',', ' , ')},Seen\nY,Y,Y,N,Food,yes\nY,Y,Y,N,\tSoup,\n"
    assert names(text) == ["Food", "Food|Soup"]


def test_a_list_makes_labels_with_synonyms_and_a_hierarchy(scenes, tmp_path):
    lines = ["[Paint]", "\tWarm", "\t\tRed", "\t\t\t{crimson}", "\tBlue", "People|Ada Smith"]
    tagger = laso_tf.teach(keywords=lines, unlabelled=scenes, backbone=standin.NAME, output=tmp_path / "t")
    assert tagger.labels == ["Paint|Warm", "Paint|Warm|Red", "Paint|Blue"]
    assert "Left out as people: 'Ada Smith'." in tagger.changes
    assert {"Paint|Warm", "Paint|Warm|Red"} <= set(next(tagger.tag(standin.showing(scenes, "red"))).labels)
    red = laso_tf.load(tmp_path / "t").purge()["crimson"].label
    assert (red.name, red.unexported) == ("Paint|Warm|Red", ("Paint",))

    assert tagger.teach(keywords=lines).changes[0] == "Nothing changed."
    tagger.teach(keywords=["Paint|Blue", "crimson"])
    assert tagger.labels[3:] == ["crimson"] and not tagger["Paint|Blue"].label.unexported
    assert "Kept the labels that the list lacks: 'Paint|Warm', 'Paint|Warm|Red'" in tagger.changes[-1]


def test_only_a_lists_leaves_join_a_group():
    tagger = Tagger(backbone=standin.NAME).teach(keywords=["warm", "\tred", "\tyellow", "blue"], one_of="hue")
    assert [name for name in tagger.labels if tagger[name].label.group] == ["warm|red", "warm|yellow", "blue"]


def test_too_long_a_list_is_refused_before_any_work(tmp_path):
    with pytest.raises(UserError, match="more than the 10,000"):
        laso_tf.teach(keywords=[f"kind{n}" for n in range(labels.MAX_LABELS + 1)], output=tmp_path / "t")
    assert not (tmp_path / "t").exists()


def test_every_report_on_a_long_list_fits_a_screen(scenes):
    parent = "A long way|down a very deep|hierarchy of keywords"
    lines = [*(f"{parent}|kind{n}" for n in range(60)), "red"]
    tagger = Tagger(backbone=standin.NAME).teach(keywords=lines, unlabelled=scenes)
    reports = [tagger.show(), "\n".join(tagger.changes)]
    assert reports[0].splitlines()[3].startswith("red") and max(map(len, reports[0].splitlines())) < 200
    assert len(tagger.show(in_full=True).splitlines()) > 60

    assert tagger.teach(name="absent").show(changed_first=True).splitlines()[3].startswith("absent")
    reports.append("\n".join(tagger.teach(synonyms={name: [f"{name}s"] for name in lines}).changes))
    reports.append("\n".join(tagger.undo().undo().undo().changes))
    assert max(len(report.splitlines()) for report in reports) < 32


def test_a_long_path_is_shortened_to_its_last_levels():
    assert shortened("Animals|Invertebrates|Mollusks|Snails|Top snail") == "…|Mollusks|Snails|Top snail"
    assert shortened("x" * 50) == "x" * 39 + "…"
