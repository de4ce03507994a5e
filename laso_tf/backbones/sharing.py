"""Divides the extraction of features among several machines, each with its own store."""

import io
import json
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING

import numpy as np

from laso_tf.backbones.running import Result

if TYPE_CHECKING:
    from laso_tf.cluster import Cluster

Computed = dict[str, Result]
"""By digest."""
Awaited = Callable[[], Computed]


def begin_together(
    cluster: "Cluster", held: Collection[str], missing: Sequence[str], begin: Callable[[list[str]], Awaited]
) -> Awaited:
    """Starts on this worker's share, and gives a function that waits for all the features of `missing`.

    Every worker must call both, in the same order. `held` are the digests of the images that this one has.
    """
    lists = [json.loads(message) for message in cluster.exchange(json.dumps([list(held), missing]).encode())]
    everywhere = set.intersection(*(set(has) for has, _ in lists))
    wanted = sorted(everywhere & {digest for _, lacks in lists for digest in lacks})
    own_share = begin(wanted[cluster.rank :: cluster.workers])
    not_shared = begin([digest for digest in missing if digest not in everywhere])

    def wait() -> Computed:
        found = own_share()
        for message in cluster.exchange(pack(found)) if wanted else ():
            found |= _unpack(message)
        found |= not_shared()
        found |= begin([digest for digest in missing if digest not in found])()  # Unreadable elsewhere.
        return {digest: found[digest] for digest in missing}

    return wait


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
