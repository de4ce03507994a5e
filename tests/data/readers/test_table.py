import csv

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from laso_tf.data.readers.cells import escape_cell, join_labels
from laso_tf.errors import UserError
from tests.data.files import Reading, add_images, write

EXPECTED = {"a.jpg": {"cat", "dog"}, "b.jpg": {"dog"}, "c.jpg": set()}
LISTS = "image,labels\na.jpg,cat|dog\nb.jpg,dog\nc.jpg,\n"
FLAGS = "image,cat,dog\na.jpg,1,1\nb.jpg,0,1\nc.jpg,0,0\n"


def read(folder, text, **options):
    return Reading(write(folder / "labels.csv", text), **options)


@pytest.mark.parametrize(
    "cell",
    [
        *(
            "cat dog",
            "cat;dog",
            "cat; dog;",
            "cat | dog",
            '"cat, dog"',
            "cat,dog",
            '"cat\ndog"',
            '"[cat, dog]"',
        ),
        *("\"['cat', 'dog']\"", "['cat' 'dog']", '"[""cat"",""dog""]"', '"{""choices"":[""cat"",""dog""]}"'),
    ],
)
def test_lists_in_a_cell(folder, cell):
    assert read(folder, LISTS.replace("cat|dog", cell)).present == EXPECTED


@pytest.mark.parametrize(
    ("yes", "no"), [(1, 0), (1, -1), ("1.0", "0.0"), ("TRUE", "False"), ("yes", "no"), ("x", "")]
)
def test_yes_or_no_columns(folder, yes, no):
    reading = read(folder, f"image,cat,dog\na.jpg,{yes},{yes}\nb.jpg,{no},{yes}\nc.jpg,{no},{no}\n")
    assert reading.present == EXPECTED
    assert not any(reading.unknown.values())


@pytest.mark.parametrize(
    "text",
    [
        "image,label\na.jpg,cat\nb.jpg,dog\na.jpg,dog\nc.jpg,\n",
        "filename,class,xmin,ymin,xmax,ymax\na.jpg,cat,0,0,1,1\na.jpg,dog,0,0,1,1\nb.jpg,dog,0,0,1,1\nc.jpg,,,,,\n",
        "file,label1,label2\na.jpg,cat,dog\nb.jpg,dog,\nc.jpg,,\n",
        "a.jpg,cat,dog\nb.jpg,dog\nc.jpg\n",
        "Tiere,Bild\ncat;dog,a\ndog,b\n,c\n",
        "cat,dog\na.jpg,1,1\nb.jpg,-1,1\nc.jpg,-1,-1\n",
        ",cat,dog\na.jpg,1,1\nb.jpg,-1,1\nc.jpg,-1,-1\n",
        ",id,image,cat,dog\n0,0,a.jpg,1,1\n1,1,b.jpg,0,1\n2,2,c.jpg,0,0\n",
        'image,caption,date,cat,dog\na.jpg,"two, asleep",2024-01-02,1,1\nb.jpg,no,,0,1\nc.jpg,,,0,0\n',
        "image,caption,tags,verified\na.jpg,two pets,cat dog,1\nb.jpg,a dog,dog,0\nc.jpg,,,1\n",
        "image,category,cat,dog\na.jpg,cat dog,1,1\nb.jpg,dog,0,1\nc.jpg,,0,0\n",
    ],
)
def test_other_shapes_give_the_same_sets(folder, text):
    reading = read(folder, text)
    assert (reading.labels, reading.present) == (["cat", "dog"], EXPECTED)


@pytest.mark.parametrize("clean", [LISTS, FLAGS])
@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(",", ";"),
        lambda text: "sep=;\n" + text.replace(",", ";").replace("|", ","),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", " , "),
        lambda text: text.replace("\n", ",,\n\n,,,\n"),
        lambda text: "My pets,,\nExported,2024-01-02\n\n" + text,
        lambda text: "".join(f",{line}\n" for line in text.splitlines()),
        lambda text: text + text,
    ],
)
def test_resaved_forms_read_as_the_clean_file(folder, clean, resave):
    reading = read(folder, resave(clean))
    assert (reading.labels, reading.present, reading.missing) == (["cat", "dog"], EXPECTED, [])


def test_labels_stay_text(folder):
    reading = read(folder, "image,labels\na.jpg,007;N/A\nb.jpg,None;traffic light\nc.jpg,猫\n")
    assert reading.labels == ["007", "N/A", "None", "traffic light", "猫"]


def test_a_lone_label_column_of_0_and_1_holds_class_names(folder):
    assert read(folder, "image,label,age\na.jpg,0,30\nb.jpg,1,40\n").present == {
        "a.jpg": {"0"},
        "b.jpg": {"1"},
    }


def test_numbered_images_are_not_confused_with_numbers(tmp_path):
    add_images(tmp_path, "0.jpg", "1.jpg", "2.jpg")
    reading = read(tmp_path, ",cat,id\n0,1,2\n1,0,1\n2,0,0\n")
    assert reading.present == {"2.jpg": {"cat"}, "1.jpg": set(), "0.jpg": set()}


def test_a_missing_first_image_is_not_taken_for_a_title(folder):
    assert read(folder, "Bild,Tier\ngone,cat\na,dog\n").missing[0].startswith("gone: no such file")


def test_spaces_say_how_they_were_read(folder):
    reading = read(folder, "image,labels\na.jpg,traffic light\nb.jpg,cat\n")
    assert reading.labels == ["cat", "traffic light"]
    assert "--label_separator=space" in reading.said
    assert "--label_separator=none" in read(folder, LISTS.replace("|", " ")).said
    assert read(folder, "image,class\na.jpg,hot dog\nb.jpg,dog\n").labels == ["dog", "hot dog"]


def test_unknown_is_not_negative(folder):
    assert read(folder, "image,cat,dog\na.jpg,1,\nb.jpg,?,0\nc.jpg,0,1\n").unknown == {
        "a.jpg": {"dog"},
        "b.jpg": {"cat"},
        "c.jpg": set(),
    }
    assert read(folder, LISTS, absent="unknown").unknown["b.jpg"] == {"cat"}
    assert read(folder, FLAGS, absent="unknown").unknown["b.jpg"] == set()


def test_rows_with_a_verdict(folder):
    reading = read(
        folder, "ImageID,Source,LabelName,Confidence\na,human,cat,1\na,human,dog,0\nb,human,dog,1\n"
    )
    assert reading.present == {"a.jpg": {"cat"}, "b.jpg": {"dog"}}
    assert reading.unknown == {"a.jpg": set(), "b.jpg": {"cat"}}


def test_a_split_column_is_kept_and_a_train_is_a_label(folder):
    reading = read(folder, "image,label,split\na.jpg,train,Train\nb.jpg,bus,val\nc.jpg,train,test\n")
    assert reading.splits == {"train": ["a.jpg"], "validation": ["b.jpg"], "test": ["c.jpg"]}
    assert reading.labels == ["bus", "train"]


@pytest.mark.parametrize(
    ("text", "option", "value", "labels"),
    [
        (
            "image,tags\na.jpg,traffic light\nb.jpg,traffic sign\n",
            "label_separator",
            "none",
            {"traffic light"},
        ),
        ('image,tags\na.jpg,"red, dark;hat"\n', "label_separator", ";", {"red, dark", "hat"}),
        ("image,animal,place\na.jpg,cat,home\n", "label_columns", ("animal",), {"cat"}),
        ("image,cat,dog\na.jpg,1,-1\nb.jpg,0,1\n", "unknown_value", "-1", {"cat"}),
        ("image,label,Confidence\na.jpg,cat,0.4\na.jpg,dog,0.1\n", "min_confidence", 0.3, {"cat"}),
        ("image,label,confidence\na.jpg,cat,90\na.jpg,dog,10\n", "min_confidence", 50, {"cat"}),
        ('image,labels\na.jpg,"[0.1, 0.8]"\n', "min_confidence", 0.5, {"1"}),
        ("image,labels\na.jpg,-1 1 0\n", "unknown_value", "-1", {"1"}),
        ("image,labels\na.jpg,011\nb.jpg,100\n", "label_separator", "none", {"011"}),
        ("image,label,score\na.jpg,cat,0.9\na.jpg,dog,0.02\n", "min_confidence", 0.5, {"cat"}),
        (
            'image,labels\na.jpg,"{""animal"":1,""b"":[]}"\n',
            "label_separator",
            "none",
            {'{"animal":1,"b":[]}'},
        ),
        ("Datei,Tier\na.jpg,Bär\n".encode("cp1252"), "encoding", "cp1252", {"Bär"}),
        ("image\tlabel\na.jpg\t猫\n".encode("utf-16"), "encoding", "utf-16", {"猫"}),
        ("image,label\na.jpg,cat\n".encode("utf-16-le"), "encoding", "utf-16-le", {"cat"}),
    ],
)
def test_two_readings_name_the_flag_that_settles_it(folder, text, option, value, labels):
    for source in (write(folder / "labels.csv", text), folder):
        with pytest.raises(UserError, match=rf"labels\.csv.*--{option}"):
            Reading(source)
        assert Reading(source, **{option: value}).present["a.jpg"] == labels


def test_the_image_column_can_be_named(folder):
    text = "before,after,label\na.jpg,b.jpg,cat\n"
    assert read(folder, text, image_column="after").present == {"b.jpg": {"cat"}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "the file is empty"),
        ("image,labels\n", "no rows"),
        ("image\na.jpg\n", "gives no labels"),
        (FLAGS.replace("b.jpg,0", "b.jpg,maybe"), "line 3: 'maybe'"),
        (FLAGS.replace("b.jpg,0", "b.jpg,0,0"), "line 3: 4 cells"),
        (FLAGS.replace("b.jpg", ""), "line 3: the row names no image"),
        (FLAGS.replace("dog", "cat"), "two columns are called 'cat'"),
        (FLAGS.partition("\n")[2], "no header"),
        ("image,labels\na.jpg,0 1 1\nb.jpg,0 1 0\nc.jpg,1 0\n", "c.jpg: 2 value"),
        ('image,labels,note\na.jpg,"a "big" cat",x\n', "line 2: not valid CSV"),
        ("TRAIN,a.jpg,cat\nb.jpg,dog\nTEST,c.jpg,dog\n", "line 2: 'b.jpg' is no split"),
        (LISTS.replace("cat", '"cat'), "line 2: not valid CSV"),
        ("image,label,split\na.jpg,cat,train\nb.jpg,cat,tset\n", "line 3: 'tset' is no split"),
    ],
)
def test_faults_are_named(folder, text, message):
    with pytest.raises(UserError, match=message):
        read(folder, text)


def test_formulas_are_escaped():
    assert [escape_cell(text) for text in ("=1+1", "-a.jpg", "@x", "'=1", "it's")] == [
        *("'=1+1", "'-a.jpg", "'@x", "''=1", "it's")
    ]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.text("ab01 ;,|'\"=-[]{}", min_size=1).map(str.strip).filter(bool), min_size=1, unique=True)
)
def test_written_tags_read_back(folder, names):
    tags = {"a.jpg": names, "b.jpg": names[:1], "c.jpg": []}
    with open(folder / "tags.csv", "w", newline="") as file:
        rows = [[image, join_labels(labels), *["1.0"] * len(names)] for image, labels in tags.items()]
        header = ["image", "labels", *(f"score:{name}" for name in names)]
        csv.writer(file).writerows([map(escape_cell, row) for row in [header, *rows]])
    reading = Reading(folder / "tags.csv")
    assert (reading.labels, reading.present) == (names, {image: set(tags[image]) for image in tags})


def test_spellings_that_look_the_same_are_one_label(folder):
    text = "image,labels\na.jpg,Ba\u0308r;red\xa0fox\nb.jpg,B\xe4r;red fox\n"
    assert read(folder, text).labels == ["Bär", "red fox"]


def test_an_empty_column_is_a_label_not_yet_judged(folder):
    reading = read(folder, "image,cat,dog,notes,weight\na.jpg,1e0,,,0.5\nb.jpg,0,,,2.5\n")
    assert reading.labels == ["cat", "dog"]
    assert [item.labels.tolist() for item in reading.items] == [[1, -1], [0, -1]]


def test_a_title_that_reads_like_a_header(folder):
    assert read(folder, "Photos,\nBild,🐱\na.jpg,1\nb.jpg,0\n").present == {"a.jpg": {"🐱"}, "b.jpg": set()}


@pytest.mark.parametrize(
    "form",
    [
        '"[{}, {}, {}]"',
        "[{} {} {}]",
        "[{}. {}. {}.]",
        '"[np.int64({}), np.int64({}), np.int64({})]"',
        '"({}, {}, {})"',
        "{} {} {}",
        "{}.0 {}.0 {}.0",
        "{};{};{}",
        '"tensor([{}, {}, {}])"',
    ],
)
def test_a_vector_in_a_cell_is_read_by_position(folder, form):
    reading = read(
        folder, f"image,label\na.jpg,{form.format(0, 1, 1)}\nb.jpg,{form.format(0, 0, 0)}\nc.jpg,\n"
    )
    assert reading.labels == ["0", "1", "2"]
    assert [item.labels.tolist() for item in reading.items] == [[0, 1, 1], [0, 0, 0], [-1, -1, -1]]


def test_lists_of_class_numbers_are_no_vectors(folder):
    assert read(folder, "image,labels\na.jpg,0 1\nb.jpg,1\n").present == {"a.jpg": {"0", "1"}, "b.jpg": {"1"}}


def test_a_high_confidence_beside_0_and_1(folder):
    reading = read(folder, "ImageID,LabelName,Confidence\na,cat,1\na,dog,0\nb,dog,0.9\n")
    assert [item.labels.tolist() for item in reading.items] == [[1, 0], [-1, 1]]


@pytest.mark.parametrize("order", ["{0},{1},{2}", "{0},{2},{1}", "{2},{0},{1},,"])
def test_stray_quotes_do_no_harm_in_a_column_that_is_not_read(folder, order):
    rows = [
        ("image", "labels", "caption"),
        ("a.jpg", '"cat,dog"', '"A box marked "fragile", on a table."'),
        ("b.jpg", "dog", '"Two\nlines."'),
        ("c.jpg", "", '"It reads "stop""'),
    ]
    assert read(folder, "\n".join(order.format(*row) for row in rows)).present == EXPECTED


def test_empty_cells_are_noes_on_request(folder):
    reading = read(
        folder, "image,cat,dog\na.jpg,1.0,\nb.jpg,-1.0,0.0\n", unknown_value="-1", absent="negative"
    )
    assert [item.labels.tolist() for item in reading.items] == [[1, 0], [-1, 0]]


def test_unassigned_is_no_split_and_no_label(folder):
    reading = read(folder, "UNASSIGNED,a.jpg,cat\nTEST,b.jpg,dog\n")
    assert (reading.labels, reading.splits) == (["cat", "dog"], {"train": ["a.jpg"], "test": ["b.jpg"]})
    assert "no split go to train: images/a.jpg" in reading.said
    assert read(folder, "TRAIN,a.jpg,cat\n").labels == ["cat"]


def test_a_small_file_with_only_the_classes_0_and_1_follows_the_other(folder):
    write(folder / "train.csv", "image,label\na.jpg,2\nb.jpg,3\n")
    write(folder / "val.csv", "image,label\nc.jpg,1\n")
    assert Reading(folder).labels == ["1", "2", "3"]


def test_a_label_column_of_0_and_1_holds_classes_on_request_or_with_a_row_for_each(folder):
    assert read(folder, "image,label\na.jpg,0\nb.jpg,1\n", label_separator="none").labels == ["0", "1"]
    assert read(folder, "image,label\na.jpg,0\na.jpg,1\n").present == {"a.jpg": {"0", "1"}}


def test_bucket_addresses_under_a_header_are_a_table(folder):
    assert read(folder, LISTS.replace("\n", "\ngs://bucket/", 3)).present == EXPECTED
