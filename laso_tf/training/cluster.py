"""The devices and machines that train together."""

import dataclasses
import os
from typing import Any

import tensorflow as tf

from laso_tf.errors import UserError


@dataclasses.dataclass(frozen=True)
class Cluster:
    """A distribution strategy, and whether this process is the one that writes."""

    strategy: Any
    is_chief: bool = True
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
                    chief = ("chief" if "chief" in jobs else "worker", 0)
                    is_chief = (resolver.task_type, resolver.task_id) == chief
                    return cls(tf.distribute.MultiWorkerMirroredStrategy(resolver), is_chief, workers)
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

    def gather(self, value: int) -> list[int]:
        """Every replica's value. It waits for all the workers, so it also serves as a barrier."""
        if self.workers == 1:
            return [value]
        values = self.strategy.run(lambda: tf.constant([value], tf.int64))
        return list(self.strategy.gather(values, axis=0).numpy())
