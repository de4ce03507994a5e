"""The devices and machines that work together."""

import dataclasses
import os
from typing import Any

import numpy as np
import tensorflow as tf

from laso_tf.errors import UserError


@dataclasses.dataclass(frozen=True)
class Cluster:
    """A distribution strategy, and this process's place among the workers. The first is the chief."""

    strategy: Any
    rank: int = 0
    workers: int = 1

    @classmethod
    def detect(cls) -> "Cluster":
        """The workers that `TF_CONFIG` names, if several; otherwise every GPU here; otherwise the CPU."""
        if os.environ.get("TF_CONFIG"):
            try:
                resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
                jobs = resolver.cluster_spec().as_dict()
                workers = len(jobs.get("chief", ())) + len(jobs.get("worker", ()))
                if workers > 1:
                    rank = resolver.task_id + (resolver.task_type == "worker" and "chief" in jobs)
                    return cls(tf.distribute.MultiWorkerMirroredStrategy(resolver), rank, workers)
            except (AttributeError, TypeError, ValueError) as error:
                raise UserError(f"TF_CONFIG describes no cluster ({error}). Mend it or unset it.") from error
        if tf.config.list_logical_devices("GPU"):
            return cls(tf.distribute.MirroredStrategy())
        return cls.of_cpus(1)

    @classmethod
    def of_cpus(cls, count: int) -> "Cluster":
        """On logical CPU devices, which stand in for GPUs in tests."""
        devices = [f"/cpu:{index}" for index in range(count)]
        return cls(tf.distribute.MirroredStrategy(devices, tf.distribute.ReductionToOneDevice()))

    @property
    def replicas(self) -> int:
        return int(self.strategy.num_replicas_in_sync)

    @property
    def is_chief(self) -> bool:
        return self.rank == 0

    def exchange(self, message: bytes = b"") -> list[bytes]:
        """Every worker's message, by rank. It waits for all of them, so it also serves as a barrier."""
        if self.workers == 1:
            return [message]
        # Collectives take no bytes, so the message travels as 64-bit words, after its length.
        words = np.r_[len(message), np.frombuffer(message + bytes(-len(message) % 8), "<i8")]
        rest = self.strategy.gather(self.strategy.run(lambda: tf.constant(words)), axis=0).numpy()
        messages = []
        while len(rest):
            end = 1 + (rest[0] + 7) // 8
            messages.append(rest[1:end].astype("<i8").tobytes()[: rest[0]])
            rest = rest[end:]
        return messages[:: self.replicas // self.workers]

    def agree(self, value: int) -> bool:
        """Whether all the workers have this value."""
        return len(set(self.exchange(str(value).encode()))) == 1
