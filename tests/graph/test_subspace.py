import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.neighbors import KNeighborsTransformer

import manifoldgraphs as mg


def share_across(edges, y_rows, y_columns):
    """The share of the weight that joins different subspaces."""
    edges = edges.tocoo()
    return edges.data[y_rows[edges.row] != y_columns[edges.col]].sum() / edges.data.sum()


def test_the_weights_are_the_heaviest_of_the_dense_shape_interaction():
    X = np.random.default_rng(0).normal(size=(60, 8)) * np.arange(1, 9)
    left, singular, _ = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    vectors = np.column_stack(
        [np.full(60, 60**-0.5), left * singular / np.hypot(singular, singular[4])]
    )
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    weights = (vectors @ vectors.T) ** 8 - np.eye(60)
    weights[weights < np.sort(weights, axis=1)[:, [-7]]] = 0
    found = mg.SubspaceAffinity(7, rank=5).fit(X).adjacency_.toarray()
    np.testing.assert_allclose(found, (weights + weights.T) / 2, atol=1e-9)


@pytest.mark.parametrize("offset", [0, 0.2])
def test_edges_of_fitted_and_new_rows_keep_to_their_subspace(make_subspaces, offset):
    X, y = make_subspaces((2, 4, 6), 400, offset=offset)
    fitted = mg.SubspaceAffinity().fit(X[:300])
    nearest = mg.KNNAffinity(20).fit(X[:300])
    assert share_across(nearest.adjacency_, y, y) > 0.03
    assert share_across(fitted.adjacency_, y, y) < 0.01
    assert share_across(fitted.extend(X[300:]), y[300:], y) < 0.01
    assert fitted.adjacency_.nnz <= 2 * 30 * 300

    again = mg.SubspaceAffinity(rank=fitted.choices_["rank"]).fit(X[:300])
    assert (again.adjacency_ != fitted.adjacency_).nnz == 0
    reopened = pickle.loads(pickle.dumps(fitted))
    assert (reopened.extend(X[300:]) != fitted.extend(X[300:])).nnz == 0


def test_the_approximate_search_reports_itself(make_subspaces):
    X, y = make_subspaces((3, 3), 1500)
    fitted = mg.SubspaceAffinity(rank=6, neighbors="approximate").fit(X)
    assert fitted.search_["method"] == "approximate"
    assert share_across(fitted.adjacency_, y, y) < 0.01


def test_a_rank_beyond_the_rows_is_lowered():
    X = np.random.default_rng(0).normal(size=(40, 3))
    with pytest.warns(UserWarning, match="rank=9, but the rows allow at most 3"):
        assert mg.SubspaceAffinity(rank=9).fit(X).choices_["rank"] == 3


@pytest.mark.parametrize(
    "option",
    [
        {"rank": 0},
        {"rank": 2.5},
        {"n_neighbors": 0},
        {"neighbors": KNeighborsTransformer()},
        {"neighbors": sparse.eye_array(30)},
        {"metric": "manhattan"},
    ],
)
def test_a_bad_option_is_named(option):
    (name,) = option
    with pytest.raises(ValueError, match=name):
        mg.subspace_graph(np.eye(30), **option)


def test_nodes_have_the_dimension_of_their_subspace():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(150, d)) @ rng.normal(size=(d, 30)) for d in (2, 3, 5)])
    found = [dimension for _, dimension in mg.subspace_graph(X).nodes(data="dimension")]
    assert np.mean(found == np.repeat([2, 3, 5], 150)) > 0.95
