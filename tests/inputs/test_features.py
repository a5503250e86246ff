import tracemalloc

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import manifoldgraphs as mg

AFFINITIES = [
    mg.KNNAffinity,
    mg.NeighborhoodFittedAffinity,
    mg.SparsityInducedAffinity,
    mg.ManifoldFittedAffinity,
    mg.AdaptiveAffinity,
]
each_affinity = pytest.mark.parametrize("affinity", AFFINITIES)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


FORMS = {
    "tiny": lambda X: X * 1e-8,
    "huge": lambda X: X * 1e8,
    "extreme": lambda X: X * 1e-200,
    "offset": lambda X: X + 1e9,
    "uint8": lambda X: X.astype(np.uint8),
    "float32": lambda X: X.astype(np.float32),
    "fortran": np.asfortranarray,
    "read-only": read_only,
    "lists": np.ndarray.tolist,
    "frame": pd.DataFrame,
    "nullable": lambda X: pd.DataFrame(X).astype("Int64"),
    "objects": lambda X: pd.DataFrame(X).astype(object),
    "sparse": sparse.coo_matrix,
}


@each_affinity
@pytest.mark.parametrize("data", ["digits", "grid"])
def test_every_form_of_x_gives_one_graph(affinity, data, digits):
    grid = np.indices((4, 4, 3, 3)).reshape(4, -1).T.astype(float)
    X = digits[0][:200].copy() if data == "digits" else grid
    expected = affinity().fit(X).adjacency_.toarray()
    for name, form in FORMS.items():
        given = form(X)
        before = given.copy()
        found = affinity().fit(given).adjacency_.toarray()
        np.testing.assert_allclose(found, expected, atol=1e-5, err_msg=name)
        assert (before != given).nnz == 0 if name == "sparse" else np.array_equal(before, given)


@each_affinity
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_wide_sparse_x_stays_sparse(affinity, metric):
    rng = np.random.default_rng(0)
    columns = rng.choice(50_000, 60, replace=False)
    dense = rng.random((600, 60)) * (rng.random((600, 60)) < 0.3)
    narrow = sparse.coo_array(dense)
    X = sparse.csr_matrix((narrow.data, (narrow.row, columns[narrow.col])), (600, 50_000))
    tracemalloc.start()
    fitted = affinity(metric=metric).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 600 * 50_000 * 8 / 3
    assert fitted.extend(X[:5] * 1.01).sum(axis=1).min() > 0
    # Those two centre or denoise dense rows, which sparse rows cannot be.
    if affinity not in (mg.SparsityInducedAffinity, mg.AdaptiveAffinity):
        expected = affinity(metric=metric).fit(dense).adjacency_
        np.testing.assert_allclose(fitted.adjacency_.toarray(), expected.toarray(), atol=1e-6)


def test_nodes_take_the_index():
    frame = pd.DataFrame({"size": [0, 1, 5]}, index=["ant", "bee", "cat"])
    G = mg.knn_graph(frame, 1)
    assert list(G.edges) == [("ant", "bee"), ("bee", "cat")]
    assert G.nodes["cat"]["row"] == 2


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame({"a": [0, 1, 2]}, index=["x", "twice", "twice"]), "twice"),
        (pd.DataFrame({"a": [0, 1], "colour": ["red", "blue"]}), "colour"),
        (pd.DataFrame({"a": [0, 1], "zip": ["01", "02"]}), "zip"),
        (pd.DataFrame({"when": pd.to_datetime(["2020", "2021"])}), "when"),
        (pd.DataFrame({"a": pd.array([0, None], dtype="Int64")}), "NaN"),
        ([[0], [np.nan]], "NaN"),
        ([[0], [None]], "NaN"),
        ([[0], [np.inf]], "infinity"),
        (np.ma.array([[0], [1]], mask=[[0], [1]]), "masked"),
        ([0, 1, 2], "2D"),
    ],
)
def test_bad_x_names_its_cause(X, message):
    with pytest.raises(ValueError, match=message):
        mg.adaptive_graph(X)
    with pytest.raises(ValueError, match=message):
        mg.GraphClassifier().fit(X, [0] * len(X))


@each_affinity
@pytest.mark.filterwarnings("ignore:n_")
@pytest.mark.parametrize("n_others", [0, 1, 60])
def test_duplicates_are_joined_and_predicted_alike(affinity, n_others):
    others = np.random.default_rng(0).normal(size=(n_others, 3))
    X = np.column_stack([np.vstack([np.full((15, 3), 0.1), others]), np.ones(15 + n_others)])
    weights = affinity().fit(X).adjacency_
    assert np.isfinite(weights.data).all()
    assert not weights.diagonal().any()
    assert nx.is_connected(nx.from_scipy_sparse_array(weights[:15][:, :15]))
    y = {len(X) - 1: "a", len(X) - 2: "b"}
    for method in "auto", "lgc", "gfhf", "poisson":
        model = mg.GraphClassifier(affinity(), method=method).fit(X, y)
        assert np.ptp(model.label_distributions_[:13], axis=0).max() < 0.02
        assert len(set(model.transduction_[:13])) == 1


def test_too_many_neighbours_are_clamped():
    with pytest.warns(UserWarning, match="n_neighbors=10.*using 2"):
        assert mg.knn_graph([[0], [1], [3]], 10).number_of_edges() == 3


def test_an_impossible_request_is_refused():
    with pytest.raises(MemoryError, match=r"GB.*Lower n_candidates"):
        mg.manifold_fitted_graph(np.arange(400_000.0)[:, None], n_candidates=300_000)


@pytest.mark.parametrize(
    "options",
    [
        {"n_candidates": 0},
        {"n_candidates": 7.5},
        {"sparsity": 21},
        {"max_iter": -1},
        {"symmetrize": "min"},
        {"metric": "manhattan"},
        {"neighbors": "fast"},
        {"n_jobs": 0},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        mg.manifold_fitted_graph([[0], [1]], **options)


def test_cosine_refuses_a_row_of_zeros():
    with pytest.raises(ValueError, match="row of zeros"):
        mg.knn_graph([[0, 0], [1, 2]], 1, metric="cosine")
