"""The search view: words and images joined by signs, with relevance feedback ("more" and "fewer like this")."""

import dataclasses
import itertools
import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from laso_tf.backbones import text
from laso_tf.backbones.backbone import Backbone
from laso_tf.data.refs import file_key
from laso_tf.errors import UserError
from laso_tf.labelling.pool import Pool
from laso_tf.labelling.scores import deciding_labels, related_predictor
from laso_tf.operators import expressions
from laso_tf.operators.expressions import Expression, Term, Words
from laso_tf.searching.index import Match
from laso_tf.tagger import labels as label_values
from laso_tf.tagger.labels import Label
from laso_tf.tagger.prediction import FittedLabel, Overrides, Predictor
from laso_tf.tagger.record import Record
from laso_tf.tagger.tagger import Tagger

SHOWN = 200
# A dash or a bar is a sign unless it lies inside a word, as in `t-shirt`. A plus is, unless it is doubled.
_SIGN = re.compile(r"((?<!\S)[-‐–—|]+|[-‐–—|]+(?!\S)|(?<!\+)\+(?!\+)|[−∪∩])")
_NOTHING_TO_SUBTRACT_FROM = "There is nothing to take that away from. First give words or an image to find."
_INTERSECTED_WORDS = (
    "∩ keeps what two images share, so it does not join words. To find both things, use + or ∪."
)


def expression_of(typed: str, terms: Sequence[str], label_names: Collection[str] = ()) -> Expression | None:
    """Joins typed words, such as `dog + beach -leash`, and `terms`: images' digests, each after its sign.

    Words need no braces. A label's whole name means that label, whatever signs it holds.
    """
    typed = typed.strip()
    if label_values.folded(typed) in map(label_values.folded, label_names) and not {"{", "}"} & set(typed):
        typed = f"{{{typed}}}"
    elif "{" not in typed:
        typed = _with_braces(typed)
    if typed:
        parts = [f"({typed})", *terms] if terms else [typed]
    elif terms and expressions.SIGNS.get(terms[0]) == "subtraction":
        raise UserError(_NOTHING_TO_SUBTRACT_FROM)
    else:
        parts = list(terms[1:])
    if not parts:
        return None
    expression = expressions.parse(" ".join(parts))
    expressions.evaluate(expression, lambda term: isinstance(term, Words), _has_words)
    return expression


def in_words(expression: Expression) -> str:
    """How a query of several words was read, or "" for any other."""
    if expressions.names(expression) or len(expressions.words(expression)) < 2:
        return ""

    def quoted(term: Term) -> str:
        return f"“{term.text if isinstance(term, Words) else term}”"

    def joined(operation: str, left: str, right: str) -> str:
        right = f"({right})" if right.count("“") > 1 else right
        return f"{left} {'without' if operation == 'subtraction' else 'with'} {right}"

    return expressions.evaluate(expression, quoted, joined)


def search(
    pool: Pool, tagger: Tagger, expression: Expression | None, more: Sequence[str], less: Sequence[str]
) -> tuple[list[Match], list[str]]:
    """The best matches, without the query's own, and words for what its images hold.

    Words that name a label of the tagger mean that label.
    """
    index = pool.index
    query = None
    query_rows = {}
    if expression is not None:
        with tagger.reading() as record:
            language = record.language
            named = (label_values.named(record.labels(), words) for words in expressions.words(expression))
            labels = list(filter(None, named))
            predictor = _predictor_of(record, pool.extractor.backbone, labels) if labels else None
        query_rows = {digest: pool.find(digest) for digest in expressions.names(expression)}
        features = {digest: index.features([row]) for digest, row in query_rows.items()}
        query = index.query(expression, features, predictor, language)
    liked = [pool.find(digest) for digest in more]
    disliked = [pool.find(digest) for digest in less]
    query = index.steered(query, liked, disliked)
    gone = np.flatnonzero(pool.copies[: len(pool)] == 0).tolist()
    matches = index.search(query, SHOWN, [*query_rows.values(), *liked, *disliked, *gone])
    can_explain = index.vocabulary and (query_rows or liked)
    return matches, index.explain(query) if can_explain else []


def understood(pool: Pool, tagger: Tagger, name: str) -> list[str]:
    """How a new label of this name would be understood: the English words that lie nearest."""
    with tagger.reading() as record:
        label_text = text.LabelText(name, language=record.language)
    backbone = pool.extractor.backbone
    (embedding,) = text.TextEncoder(backbone, pool.extractor.store).embed_labels([label_text])
    return text.nearest_words(backbone, embedding, label_text)


def browse(pool: Pool, part: str, seed: int) -> list[int]:
    """Random rows whose file names hold `part`, to start from."""
    wanted = part.strip().casefold()
    shuffled = np.random.default_rng(seed).permutation(len(pool)).tolist()
    matching = (row for row in shuffled if pool.copies[row] and wanted in pool.name(row).casefold())
    return list(itertools.islice(matching, SHOWN))


def _predictor_of(record: Record, backbone: Backbone, labels: Sequence[Label]) -> Predictor:
    """Of these labels and their `deciding_labels` alone. What answers for other labels imply is filled in."""
    fitted: dict[str, FittedLabel] = {}
    answers = {}
    for label in labels:
        related = related_predictor(record, backbone, label)
        explicit = {id_: record.explicit_answers(id_) for id_ in related.ids}
        answers[label.id] = dataclasses.replace(related, overrides=_overrides(explicit)).answers(label.id)
        deciding = {each.id for each in deciding_labels(record.relations(), label)}
        fitted |= {each.label.id: each for each in related.fitted if each.label.id in deciding}
    return dataclasses.replace(related, fitted=list(fitted.values()), overrides=_overrides(answers))


def _overrides(answers: Mapping[str, Mapping[str, bool]]) -> Overrides:
    answers = {
        id_: {file_key(digest): said for digest, said in each.items()} for id_, each in answers.items()
    }
    return Overrides(answers, set[str]().union(*answers.values()))


def _with_braces(typed: str) -> str:
    """A sign with no words after it is still being typed, and is left out."""
    parts: list[str] = []
    sign = "+"
    for position, piece in enumerate(_SIGN.split(typed)):
        if position % 2:
            sign = piece[0] if piece[0] in "+|∪∩" else "-"
        elif piece.strip():
            if sign == "-" and not parts:
                raise UserError(_NOTHING_TO_SUBTRACT_FROM)
            parts += [sign, f"{{{piece.strip()}}}"]
    return " ".join(parts[1:])


def _has_words(operation: str, left: bool, right: bool) -> bool:
    if operation == "intersection" and (left or right):
        raise UserError(_INTERSECTED_WORDS)
    return left or right
