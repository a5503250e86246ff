import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs, make_moons

import manifoldgraphs as mg


def copied(X, count, noise):
    rows = np.tile(X, (count, 1))
    return rows + noise * np.random.default_rng(0).normal(size=rows.shape)


@pytest.mark.slow
@pytest.mark.parametrize("count, noise", [(25, 0), (25, 0.01), (8, 0.3)])
def test_copies_change_neither_the_error_nor_the_confidence(digits, count, noise):
    X, y = digits[0][:200], digits[1][:200]
    found = []
    for rows in X, copied(X, count, noise):
        model = mg.GraphClassifier().fit(rows, dict(enumerate(y[:30])))
        free = np.arange(len(rows)) % 200 >= 30
        wrong = model.transduction_ != np.resize(y, len(rows))
        found.append([wrong[free].mean(), model.label_distributions_[free].max(axis=1).mean()])
    assert found[1][0] <= found[0][0] + 0.01 and found[1][1] <= found[0][1] + 0.05


def test_groups_are_joined_as_their_first_rows_alone_would_be():
    X = np.random.default_rng(0).normal(size=(80, 5))
    rows = np.vstack([X, copied(X[:50], 24, 1e-3)])
    plain, grouped = mg.AdaptiveAffinity().fit(X), mg.AdaptiveAffinity().fit(rows)
    assert grouped.choices_["distinct_rows"] == 80
    np.testing.assert_allclose(grouped.adjacency_[:80, :80].toarray(), plain.adjacency_.toarray())
    grouped = pickle.loads(pickle.dumps(grouped))
    expected = np.pad(plain.extend(X[:5] + 0.3).toarray(), [(0, 0), (0, 1200)])
    np.testing.assert_allclose(grouped.extend(X[:5] + 0.3).toarray(), expected)
    np.testing.assert_array_equal(grouped.extend(rows[500:503]).toarray(), np.eye(1280)[500:503])
    assert "distinct_rows" not in grouped.fit(X).choices_


def test_curves_and_a_few_tight_clusters_are_no_near_copies():
    line = np.random.default_rng(0).random((1000, 1))
    clusters = make_blobs(1000, 8, centers=20, cluster_std=0.01, random_state=0)[0]
    for X in line, clusters, make_moons(1000, random_state=0)[0]:
        assert "distinct_rows" not in mg.AdaptiveAffinity().fit(X).choices_


@pytest.mark.parametrize("method", ["auto", "gfhf", "poisson"])
def test_many_tight_classes_are_still_told_apart(method):
    X, y = make_blobs(1500, 30, centers=60, random_state=0)
    labels = {row: y[row] for c in range(60) for row in np.flatnonzero(y == c)[:2]}
    model = mg.GraphClassifier(method=method).fit(X, labels)
    assert (model.transduction_ == y).all()
    assert method != "auto" or model.choices_["expected_accuracy"] > 0.8


def test_repeated_rows_do_not_pass_their_noise_for_signal():
    X = np.random.default_rng(0).normal(size=(200, 30)) * np.r_[6, 5, np.ones(28)]
    assert mg.AdaptiveAffinity().fit(copied(X, 20, 0)).choices_["dimensions"] == 2


@pytest.mark.parametrize("method", ["auto", "lgc"])
def test_rows_without_content_are_unsure_and_lend_no_label(method):
    X, y = make_blobs(101, centers=[[-5, -5], [5, 5]], random_state=0)
    X[100], y[100] = np.median(X[:100], axis=0), 0  # Equal to what fills the gaps.
    table = pd.DataFrame(np.vstack([X, np.full((20, 2), np.nan)]), columns=["a", "b"])
    labels = dict(enumerate(y[:10])) | {100: 0, 101: 1}
    with pytest.warns(UserWarning, match="19 of 121 rows are unreached"):
        model = mg.GraphClassifier(method=method).fit(table, labels)
    assert model.label_distributions_[100:102].tolist() == [[1, 0], [0, 1]]
    assert model.label_distributions_[102:].max() < 0.7
    assert model.predict_proba(table[-1:]).max() < 0.7


@pytest.mark.parametrize(
    "affinity",
    [
        mg.AdaptiveAffinity,
        mg.HellingerAffinity,
        mg.KNNAffinity,
        mg.ManifoldFittedAffinity,
        mg.NeighborhoodFittedAffinity,
        mg.RadiusAffinity,
        mg.SMCEAffinity,
        mg.SparsityInducedAffinity,
        mg.SubspaceAffinity,
    ],
)
def test_every_graph_ties_copies_to_their_first_and_leaves_blank_rows_alone(affinity):
    distinct = np.random.default_rng(0).normal(size=(40, 4))
    rows = np.vstack([distinct, 3 * distinct[7], np.zeros((2, 4))])
    fitted = affinity(metric="cosine").fit(rows)
    weights = fitted.adjacency_.toarray()
    assert np.flatnonzero(weights[40]).tolist() == [7]
    assert weights[40, 7] >= weights[7, :40].sum() * (1 - 1e-9)
    assert not weights[41:].any()

    copy, blank, other = fitted.extend([rows[40], np.zeros(4), np.ones(4)]).toarray()
    np.testing.assert_array_equal(copy, np.eye(43)[7])
    assert not blank.any()
    assert other[:40].any()
    assert not other[40:].any()
