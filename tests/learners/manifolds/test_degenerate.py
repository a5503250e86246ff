"""Flat, thin and unevenly spread rows, which make covariances and kernels nearly singular."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ortho_group

import manifoldgraphs as mg
from tests.conftest import DATA


@st.composite
def degenerate_shapes(draw):
    """Rows on two to four flats of very different sizes, and the flat of each row."""
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    n_columns = draw(st.sampled_from([2, 3, 5, 12]))
    parts = []
    for _ in range(draw(st.integers(2, 4))):
        n_rows = draw(st.sampled_from([120, 200, 5]))
        dimension = draw(st.integers(1, min(n_columns, 3)))
        coordinates = rng.uniform(-1, 1, (n_rows, dimension)) ** draw(st.sampled_from([1, 3, 9]))
        if draw(st.booleans()):
            coordinates = coordinates.round(2)
        coordinates[:, -1] *= draw(st.sampled_from([1, 1e-3, 1e-8]))
        size = draw(st.sampled_from([1, 1e-2, 1e-7, 1e4]))
        centre = rng.normal(size=n_columns) * draw(st.sampled_from([0, 1, 1e3]))
        axes = ortho_group.rvs(n_columns, random_state=rng)[:dimension]
        parts.append(centre + size * coordinates @ axes)
    X = rng.normal(np.vstack(parts), draw(st.sampled_from([0, 1e-10, 1e-3])))
    return X, np.repeat(np.arange(len(parts)), [len(part) for part in parts])


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=20)
@given(degenerate_shapes())
def test_the_default_gives_probabilities_and_keeps_its_labels(shape):
    X, parts = shape
    _, firsts = np.unique(parts, return_index=True)
    labeled = np.concatenate([firsts, firsts + 1])
    model = mg.GraphClassifier().fit(X, {int(row): int(parts[row]) for row in labeled})
    np.testing.assert_array_equal(model.transduction_[labeled], parts[labeled])
    np.testing.assert_allclose(model.label_distributions_.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(model.predict_proba(X[::20] * 1.01).sum(axis=1), 1, atol=1e-5)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=20)
@given(degenerate_shapes(), st.sampled_from([None, 2, 5]))
def test_the_clusterer_fills_every_cluster(shape, count):
    X = np.unique(shape[0], axis=0)
    model = mg.ManifoldClustering(count).fit(X)
    assert count in (None, model.n_clusters_)
    assert np.unique(model.labels_).tolist() == list(range(model.n_clusters_))
    assert 0 <= model.dimensions_.min() <= model.dimensions_.max() <= X.shape[1]
    assert np.isin(model.predict(X[::20] * 1.01), model.labels_).all()


@pytest.mark.skipif(not (DATA / "motions.npz").exists(), reason="it needs the benchmark sets")
@pytest.mark.parametrize(
    "name, labeled", [("cars3_g13", [30, 23, 171, 154]), ("cars3_g23", [62, 47, 208, 191])]
)
def test_the_default_learns_tracks_that_lie_in_tight_groups(name, labeled):
    with np.load(DATA / "motions.npz") as arrays:
        X = arrays[f"{name}_X"]
        y = arrays[f"{name}_y"]
    model = mg.GraphClassifier().fit(X, {row: int(y[row]) for row in labeled})
    assert np.mean(model.transduction_ == y) > 0.9
