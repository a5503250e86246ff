import tracemalloc

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.neighbors import KNeighborsTransformer
from sklearn.pipeline import make_pipeline

import manifoldgraphs as mg

AFFINITIES = [
    mg.KNNAffinity,
    mg.NeighborhoodFittedAffinity,
    mg.SparsityInducedAffinity,
    mg.ManifoldFittedAffinity,
    mg.AdaptiveAffinity,
    mg.SMCEAffinity,
    mg.SubspaceAffinity,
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


@pytest.mark.slow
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


@pytest.mark.slow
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
        (pd.DataFrame({"a": [0, 1], "rate": [0, np.inf]}), "'rate' contains infinity"),
        (pd.DataFrame({"a": [None, None]}), "no usable column"),
        (pd.DataFrame({"a": [0, 1], "parts": [[1, 2], [3.5]]}), "'parts' holds lists"),
        ([[0.5, 1], [2]], "different lengths"),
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


@pytest.mark.slow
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
        {"metric": "nearness"},
        {"neighbors": "fast"},
        {"n_jobs": 0},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        mg.manifold_fitted_graph([[0], [1]], **options)


def wide(X):
    return sparse.hstack([sparse.csr_array(X), sparse.csr_array((len(X), 2000))])


@pytest.mark.slow
@pytest.mark.parametrize("form", [np.asarray, wide])
@pytest.mark.parametrize("affinity", [*AFFINITIES, mg.HellingerAffinity])
def test_under_cosine_a_row_of_zeros_is_unsure_and_harms_no_other(affinity, form, digits):
    X, y = digits[0][:300].copy(), dict(enumerate(digits[1][:30]))
    X[-2:] = 0
    with pytest.warns(UserWarning, match="2 of 300 rows are unreached"):
        model = mg.GraphClassifier(affinity(metric="cosine"), method="lgc").fit(form(X), y)
    assert model.label_distributions_[-2:].max() < 0.2
    assert model.predict_proba(form(X[-2:])).max() < 0.25
    assert (model.transduction_ == digits[1][:300]).mean() > 0.8
    if affinity is mg.KNNAffinity:
        without = affinity(metric="cosine").fit(form(X[:-2])).adjacency_.toarray()
        assert model.affinity_.adjacency_[:-2, :-2].toarray() == pytest.approx(without, abs=0.01)


@pytest.mark.parametrize("fill", [1e15, 1e30, -1e300])
@pytest.mark.parametrize("n_filled", [5, 200])
def test_rows_that_share_a_fill_value_stay_apart(fill, n_filled, digits):
    X = pd.DataFrame(digits[0][:300].copy()).add_prefix("p")
    X.iloc[:n_filled, 20] = fill
    with pytest.warns(UserWarning, match="Column 'p20' holds"):
        G = mg.adaptive_graph(X)
    assert mg.summary(G).duplicates == []


def test_one_huge_cell_spoils_no_covariance(digits):
    X, y = digits[0][:300].copy(), dict(enumerate(digits[1][:60]))
    X[100, 20] = 1e12
    with pytest.warns(UserWarning, match="Column 20"):
        assert len(mg.hellinger_graph(X)) == 300
    X[100:104, 20] = 1e12 * np.arange(1, 5)
    assert (mg.MultiManifoldClassifier().fit(X, y).transduction_ == digits[1][:300]).mean() > 0.8


def test_xarray_is_an_array(digits):
    xr = pytest.importorskip("xarray")
    X, y = digits[0][:100], np.where(np.arange(100) < 30, digits[1][:100], -1)
    expected = mg.GraphRegressor().fit(X, y * 1.0 + 2).transduction_
    found = mg.GraphRegressor().fit(xr.DataArray(X), xr.DataArray(y * 1.0 + 2)).transduction_
    np.testing.assert_array_equal(found, expected)


def test_an_object_that_is_no_array_is_refused_without_being_unpacked():
    class Endless:
        shape = 3, 2

        def __len__(self):
            return 3

        def __getitem__(self, _):
            raise AssertionError("It was unpacked.")

    with pytest.raises(TypeError, match="X must be an array or a table; got Endless"):
        mg.adaptive_graph(Endless())
    with pytest.raises(TypeError, match="y must be an array or a table; got Endless"):
        mg.GraphClassifier().fit(np.eye(3), Endless())


def test_transformers_work_where_scikit_learn_is_set_to_give_frames():
    graph, texts = (
        mg.KNNAffinity(1, neighbors=KNeighborsTransformer()),
        ["aa", "aa c", "bb", "bb d"],
    )
    with config_context(transform_output="pandas"):
        model = mg.GraphClassifier(graph).fit([[0], [1], [8], [9]], {0: "a", 3: "b"})
        assert model.predict([[2], [7]]).tolist() == ["a", "b"]
        model = mg.GraphClassifier(encoder=make_pipeline(CountVectorizer(), TfidfTransformer()))
        assert model.fit(texts, {0: "a", 3: "b"}).transduction_.tolist() == list("aabb")
