import gc
import os
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from threadpoolctl import threadpool_info, threadpool_limits

import manifoldgraphs as mg
from manifoldgraphs._utils.process import blas_threads, one_blas_thread, thread_safe

X, TRUTH = make_blobs(200, n_features=5, centers=3, random_state=3)
Y = dict(enumerate(TRUTH[:12]))


def state():
    blas = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
    return blas, list(warnings.filters), gc.isenabled()


@pytest.fixture(autouse=True)
def several_threads():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with threadpool_limits(2):
        yield
    sys.setswitchinterval(interval)


def test_calls_that_overlap_in_the_worst_order_leave_the_process_as_it_was():
    entered, may_leave = ([threading.Event(), threading.Event()] for _ in range(2))

    @thread_safe
    def call(number):
        with one_blas_thread(), warnings.catch_warnings(action="ignore"):
            entered[number].set()
            may_leave[number].wait()

    before, n_threads = state(), blas_threads()
    with ThreadPoolExecutor(2) as pool:
        calls = [(pool.submit(call, n), entered[n].wait())[0] for n in range(2)]
        meanwhile = blas_threads()
        for number in range(2):
            may_leave[number].set()
            calls[number].result()
    assert state() == before and meanwhile == n_threads


TAKING_TURNS = """
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info
from manifoldgraphs._utils.process import one_blas_thread

def count():
    return max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")

usual, block = count(), one_blas_thread()
with ThreadPoolExecutor(1) as pool:
    with one_blas_thread():
        pass
    pool.submit(block.__enter__).result()
    assert count() == 1, "another thread could not set the limit"
    block.__exit__(None, None, None)
    assert count() == usual, "the last to leave could not lift it"
"""


def test_any_thread_can_limit_blas_and_any_other_can_lift_the_limit():
    # In a new process, since the fixture's own limit would lock other threads out.
    threads = {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", TAKING_TURNS], env=os.environ | threads, check=True)


@pytest.mark.slow
def test_threads_get_the_same_answers_and_change_nothing_global():
    model = mg.GraphClassifier().fit(X, Y)
    calls = [
        lambda: model.predict_proba(X + 0.1),
        lambda: mg.GraphClassifier().fit(X, Y).label_distributions_,
        lambda: mg.MultiManifoldClassifier(n_sets=3, geodesic=True).fit(X, Y).transduction_,
        lambda: mg.suggest_labels(model.to_graph(), 5, Y),
    ]
    expected, before = [call() for call in calls], state()
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda call: call(), calls * 2))
    assert state() == before
    for answer, wanted in zip(found, expected * 2, strict=True):
        np.testing.assert_allclose(answer, wanted, atol=1e-12)


@pytest.mark.parametrize("name", [name for name in mg.__all__ if name != "datasets"])
def test_every_public_call_is_marked(name):
    public, marked = getattr(mg, name), thread_safe(print).__code__
    calls = [public]
    if isinstance(public, type):
        names = "fit", "refit", "predict", "extend", "to_frame", "label", "suggest", "add_rows"
        calls = [getattr(public, name) for name in names if hasattr(public, name)]
    assert all(call.__code__ is marked for call in calls)
