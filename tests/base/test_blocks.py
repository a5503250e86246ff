import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import manifoldgraphs as mg
from manifoldgraphs._base.blocks import Runner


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


def test_progress_shows_only_when_asked(digits, capsys):
    X, y = digits[0][:100], digits[1][:100]
    mg.GraphClassifier().fit(X, y)
    assert capsys.readouterr() == ("", "")
    mg.GraphClassifier(progress=True).fit(X, y)
    assert "Searching" in capsys.readouterr().err
