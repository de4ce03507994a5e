"""Says in words when learned operators have collapsed, from the signs that `evaluate` measures."""

from collections.abc import Iterator, Sequence
from typing import Any

from laso_tf.runs.results import Row, select

_ENOUGH_IMAGES = 20  # Among fewer, even a sound operator retrieves the same ones again and again.
_TOP_SHARE = 0.5
_FEW = 0.05  # Of the images that the queries could have retrieved.
_INSENSITIVE = 0.02
_QUERIES = 1000  # Past this, more queries find few more images.


def findings(content: dict[str, Any]) -> list[str]:
    """A clause for each sign of collapse in an `evaluate.json`."""
    if "collapse" not in content:
        return list(_from_diversity(content))
    rows = content["collapse"]
    if rows and not any(row["sensitivity_a"] or row["sensitivity_b"] for row in rows):
        return ["the backbone gives every image the same features"]
    return [*filter(None, map(_of_inputs, select(rows, method="learned"))), *_of_retrieval(rows)]


def warning(name: str, clauses: list[str]) -> str:
    return f"Mode collapse in {name}: {'; '.join(clauses)}." if clauses else ""


def _of_inputs(row: Row) -> str:
    first, second, name = row["sensitivity_a"], row["sensitivity_b"], f"the learned {row['operation']}"
    if max(first, second) < _INSENSITIVE:
        return f"{name} gives almost the same result whatever its inputs"
    if min(first, second) < _INSENSITIVE * max(first, second):
        return f"{name} ignores its {'first' if first < second else 'second'} input"
    return ""


def _of_retrieval(rows: Sequence[Row]) -> Iterator[str]:
    """One clause for all the operators that retrieve few images."""
    if not (learned := list(filter(_retrieves_few, select(rows, method="learned")))):
        return
    analytic = [select(rows, method="analytic", operation=row["operation"])[0] for row in learned]

    def each(chosen: Sequence[Row], key: str, form: str = "") -> str:
        return " / ".join(format(row[key], form) for row in chosen)

    yield (
        f"{learned[0]['queries']:,} queries by the learned {each(learned, 'operation')} retrieve only "
        f"{each(learned, 'distinct')} of the images (analytic: {each(analytic, 'distinct')}), "
        f"and {each(learned, 'top_share', '.0%')} of them the very same one"
    )
    if all(map(_retrieves_few, analytic)):
        yield "the analytic forms do little better, so look to the features"


def _retrieves_few(row: Row) -> bool:
    is_few = row["distinct"] < _FEW * min(row["queries"], row["images"])
    return bool(row["images"] >= _ENOUGH_IMAGES and (is_few or row["top_share"] > _TOP_SHARE))


def _from_diversity(content: dict[str, Any]) -> Iterator[str]:
    """Older results count only what the three operators retrieve together."""
    images = content["images"]["count"]
    for row in select(content["diversity"], labels="seen") if images >= _ENOUGH_IMAGES else ():
        if row["distinct"] < _FEW * min(row["queries"], images, _QUERIES):
            yield f"all {row['queries']:,} queries retrieve only {row['distinct']} of the {images:,} images"
