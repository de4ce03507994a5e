"""Says in words when learned operators have collapsed, from the signs that `evaluate` measures."""

from collections.abc import Iterator
from typing import Any

from laso_tf.runs.results import Row, select

_ENOUGH_IMAGES = 20  # Among fewer, even a sound operator retrieves the same ones again and again.
_TOP_SHARE = 0.5
_FEW = 0.05  # Of the images that the queries could have retrieved.
_INSENSITIVE = 0.02
_QUERIES = 1000  # Past this, more queries find few more images.


def findings(content: dict[str, Any]) -> list[str]:
    """A clause for each operator of an `evaluate.json` that has collapsed."""
    if "collapse" not in content:
        return list(_from_diversity(content))
    rows = content["collapse"]
    if rows and not any(row["sensitivity_a"] or row["sensitivity_b"] for row in rows):
        return ["the backbone gives every image the same features"]
    found = []
    for learned in select(rows, method="learned"):
        (analytic,) = select(rows, method="analytic", operation=learned["operation"])
        if signs := [*_of_inputs(learned), *_of_retrieval(learned, analytic)]:
            found.append(f"the learned {learned['operation']} {', and '.join(signs)}")
    return found


def warning(name: str, clauses: list[str]) -> str:
    return f"Mode collapse in {name}: {'; '.join(clauses)}." if clauses else ""


def _of_inputs(row: Row) -> Iterator[str]:
    first, second = row["sensitivity_a"], row["sensitivity_b"]
    if max(first, second) < _INSENSITIVE:
        yield "gives almost the same result whatever its inputs"
    elif min(first, second) < _INSENSITIVE * max(first, second):
        yield f"ignores its {'first' if first < second else 'second'} input"


def _of_retrieval(learned: Row, analytic: Row) -> Iterator[str]:
    if not _retrieves_few(learned):
        return
    found = f"retrieves only {learned['distinct']} images in {learned['queries']:,} queries"
    if learned["top_share"] > _TOP_SHARE:
        found = f"retrieves one image for {learned['top_share']:.0%} of the queries"
    if _retrieves_few(analytic):
        yield f"{found} (the analytic form is little better, so look to the features)"
    else:
        yield f"{found} (the analytic form spreads them over {analytic['distinct']:,})"


def _retrieves_few(row: Row) -> bool:
    is_few = row["distinct"] < _FEW * min(row["queries"], row["images"])
    return bool(row["images"] >= _ENOUGH_IMAGES and (is_few or row["top_share"] > _TOP_SHARE))


def _from_diversity(content: dict[str, Any]) -> Iterator[str]:
    """Older results count only what the three operators retrieve together."""
    images = content["images"]["count"]
    for row in select(content["diversity"], labels="seen") if images >= _ENOUGH_IMAGES else ():
        if row["distinct"] < _FEW * min(row["queries"], images, _QUERIES):
            yield f"all {row['queries']:,} queries retrieve only {row['distinct']} of the {images:,} images"
