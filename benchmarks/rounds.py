"""Compares rates in short rounds that take turns, so that a machine's slow spells fall on both sides alike."""

import contextlib
import dataclasses
import pathlib
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from laso_tf import progress
from laso_tf.runs.results import Estimate

Round = Callable[[], float]
"""Does one round of some work, and gives how much of it was done in a second."""


@dataclasses.dataclass(frozen=True)
class Setting:
    """What the rows are measured with. `work` is an empty folder, `photos` are JPEG files, `count` to a round."""

    work: pathlib.Path
    photos: list[pathlib.Path]
    count: int
    run: str
    peer_python: str
    rounds: int
    engine: str
    earlier_laso: str


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def compare(work: str, ours: Round, peers: Mapping[str, Round], rounds: int) -> Iterator[str]:
    """A table's line for each peer: geometric means, and the ratio's 95% interval. A first round warms up."""
    sides = [ours, *peers.values()]
    logs = np.empty((1 + rounds, len(sides)))
    for number in progress.bar(range(1 + rounds), work, leave=False):
        for side in np.roll(np.arange(len(sides)), number):
            logs[number, side] = np.log(sides[side]())
    rates = np.exp(logs[1:].mean(axis=0))
    for side, peer in enumerate(peers, 1):
        gain = Estimate.of_samples(logs[1:, 0] - logs[1:, side])
        ratio, low, high = np.exp(gain.value + np.array([0, -1, 1]) * gain.ci95)
        yield f"| {work} | {rates[0]:.3g} | {peer} | {rates[side]:.3g} | {ratio:.2f} ({low:.2f} to {high:.2f}) |"


@contextlib.contextmanager
def torch_peer(setting: Setting, *arguments: object) -> Iterator[Round]:
    """A process of torch_peers.py, which sleeps between its rounds."""
    command = [setting.peer_python, pathlib.Path(__file__).with_name("torch_peers.py"), *map(str, arguments)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:

        def one_round() -> float:
            print(file=peer.stdin, flush=True)
            if not (line := peer.stdout.readline()):
                raise SystemExit(
                    "The PyTorch peer stopped. Give --peer_python a Python that has its packages."
                )
            return float(line)

        peer.stdout.readline()  # It prints a line once it has loaded.
        yield one_round
