"""Signs of mode collapse in one operator: it retrieves few images, or its result ignores an input."""

import numpy as np

from laso_tf.evaluation import protocols
from laso_tf.evaluation.protocols import Operator, ScoredImages

QUERIES = 1000


def measure(pool: ScoredImages, operator: Operator, rng: np.random.Generator) -> dict[str, float]:
    """On `authors` pairs, whose intersections are not empty. It gives nothing if there are none.

    Returns:
        queries, images: how many queries were made, and how many images they could retrieve.
        distinct: how many different images were the nearest.
        top_share: the share of the queries that retrieve the one image retrieved most.
        sensitivity_a, sensitivity_b: how far the result moves when that input is replaced by another image, over
            how far the input moved. Each distance is a root mean square.
    """
    sources = protocols.draw_pairs("authors", pool.labels, QUERIES, rng)
    if not len(sources):
        return {}
    counts = np.bincount(pool.retrieve(operator, sources, 1)[:, 0])
    a, b = pool.features[sources.T]
    other = pool.features[rng.integers(len(pool.features), size=len(sources))]
    result = operator(a, b)
    return {
        "queries": len(sources),
        "images": len(pool.features),
        "distinct": int(np.count_nonzero(counts)),
        "top_share": float(counts.max() / len(sources)),
        "sensitivity_a": _ratio(operator(other, b) - result, other - a),
        "sensitivity_b": _ratio(operator(a, other) - result, other - b),
    }


def _ratio(output_change: np.ndarray, input_change: np.ndarray) -> float:
    """0 if the inputs themselves are all alike."""
    moved = float(np.linalg.norm(input_change))
    return float(np.linalg.norm(output_change)) / moved if moved else 0.0
