import json

import pytest
import tensorflow as tf

from laso_tf.cluster import Cluster
from laso_tf.errors import UserError


@pytest.fixture
def detect(monkeypatch):
    """No strategy is made, so no address is contacted. The cluster's `strategy` is what one would be given."""
    monkeypatch.setattr(tf.distribute, "MultiWorkerMirroredStrategy", lambda resolver: resolver)

    def detect(jobs, kind, index=0):
        cluster = {job: [f"{job}{number}:1" for number in range(count)] for job, count in jobs.items()}
        task = {"task": {"type": kind, "index": index}} if kind else {}
        monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": cluster, **task}))
        return Cluster.detect()

    return detect


@pytest.mark.parametrize("first", ["chief", "master"])
def test_one_task_is_chief_whatever_other_jobs_there_are(first, detect):
    jobs = {"worker": 2, first: 1, "ps": 1, "evaluator": 1}
    for rank, task in enumerate([(first, 0), ("worker", 0), ("worker", 1)]):
        cluster = detect(jobs, *task)
        assert (cluster.rank, cluster.workers) == (rank, 3)
        assert cluster.strategy.task_type == ("worker" if rank else "chief")
        assert sorted(cluster.strategy.cluster_spec().jobs) == ["chief", "worker"]


@pytest.mark.parametrize(
    ("jobs", "task", "cause"),
    [
        ({"worker": 1, "ps": 1}, ("ps", 0), "only for a chief and workers"),
        ({"worker": 2}, ("evaluator", 0), "only for a chief and workers"),
        ({"chief": 1, "master": 1}, ("chief", 0), "more than one chief"),
        ({"worker": 1}, ("worker", 1), "not one of"),
        ({"worker": 2}, (None, 0), "not one of"),
    ],
)
def test_a_task_with_no_place_is_refused(jobs, task, cause, detect):
    with pytest.raises(UserError, match=cause):
        detect(jobs, *task)
