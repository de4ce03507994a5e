import pytest

from laso_tf.errors import UserError
from laso_tf.operators import expressions
from laso_tf.operators.expressions import Operation, Words, parse

SETS = {"a": {1, 2, 3}, "b": {2, 3, 4}, "c": {3, 5}}
METHODS = {"union": set.union, "intersection": set.intersection, "subtraction": set.difference}


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("a", {1, 2, 3}),
        ("a - (b & c)", {1, 2}),
        ("a - b & c", {1, 2}),
        ("a - b | c", {1, 3, 5}),
        ("a - (b|c)", {1}),
        ("a - c - b", {1}),
        ("a + c - b", {1, 5}),
        ("((a∪c))−b∩c", {1, 2, 5}),
    ],
)
def test_precedence(text, result):
    assert expressions.evaluate(parse(text), SETS.get, lambda name, a, b: METHODS[name](a, b)) == result


def test_odd_names():
    assert parse("IMG-1.jpg -'my (2).jpg'") == Operation("subtraction", "IMG-1.jpg", "my (2).jpg")
    text = r""""a ""b"" & c.jpg" | bob's.jpg | C:\x\猫.png | bob's.jpg"""
    assert expressions.names(parse(text)) == ['a "b" & c.jpg', "bob's.jpg", r"C:\x\猫.png"]


def test_words():
    assert parse("{a (big) cat - & }-{dog}") == Operation(
        "subtraction", Words("a (big) cat - &"), Words("dog")
    )
    mixed = parse("{7F2A}.jpg + a+b.jpg + { bob's  dog } + '{x}' + {bob's dog}")
    assert expressions.names(mixed) == ["{7F2A}.jpg", "a+b.jpg", "{x}"]
    assert expressions.words(mixed) == ["bob's dog"]


@pytest.mark.parametrize(
    ("text", "position", "cause"),
    [
        ("", 1, "name"),
        ("a &", 4, "name"),
        ("a | | b", 5, "name"),
        ("(a | b", 7, "is missing"),
        ("a) - b", 2, "closes nothing"),
        ("my photo.jpg", 4, "quotes"),
        ("a - {b", 5, "brace is never closed"),
        ("a - { }", 5, "no words"),
        ("{a} {b}", 5, "is missing"),
        ('a - "b', 5, "never closed"),
        ("(" * 150 + "a" + ")" * 150, 102, "limit"),
    ],
)
def test_an_error_gives_its_position(text, position, cause):
    with pytest.raises(UserError, match=f"At character {position} .*{cause}") as caught:
        parse(text)
    assert str(caught.value).endswith("\n  " + " " * (position - 1) + "^")
