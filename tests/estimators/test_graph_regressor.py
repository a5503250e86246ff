import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import manifoldgraphs as mg


@given(st.integers(0, 1000), st.integers(1, 30))
def test_matches_the_dense_harmonic_solution(seed, n):
    rng = np.random.default_rng(seed)
    X, y = rng.random((40, 2)), np.r_[rng.normal(size=n), np.full(40 - n, np.nan)]
    model = mg.GraphRegressor(mg.KNNAffinity(20), method="gfhf").fit(X, y)
    W = model.affinity_.adjacency_.toarray()
    expected = np.linalg.solve((np.diag(W.sum(axis=1)) - W)[n:, n:], W[n:, :n] @ y[:n])
    assert_allclose(model.transduction_, np.r_[y[:n], expected], atol=1e-8)


def test_unreached_rows_follow_the_nearest_reached_row():
    X, y = [[0], [1], [10], [11], [90], [91]], [-1, None, 5, None, None, None]
    with pytest.warns(UserWarning, match="2 of 6 rows are unreached"):
        model = mg.GraphRegressor(mg.KNNAffinity(1)).fit(X, y)
    assert_allclose(model.transduction_, [-1, -1, 5, 5, 5, 5])
    assert model.reached_.tolist() == [True] * 4 + [False] * 2


def test_an_unlabelled_copy_takes_its_labelled_twins_target():
    model = mg.GraphRegressor().fit([[0], [1], [2], [0]], [None, None, 9, 3])
    assert model.transduction_[0] == model.predict([[0]])[0] == 3
