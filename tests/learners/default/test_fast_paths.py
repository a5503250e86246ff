"""Each shortcut that the default takes on large data, against the plain way."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor

import manifoldgraphs as mg
from benchmarks.generated import documents
from manifoldgraphs._graph import basis
from manifoldgraphs._graph.fitted import FittedGraph
from manifoldgraphs._learners.coordinates import coordinates_of, walk_of
from manifoldgraphs._learners.default.members.forest import Forest
from manifoldgraphs._utils.blocks import Runner


@pytest.mark.parametrize("n_classes", [1, 3])
def test_a_forest_on_threads_is_trees_grown_in_turn_from_one_generator(n_classes):
    rows, new = np.random.default_rng(0).normal(size=(2, 60, 4)).astype(np.float32)
    rows = rows[np.lexsort(rows.T)]
    y = rows[:, 0].astype(float) if n_classes == 1 else (rows[:, :2] > 0).sum(axis=1)
    forest = Forest.fit(rows, y[:, None] if n_classes == 1 else np.eye(3)[y], Runner(2))

    rng, answers, unseen = np.random.RandomState(0), [], []
    for _ in range(100):
        draws = np.bincount(rng.randint(60, size=60), minlength=60)
        kind = ExtraTreeRegressor if n_classes == 1 else ExtraTreeClassifier
        tree = kind(max_features=2, random_state=rng).fit(rows, y, draws)
        answers.append(tree.tree_.value[tree.apply(np.vstack([rows, new])), 0])
        unseen.append(draws[:, None] == 0)
    answers = np.array(answers)
    np.testing.assert_allclose(forest.scores(new), answers[:, 60:].mean(axis=0), atol=1e-12)
    np.testing.assert_allclose(forest.held_out(), answers[:, :60].mean(0, where=unseen), atol=1e-12)


def test_smoothing_cell_by_cell_is_the_dense_walk():
    X = np.random.default_rng(0).normal(size=(700, 9))
    X[-50:] = X[:50]
    graph = FittedGraph.of(mg.AdaptiveAffinity(neighbors="approximate").fit(X))
    view, walk = coordinates_of(graph).fitted, walk_of(graph).toarray()
    counts = 1.0 + np.count_nonzero(walk, axis=1)[:, None]
    smoothed = start = np.column_stack([view.points, np.ones(700)]) / np.sqrt(counts)
    for _ in range(2):
        smoothed = 0.1 * start + 0.9 * (smoothed + (counts - 1) * (walk @ smoothed)) / counts
    np.testing.assert_allclose(view.smoothed, smoothed[:, :-1] / smoothed[:, -1:], atol=1e-5)


def test_axes_in_single_precision_give_the_same_points_far_from_the_origin(monkeypatch):
    X = 1e9 + np.random.default_rng(0).normal(size=(200, 30))
    double = basis.Basis.fit(X, Runner())
    monkeypatch.setattr(basis, "_LARGE_CELLS", 0)
    single = basis.Basis.fit(X, Runner())
    assert (double.axes.dtype, single.axes.dtype) == (np.float64, np.float32)
    np.testing.assert_allclose(single.transform(X), double.transform(X), atol=1e-5)


@pytest.mark.parametrize("rank", [0, 3, 300])
def test_the_sketch_of_sparse_rows_keeps_nearly_the_variance_of_exact_axes(rank):
    X = documents(300, 2000)[0]
    X = sparse.csr_array(X[np.arange(300) % rank] if rank else X.shape)
    axes = basis._sparse_axes(X, 20, Runner(2))
    best = np.linalg.svd(X.toarray(), compute_uv=False)[:20] ** 2
    kept = ((X @ axes) ** 2).sum(axis=0)
    assert 0.9 * best.sum() <= kept.sum() <= 1.001 * best.sum()
    assert kept[0] == pytest.approx(best[0], rel=1e-3)
    leading = axes[:, : min(rank, 20)]
    np.testing.assert_allclose(leading.T @ leading, np.eye(leading.shape[1]), atol=1e-3)
    np.testing.assert_array_equal(axes, basis._sparse_axes(X, 20, Runner(1)))
