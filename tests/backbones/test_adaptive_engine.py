import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from laso_tf import cpus
from laso_tf.engines.cpu_engines import AdaptiveEngine, Form


@pytest.fixture
def calls():
    return []


@pytest.fixture
def engine(calls, monkeypatch):
    """It doubles its inputs, in batches of up to three. `calls` gets the form of each, and may hold a barrier first."""
    monkeypatch.setattr(cpus, "count", lambda: 2)

    def compile(form):
        def run(inputs):
            assert len(inputs) <= form.batch_size
            calls.append(form)
            if isinstance(calls[0], threading.Barrier):
                calls[0].wait(10)
            return {"vector": 2 * inputs}

        run.batch_size = form.batch_size
        return run

    return AdaptiveEngine(compile, 3)


def test_the_first_form_stands_in_until_another_is_wanted_often(engine, calls):
    assert engine(np.arange(2))["vector"].tolist() == [0, 2]
    assert calls == [Form(1, wide=True)] * 2
    for _ in range(8):
        assert engine(np.arange(3))["vector"].tolist() == [0, 2, 4]
    assert calls[2:] == [Form(1, wide=True)] * 21 + [Form(3, wide=False)]


def test_inputs_among_others_come_to_have_one_cpu_each(engine, calls):
    calls.append(threading.Barrier(2))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(engine, np.zeros((40, 1))))
    assert Form(1, wide=False) in calls[-2:]
