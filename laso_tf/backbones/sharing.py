"""Divides the extraction of features among several machines, each with its own store."""

import io
import json
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from laso_tf.cluster import Cluster

Computed = dict[str, dict[str, np.ndarray] | str]
"""By digest: the backbone's outputs, or the reason why there are none."""


def compute_together(
    cluster: "Cluster",
    held: Collection[str],
    missing: Sequence[str],
    compute: Callable[[list[str]], Computed],
) -> Computed:
    """Gives the features of `missing`. Every worker must call it, with the digests of the images that it has."""
    lists = [json.loads(message) for message in cluster.exchange(json.dumps([list(held), missing]).encode())]
    everywhere = set.intersection(*(set(has) for has, _ in lists))
    wanted = sorted(everywhere & {digest for _, lacks in lists for digest in lacks})
    found = compute(wanted[cluster.rank :: cluster.workers])
    for message in cluster.exchange(pack(found)) if wanted else ():
        found |= _unpack(message)
    # What is left was unreadable elsewhere, or is not there at all.
    found |= compute([digest for digest in missing if digest not in found])
    return {digest: found[digest] for digest in missing}


def pack(computed: Computed) -> bytes:
    readable = {digest: outputs for digest, outputs in computed.items() if not isinstance(outputs, str)}
    arrays = {
        f"{digest} {name}": array for digest, outputs in readable.items() for name, array in outputs.items()
    }
    packed = io.BytesIO()
    np.savez(packed, allow_pickle=False, **arrays)
    return packed.getvalue()


def _unpack(message: bytes) -> dict[str, dict[str, np.ndarray]]:
    features: dict[str, dict[str, np.ndarray]] = {}
    for key, array in np.load(io.BytesIO(message)).items():
        digest, name = key.split()
        features.setdefault(digest, {})[name] = array
    return features
