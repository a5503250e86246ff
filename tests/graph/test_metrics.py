import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsTransformer, kneighbors_graph

import manifoldgraphs as mg


def root_distance(u, v):
    return np.sqrt(abs(u - v)).sum()


METRICS = [
    "braycurtis",
    "canberra",
    "chebyshev",
    "correlation",
    "dice",
    "hamming",
    "haversine",
    "jaccard",
    "manhattan",
    "sqeuclidean",
    root_distance,
]


def rows_for(metric, n_rows=70, seed=0):
    rng = np.random.default_rng(seed)
    if metric in ("jaccard", "dice", "hamming"):
        return rng.random((n_rows, 40)) < 0.3
    return rng.random((n_rows, 2 if metric == "haversine" else 5))


def nearest(distances, k):
    return np.argsort(distances.round(11), axis=1, kind="stable")[:, :k]


def precomputed(**options):
    return mg.AdaptiveAffinity(metric="precomputed", **options)


@pytest.mark.parametrize("metric", METRICS)
def test_edges_and_new_rows_match_scikit_learn(metric):
    X, new = rows_for(metric), rows_for(metric, 9, 1)
    D, to_new = pairwise_distances(X, metric=metric), pairwise_distances(new, X, metric=metric)
    G = mg.knn_graph(X, 4, metric=metric)
    chosen = nearest(D, 5)[:, 1:]
    expected = {frozenset((row, other)) for row in range(70) for other in chosen[row]}
    assert set(map(frozenset, G.edges)) == expected
    assert_allclose([d for *_, d in G.edges(data="distance")], [D[e] for e in G.edges])
    edges = mg.KNNAffinity(4, metric=metric).fit(X).extend(new)
    assert_array_equal(edges.indices.reshape(9, 4), np.sort(nearest(to_new, 4)))

    ours = pickle.loads(pickle.dumps(mg.AdaptiveAffinity(metric=metric).fit(X)))
    other = precomputed().fit(D)
    assert_allclose(ours.adjacency_.toarray(), other.adjacency_.toarray(), rtol=1e-4)
    assert_allclose(ours.extend(new).toarray(), other.extend(to_new).toarray(), rtol=1e-4)
    assert mg.rank(ours, [0, 1]) == pytest.approx(mg.rank(other, [0, 1]), rel=1e-4)
    assert_array_equal(ours.extend(X[:3]).toarray(), np.eye(3, 70))


@pytest.mark.parametrize("metric", [*METRICS, "dense", "sparse"])
def test_the_radius_graph_joins_the_pairs_in_reach(metric):
    X, new = rows_for(metric), rows_for(metric, 9, 1)
    name = "manhattan" if metric in ("dense", "sparse") else metric
    D, to_new = pairwise_distances(X, metric=name), pairwise_distances(new, X, metric=name)
    radius = np.quantile(D, 0.5) + 1e-9
    if name != metric:
        X, new, name = D, to_new, "precomputed"
    if metric == "sparse":
        X, new = (sparse.csr_array(each * (each < 1.2 * radius)) for each in (D, to_new))
    affinity = mg.RadiusAffinity(radius, metric=name).fit(X)
    assert_array_equal(affinity.adjacency_.toarray() > 0, (radius >= D) & ~np.eye(70, dtype=bool))
    assert_array_equal(affinity.extend(new).toarray() > 0, to_new <= radius)


@pytest.mark.parametrize("metric", ["jaccard", "manhattan", "hamming", "correlation"])
def test_wide_sparse_rows_give_the_graph_of_dense_ones(metric):
    X = sparse.random_array((60, 1500), density=0.2, rng=0, format="csr")
    found, expected = (mg.KNNAffinity(metric=metric).fit(rows) for rows in (X[5:], X[5:].toarray()))
    assert_allclose(found.adjacency_.toarray(), expected.adjacency_.toarray())
    assert_allclose(found.extend(X[:5].toarray()).toarray(), expected.extend(X[:5]).toarray())


@pytest.mark.parametrize("metric", ["manhattan", "haversine"])
def test_ties_among_many_narrow_rows_go_to_the_earlier_row(metric):
    lattice = np.indices((46, 46)).reshape(2, -1).T / 64  # Enough rows for the search by a tree.
    X = np.random.default_rng(0).permutation(lattice)
    new = X[:200] + 1 / 128
    distances = pairwise_distances(new, X, metric=metric)
    for k in 1, 6:
        edges = mg.KNNAffinity(k, metric=metric).fit(X).extend(new)
        assert_array_equal(edges.indices.reshape(-1, k), np.sort(nearest(distances, k)))


@pytest.mark.parametrize("affinity", [mg.AdaptiveAffinity, mg.KNNAffinity])
def test_sparse_distances_give_the_graph_of_all(affinity):
    X, new = rows_for(None), rows_for(None, 9, 1)
    search = KNeighborsTransformer(n_neighbors=8, metric="manhattan").fit(X)
    expected = affinity(8, metric="manhattan").fit(X)
    found = affinity(8, metric="precomputed").fit(search.transform(X))
    assert_allclose(found.adjacency_.toarray(), expected.adjacency_.toarray(), rtol=1e-5)
    for distances in search.transform(new), pairwise_distances(new, X, metric="manhattan"):
        assert_allclose(found.extend(distances).toarray(), expected.extend(new).toarray(), 1e-5)


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.integers(0, 99), st.floats(0.02, 0.5))
def test_only_listed_pairs_get_edges(seed, density):
    D = sparse.random_array((20, 20), density=density, rng=seed).toarray() * (1 - np.eye(20))
    model = mg.GraphClassifier(precomputed()).fit(sparse.csr_array(D), {0: "a", 1: "b"})
    for u, v, distance in model.to_graph().edges(data="distance"):
        assert distance > 0 and distance in (D[u, v], D[v, u])
    assert not model.affinity_.extend(sparse.csr_array(D)).toarray()[D == 0].any()
    assert_allclose(model.predict_proba(sparse.csr_array(D)).sum(axis=1), 1)


def test_rows_at_distance_zero_are_copies():
    X = rows_for(None)
    X = np.vstack([X, X[0] * np.arange(2, 50)[:, None] + 1, X[1]])
    D = pairwise_distances(X, metric="correlation")
    for metric, data in ("correlation", X), ("precomputed", D):
        affinity = mg.AdaptiveAffinity(metric=metric).fit(data)
        assert mg.summary(affinity).duplicates == [[0, *range(70, 118)], [1, 118]]
        alone = mg.AdaptiveAffinity(metric="correlation").fit(X[:70]).adjacency_
        assert_allclose(affinity.adjacency_[:70, :70].toarray(), alone.toarray(), rtol=1e-4)
    listed = kneighbors_graph(X[[*range(70), 1]], 25, mode="distance", metric="manhattan")
    assert precomputed().fit(listed).adjacency_[[70]].indices.tolist() == [1]


def test_an_empty_set_gets_no_edges():
    X = rows_for("jaccard")
    X[3] = False
    affinity = mg.KNNAffinity(metric="jaccard").fit(X)
    assert affinity.adjacency_[[3]].nnz == affinity.extend(X[[3]]).nnz == 0


@pytest.mark.parametrize("factor", [1e-200, 1e200])
def test_the_unit_of_distance_means_nothing(factor):
    D = pairwise_distances(rows_for(None))
    found, expected = (precomputed().fit(each).adjacency_.toarray() for each in (D * factor, D))
    assert_allclose(found, expected, rtol=1e-4)


def test_an_estimator_on_distances(digits):
    X, y = digits[0][:300], digits[1][:300]
    names = [f"r{row}" for row in range(300)]
    D = pd.DataFrame(pairwise_distances(X, metric="manhattan").astype(int), names, names)
    labels = dict(zip(names[:40], y, strict=False))
    model = mg.GraphClassifier(precomputed()).fit(D, labels)
    assert (model.to_frame()["prediction"] == y).mean() > 0.9
    assert_array_equal(model.predict(D.iloc[50:60]), model.transduction_[50:60])
    assert mg.explain(model, new=D.iloc[50:51])[0].label == model.transduction_[50]
    assert "x" not in model.to_graph().nodes["r0"]
    frozen = mg.GraphClassifier(FrozenEstimator(model.affinity_)).fit(D, labels)
    assert_allclose(frozen.label_distributions_, model.label_distributions_)
    assert cross_val_score(model, D.to_numpy(), y, cv=2).mean() > 0.8
    campaign = mg.Campaign(D, labels, model=mg.GraphClassifier(precomputed()))
    with pytest.raises(ValueError, match="began with rows"):
        campaign.add_rows(D)
    with pytest.raises(ValueError, match="function of the rows"):
        mg.LaplacianRLSClassifier(precomputed()).fit(D, labels)


@pytest.mark.parametrize("metric", ["manhattan", "precomputed"])
def test_an_unreached_row_follows_the_nearest_by_the_metric(metric):
    X = np.array([[0, 14], [0, 15], [10, 10], [10, 11], [0, 0], [0, -1.0]])
    data = pairwise_distances(X, metric="manhattan") if metric == "precomputed" else X
    X[2:4] -= 1  # Now the nearer as the crow flies.
    with pytest.warns(UserWarning, match="unreached"):
        model = mg.GraphClassifier(mg.KNNAffinity(1, metric=metric), method="gfhf")
        assert model.fit(data, {0: "a", 2: "b"}).transduction_[4] == "a"


def test_a_campaign_grows_under_any_metric():
    X = rows_for("jaccard")
    model = mg.GraphClassifier(mg.AdaptiveAffinity(metric="jaccard"))
    campaign = mg.Campaign(X[:60], {0: "a", 1: "b"}, model=model)
    campaign.add_rows(np.vstack([X[60:], X[1]]))
    assert campaign.to_frame()["reached"].all() and campaign.to_frame()["prediction"][70] == "b"


@pytest.mark.parametrize(
    ("affinity", "X", "message"),
    [
        (mg.ManifoldFittedAffinity(metric="jaccard"), np.eye(9), "needs the rows' coordinates"),
        (mg.HellingerAffinity(metric="precomputed"), np.eye(9), "needs the rows' coordinates"),
        (mg.KNNAffinity(metric="jaccard", neighbors="approximate"), np.eye(9), "is exact"),
        (mg.KNNAffinity(metric="haversine"), [[52, 13], [48, 2]], "np.radians"),
        (mg.KNNAffinity(metric="correlation"), [[1, 2], [3, 3]], "Row 1 of X is constant"),
        (mg.KNNAffinity(metric=lambda u, v: -1), np.eye(9), "gave -1"),
        (precomputed(), np.ones((3, 2)), "square"),
        (precomputed(), np.eye(3), "similarities"),
        (precomputed(), np.eye(3) - 1, "Negative"),
        (precomputed(), pd.DataFrame(1 - np.eye(3), [*"abc"], [*"acb"]), "order of its rows"),
    ],
)
def test_errors(affinity, X, message):
    with pytest.raises(ValueError, match=message):
        affinity.fit(X)
