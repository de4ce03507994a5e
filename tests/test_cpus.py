import subprocess
import sys

import pytest

from laso_tf import UserError, cpus


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """One of 64 CPUs. It gives a function that writes the process's control groups."""

    def write(memberships, files):
        (tmp_path / "memberships").write_text(memberships)
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    monkeypatch.setattr(cpus, "_MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(cpus, "_CGROUPS", tmp_path)
    monkeypatch.setattr(cpus, "visible", lambda: 64)
    monkeypatch.delenv(cpus.VARIABLE, raising=False)
    cpus._quota.cache_clear()
    yield write
    cpus._quota.cache_clear()


@pytest.mark.parametrize(
    ("memberships", "files", "expected"),
    [
        ("0::/\n", {"cpu.max": "250000 100000"}, 3),
        ("0::/\n", {"cpu.max": "10000 100000"}, 1),
        ("0::/\n", {"cpu.max": "max 100000"}, 64),
        ("0::/\n", {"cpu.max": "9900000 100000"}, 64),
        ("0::/pod/job\n", {"pod/job/cpu.max": "800000 100000", "pod/cpu.max": "400000 100000"}, 4),
        (
            "2:cpu,cpuacct:/docker/a\n0::/\n",
            {"cpu/cpu.cfs_quota_us": 200000, "cpu/cpu.cfs_period_us": 100000},
            2,
        ),
        ("2:cpu:/\n3:cpuset:/\n", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 64),
    ],
)
def test_the_least_quota_above_the_process_counts(machine, memberships, files, expected):
    machine(memberships, files)
    assert cpus.count() == expected


def test_without_control_groups_every_cpu_counts(machine):
    assert cpus.count() == 64


def test_the_users_count_wins_over_a_quota_but_not_over_the_machine(machine, monkeypatch):
    machine("0::/\n", {"cpu.max": "200000 100000"})
    for given, expected in ("5", 5), ("100", 64), ("", 2):
        monkeypatch.setenv(cpus.VARIABLE, given)
        assert cpus.count() == expected


@pytest.mark.parametrize("given", ["0", "-1", "two", "1.5"])
def test_a_bad_count_is_refused(given, monkeypatch):
    monkeypatch.setenv(cpus.VARIABLE, given)
    with pytest.raises(UserError, match="LASO_CPUS"):
        cpus.count()
    with pytest.raises(UserError, match="not a number of CPUs"):
        cpus.set_cpus(given)


@pytest.mark.slow
@pytest.mark.parametrize(
    "start",
    ["cpus.set_cpus(1); main()", "sys.argv[1:] = ['--cpus=1']; cli.run(main)"],
    ids=["python", "flag"],
)
def test_the_count_reaches_blas_and_tensorflow(start):
    program = f"""
import sys, threadpoolctl
from laso_tf import backend, cli, cpus
def main():
    backend.load_tensorflow()
    from laso_tf import blas
    import tensorflow as tf
    with blas.one_thread():
        pass
    pools = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
    threads = tf.config.threading.get_intra_op_parallelism_threads()
    print(cpus.count(), max(pool["num_threads"] for pool in pools), threads)
{start}
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["1", "1", "1"]
