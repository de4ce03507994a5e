"""How many CPUs to keep busy: those that this process may run on, within its container's quota, or the user's count."""

import contextlib
import functools
import math
import os
import pathlib

from laso_tf.errors import UserError

VARIABLE = "LASO_CPUS"
_MEMBERSHIPS, _CGROUPS = pathlib.Path("/proc/self/cgroup"), pathlib.Path("/sys/fs/cgroup")
_chosen: int | None = None


def count() -> int:
    """Hyper-threads count. More threads than a quota allows would have the kernel pause them all, in turns."""
    if _chosen:
        return _chosen
    if given := os.environ.get(VARIABLE, "").strip():
        if not (given.isascii() and given.isdecimal() and int(given)):
            raise UserError(f"{VARIABLE} is {given!r}. Set it to a number of CPUs, such as 2, or unset it.")
        return min(int(given), visible())
    return min(visible(), _quota() or visible())


def visible() -> int:
    """What libraries take by default: the CPUs of the process's affinity."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def set_cpus(number: int | None) -> None:
    """Keeps laso to this many CPUs, as `--cpus` does. None undoes that. Call it before any image or text is read."""
    global _chosen
    if number is not None and not (isinstance(number, int) and number > 0):
        raise UserError(f"{number!r} is not a number of CPUs. Give 1 or more, or None for all.")
    _chosen = number and min(number, visible())
    from laso_tf import blas

    blas.limit_threads(count())


@functools.cache
def _quota() -> int | None:
    """The least quota of the process's control group and of those above it, in whole CPUs, rounded up."""
    try:
        memberships = _MEMBERSHIPS.read_text(errors="surrogateescape").splitlines()
    except OSError:  # Only Linux has them.
        return None
    quotas = []
    for _, controllers, path in (line.split(":", 2) for line in memberships):
        if not controllers:  # Version 2.
            root, names = _CGROUPS, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            root, names = _CGROUPS / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # A container may have its own group mounted as the root, though the path names it as the host does.
        group = pathlib.PurePosixPath(path.lstrip("/"))
        for folder in group, *group.parents:
            with contextlib.suppress(FileNotFoundError, PermissionError):
                quota, period = " ".join((root / folder / name).read_text() for name in names).split()
                if quota not in ("max", "-1"):
                    quotas.append(math.ceil(int(quota) / int(period)))
    return min(quotas, default=None)
