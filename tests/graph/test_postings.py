import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import pairwise_distances

import manifoldgraphs as mg
from benchmarks.generated import documents
from manifoldgraphs._graph import postings
from manifoldgraphs._graph.index import Index
from manifoldgraphs._utils.blocks import Runner


@pytest.mark.parametrize("signs", [False, True])
def test_with_every_point_a_candidate_it_is_the_exact_search(signs):
    X = documents(36)[0]
    X.data *= np.random.default_rng(0).choice([1, -1 if signs else 1], X.nnz)
    exact, found = (Index(X, neighbors=name).neighbors(5) for name in ("exact", "approximate"))
    np.testing.assert_array_equal(found.indices, exact.indices)
    np.testing.assert_allclose(found.distances, exact.distances)


def test_it_reports_its_true_recall_and_serves_new_rows():
    X = documents(1550)[0]
    index, distances = Index(X[:1500], neighbors="approximate"), pairwise_distances(X, X[:1500])
    found, truth = index.neighbors(5), np.argsort(distances[:1500])[:, 1:6]
    recall = (found.indices[:, :, None] == truth[:, None]).any(axis=2).mean()
    assert recall > 0.9 and index.report["recall"] == pytest.approx(recall, abs=0.03)
    measured = np.take_along_axis(distances[:1500], found.indices, axis=1)
    np.testing.assert_allclose(index.space.to_metric(found.distances), measured)
    nearest = index.query(index.transform(X[1500:]), 5).indices[:, 0]
    assert np.mean(nearest == distances[1500:].argmin(axis=1)) > 0.9


def test_lists_grow_only_until_the_recall_is_fair(monkeypatch):
    X = documents(1500)[0]
    monkeypatch.setattr(postings, "_EFFORTS", ((2, 1),))
    with pytest.warns(UserWarning, match="of the true neighbours"):
        Index(X, neighbors="approximate").neighbors(5)
    monkeypatch.setattr(postings, "_EFFORTS", ((2, 1), (128, 6), (1024, 12)))
    index = Index(X, neighbors="approximate")
    index.neighbors(5)
    assert index.report["recall"] >= 0.8 and index.cells._length == 128


@pytest.mark.parametrize("density", [0.02, 0.1, 0.5])  # No column is common, some are, all are.
def test_the_exact_search_agrees_with_dense_rows(density):
    X = sparse.random_array((300, 400), density=density, format="csr", rng=0)
    found = Index(X).neighbors(5).indices
    np.testing.assert_array_equal(found, np.argsort(pairwise_distances(X.toarray()))[:, 1:6])


def test_rows_that_share_no_term_get_the_shortest_rows():
    X = sparse.diags_array(np.arange(1.0, 301), shape=(300, 2000)).tocsr()
    exact, found = (mg.KNNAffinity(neighbors=name).fit(X) for name in ("exact", "approximate"))
    np.testing.assert_allclose(found.adjacency_.toarray(), exact.adjacency_.toarray())


def test_a_listed_row_counts_by_its_lead_over_the_rows_left_out():
    X = sparse.random_array((60, 30), density=0.15, format="csr", rng=0)
    columns = X.toarray().T
    listed = columns >= np.sort(columns)[:, [-5]]
    expected = (columns - (columns * ~listed).sum(axis=1, keepdims=True) / 55) * listed
    found = postings.Postings(X, Runner(1), 5, 6).lists
    np.testing.assert_allclose(found.toarray(), expected, atol=1e-6)
