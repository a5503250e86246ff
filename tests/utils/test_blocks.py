import threading
import weakref
from functools import partial

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import manifoldgraphs as mg
from manifoldgraphs._graph.fitted import FittedGraph
from manifoldgraphs._utils.blocks import Runner


def blas_threads(_=None):
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_blocks_get_one_blas_thread_and_give_the_rest_back():
    with threadpool_limits(2):
        assert Runner(2).map(blas_threads, range(3)) == [{1}] * 3
        assert blas_threads() == {2}


def test_default_threads_follow_blas():
    with threadpool_limits(1):
        assert Runner().n_threads == 1


def test_an_interrupt_drops_the_blocks_that_have_not_begun():
    begun = []

    def block(number):
        begun.append(number)
        if number == 0:
            raise KeyboardInterrupt
        threading.Event().wait(0.01)

    with pytest.raises(KeyboardInterrupt):
        Runner(2).map(block, range(1000))
    assert len(begun) < 1000


@pytest.mark.parametrize("n_jobs", [1, 2, 3])
def test_maps_within_a_map_share_its_threads(n_jobs):
    runner, threads = Runner(n_jobs), set()

    def product(left, right):
        threads.add(threading.get_ident())
        threading.Event().wait(0.001)
        return left * right

    table = runner.map(lambda left: runner.map(partial(product, left), range(9)), range(5))
    assert table == [[left * right for right in range(9)] for left in range(5)]
    assert len(threads) == n_jobs


def test_a_thread_with_nothing_to_do_helps_the_other():
    runner, both = Runner(2), threading.Barrier(2, timeout=10)
    found = runner.together(lambda: None, lambda: runner.map(lambda _: both.wait(), range(2)))
    assert sorted(found[1]) == [0, 1]


def test_a_thread_that_waits_for_an_item_helps_with_the_map_within_it():
    runner, both = Runner(2), threading.Barrier(2, timeout=10)

    def outer():
        caller = threading.get_ident()

        def item(_):
            both.wait()  # Each thread now has one of the two items.
            if threading.get_ident() == caller:
                return []
            return runner.map(lambda _: both.wait(), range(2))

        return runner.map(item, range(2))

    _, found = runner.together(lambda: None, outer)
    assert sorted(found[0] + found[1]) == [0, 1]


def test_the_error_is_that_of_the_first_bad_item_however_slow():
    def fail(number):
        threading.Event().wait(0 if number else 0.05)
        raise ValueError(f"item {number}")

    with pytest.raises(ValueError, match="item 0"):
        Runner(2).map(fail, range(4))


def test_what_is_derived_from_a_graph_is_made_once_by_threads():
    graph, calls = FittedGraph(None, range(0)), []

    def slowly(_):
        calls.append(threading.Event().wait(0.02))
        return object()

    first, second = Runner(2).map(graph.derived, [slowly] * 2)
    assert first is second and len(calls) == 1


def test_progress_shows_only_when_asked(digits, capsys):
    X, y = digits[0][:100], digits[1][:100]
    mg.GraphClassifier().fit(X, y)
    assert capsys.readouterr() == ("", "")
    mg.GraphClassifier(progress=True).fit(X, y)
    assert "Searching" in capsys.readouterr().err


def test_a_map_within_a_map_lets_go_of_its_results_while_all_threads_are_busy():
    runner = Runner(2)
    both_are_busy = threading.Barrier(2, timeout=10)

    def is_freed(_):
        both_are_busy.wait()
        result = weakref.ref(runner.map(np.zeros, [1, 2])[0])
        freed = result() is None
        both_are_busy.wait()
        return freed

    assert runner.map(is_freed, range(2)) == [True, True]
