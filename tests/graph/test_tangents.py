"""Each node's dimension and tangent, against shapes whose own are known."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.linalg import subspace_angles

import manifoldgraphs as mg
from manifoldgraphs._graph.tangents import local_geometry, tangent_basis
from manifoldgraphs._utils.blocks import Runner

BUILDERS = [mg.adaptive_graph, mg.knn_graph, mg.manifold_fitted_graph, mg.hellinger_graph]


def sphere(n_rows=600):
    points = np.random.default_rng(0).normal(size=(n_rows, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def dimensions(G):
    return np.array([dimension for _, dimension in G.nodes(data="dimension")])


def tangents(G):
    return [np.asarray(tangent) for _, tangent in G.nodes(data="tangent")]


def tilts(G, normals):
    """The sine of the angle by which each tangent leaves the true one."""
    normals = normals / np.linalg.norm(normals, axis=1, keepdims=True)
    pairs = zip(tangents(G), normals, strict=True)
    return np.array([np.linalg.norm(basis @ normal) for basis, normal in pairs])


@pytest.mark.parametrize("build", BUILDERS)
def test_a_spheres_tangents_are_orthonormal_and_touch_it(build):
    X = sphere()
    G = build(X)
    assert (dimensions(G) == 2).all()
    for basis in tangents(G):
        np.testing.assert_allclose(basis @ basis.T, np.eye(2), atol=1e-12)
    assert np.quantile(tilts(G, X), 0.9) < 0.25


@pytest.mark.parametrize("dimension", [1, 2, 3, 5])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_flat_in_many_columns_is_found(dimension, form):
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(rng.normal(size=(200, dimension)))[0]
    G = mg.knn_graph(form(rng.random((400, dimension)) @ basis.T), 20)
    assert np.mean(dimensions(G) == dimension) > 0.95
    tangent = G.nodes[0]["tangent"]
    assert tangent.shape == np.asarray(tangent).shape == (dimension, 200)
    assert subspace_angles(np.asarray(tangent).T, basis).max() < 1e-6


def test_tangents_are_in_the_users_columns_though_the_graph_rescales_them():
    X = sphere()
    units = np.array([1, 1, 1000])
    G = mg.adaptive_graph(pd.DataFrame(X * units, columns=list("abc")))
    assert (dimensions(G) == 2).all()
    in_like_units = [np.linalg.qr((basis / units).T)[0].T for basis in tangents(G)]
    assert np.quantile(np.linalg.norm(np.einsum("ijk,ik->ij", in_like_units, X), axis=1), 0.9) < 0.2


def test_under_the_cosine_lengths_do_not_count():
    X = sphere()
    G = mg.knn_graph(X * np.random.default_rng(1).uniform(1, 9, (len(X), 1)), metric="cosine")
    assert (dimensions(G) == 2).all()
    assert np.quantile(tilts(G, X), 0.9) < 0.25


def test_copies_and_an_outlier_change_little():
    X = sphere()
    G = mg.knn_graph(np.vstack([X, np.repeat(X[:50], 30, axis=0), [[0, 0, 500]]]))
    assert (dimensions(G) == 2).all()
    assert G.nodes[600]["tangent"] == G.nodes[0]["tangent"]
    assert np.quantile(tilts(G.subgraph(range(600)), X), 0.9) < 0.25


def test_only_neighbours_of_the_same_cluster_count():
    rng = np.random.default_rng(0)
    plane = np.column_stack([rng.uniform(-1, 1, (500, 2)), np.zeros(500)])
    line = np.outer(rng.uniform(-1, 1, 60), [0, 0.6, 0.8])
    X = np.vstack([plane, line, [[0, 0, 0.01]]])
    clusters = np.repeat([0, 1, 2], [500, 60, 1])
    weights = mg.KNNAffinity(20).fit(X).adjacency_
    found = local_geometry(weights, X, Runner(), clusters)
    np.testing.assert_array_equal(found.dimensions, 2 - clusters)
    assert (clusters[found.neighborhoods] == clusters[:, None]).all()
    for rows in found.neighborhoods[500:560]:
        np.testing.assert_allclose(tangent_basis(X[rows], 1), [[0, 0.6, 0.8]], atol=1e-12)
    assert (clusters[local_geometry(weights, X, Runner()).neighborhoods] != clusters[:, None]).any()


@pytest.mark.filterwarnings("ignore:n_neighbors")
@pytest.mark.parametrize(
    ("X", "expected"),
    [([[1, 2]] * 3, [0] * 3), ([[0, 0], [3, 4]], [1, 1]), ([[0, 0], [1, 0], [0, 1]], [2] * 3)],
)
def test_a_few_rows_span_what_they_can(X, expected):
    G = mg.adaptive_graph(X)
    assert dimensions(G).tolist() == expected
    assert [basis.shape for basis in tangents(G)] == [(dimension, 2) for dimension in expected]


def test_rows_without_coordinates_get_neither():
    G = mg.knn_graph(sphere(40)[:, :2], metric="haversine")
    assert set(G.nodes[0]) == {"row", "x"}


def test_a_model_and_a_pickle_have_the_builders_geometry():
    X = sphere(200)
    G = mg.adaptive_graph(X)
    model = mg.GraphClassifier(method="gfhf").fit(X, {0: "a", 1: "b"})
    for other in model.to_graph(), pickle.loads(pickle.dumps(G)):
        np.testing.assert_array_equal(dimensions(other), dimensions(G))
        np.testing.assert_array_equal(tangents(other), tangents(G))
