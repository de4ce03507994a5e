"""The devices and machines that work together."""

import contextlib
import dataclasses
import os
from typing import Any

import numpy as np
import tensorflow as tf

from laso_tf.engines import runtime
from laso_tf.errors import UserError


def mirrored_strategy(devices: int | None = None) -> tf.distribute.MirroredStrategy:
    """A `MirroredStrategy` on that many GPUs, by default all. With no GPU, the CPU is split into that many devices.

    TensorFlow can split it only before it has run anything, so make the first call at the start of a program.
    """
    if devices is not None and devices < 1:
        raise UserError(f"Training needs at least one device, not {devices}.")
    if gpus := tf.config.get_visible_devices("GPU") and tf.config.list_logical_devices("GPU"):
        if (devices or 0) > len(gpus):
            raise UserError(f"{devices} devices were asked for, and TensorFlow sees {len(gpus)} GPU(s).")
        return tf.distribute.MirroredStrategy(gpus[:devices])
    count = devices or 1
    if count > 1:
        with contextlib.suppress(RuntimeError):  # TensorFlow has started, perhaps with enough devices.
            tf.config.set_logical_device_configuration(
                tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * count
            )
    if len(cpus := tf.config.list_logical_devices("CPU")) < count:
        raise UserError(
            f"TensorFlow has started with {len(cpus)} CPU device(s), and cannot make {count} now. Restart Python, "
            f"and call laso_tf.mirrored_strategy({count}) before any other TensorFlow work."
        )
    return tf.distribute.MirroredStrategy(cpus[:count], tf.distribute.ReductionToOneDevice())


@dataclasses.dataclass(frozen=True)
class Cluster:
    """A distribution strategy, and this process's place among the workers. The first is the chief."""

    strategy: Any
    rank: int = 0
    workers: int = 1

    @classmethod
    def detect(cls, devices: int | None = None) -> "Cluster":
        """The workers that `TF_CONFIG` names, if several; otherwise this machine's `mirrored_strategy`."""
        runtime.has_gpu()  # It says so if there is a GPU that TensorFlow cannot use.
        if os.environ.get("TF_CONFIG"):
            try:
                resolver = _Resolver()
                rank, workers = resolver.place()
                if workers > 1 and devices:
                    raise UserError("Each worker of TF_CONFIG uses all its devices. Leave out --devices.")
                if workers > 1:
                    return cls(tf.distribute.MultiWorkerMirroredStrategy(resolver), rank, workers)
            except (AttributeError, TypeError, ValueError) as error:
                raise UserError(f"TF_CONFIG describes no cluster ({error}). Mend it or unset it.") from error
        return cls(mirrored_strategy(devices))

    @property
    def devices(self) -> dict[str, Any]:
        """The strategy's name, the number of workers, and each one's devices, as `run.json` has them."""
        specs = map(tf.DeviceSpec.from_string, self.strategy.extended.worker_devices)
        return {
            "strategy": type(self.strategy).__name__.replace("CollectiveAllReduce", "MultiWorkerMirrored"),
            "workers": self.workers,
            "names": [f"{spec.device_type}:{spec.device_index}" for spec in specs],
        }

    def __str__(self) -> str:
        devices = self.devices
        where = f" on each of {self.workers} workers" if self.workers > 1 else ""
        return f"{', '.join(devices['names'])}{where}, under {devices['strategy']}"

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


class _Resolver(tf.distribute.cluster_resolver.TFConfigClusterResolver):
    """`TF_CONFIG` with only the jobs that share the work. `master` is an older name for `chief`."""

    task_type: str | None

    def __init__(self) -> None:
        super().__init__()
        if self.task_type == "master":
            self.task_type = "chief"

    def cluster_spec(self) -> tf.train.ClusterSpec:
        jobs = super().cluster_spec().as_dict()
        chiefs = [*jobs.get("chief", ()), *jobs.get("master", ())]
        if len(chiefs) > 1:
            raise ValueError("it has more than one chief or master")
        working = {"chief": chiefs, "worker": jobs.get("worker")}
        return tf.train.ClusterSpec({job: tasks for job, tasks in working.items() if tasks})

    def place(self) -> tuple[int, int]:
        """This task's rank, and the number of tasks that work."""
        jobs = self.cluster_spec().as_dict()
        tasks = [(job, index) for job in sorted(jobs) for index in range(len(jobs[job]))]
        if self.task_type not in (None, "chief", "worker"):
            raise UserError(
                f"TF_CONFIG makes this task a `{self.task_type}`, and laso has work only for a chief and workers. "
                "Leave that job out of the cluster."
            )
        if (self.task_type, self.task_id) in tasks:
            return tasks.index((self.task_type, self.task_id)), len(tasks)
        if len(tasks) > 1 or (tasks and self.task_type):
            raise ValueError("its `task` is not one of its `cluster`")
        return 0, 1
