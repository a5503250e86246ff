import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

import manifoldgraphs as mg
from manifoldgraphs._learners import conjugate, linear
from manifoldgraphs._utils.blocks import Runner


def system(G, seed=0):
    rng = np.random.default_rng(seed)
    for _, _, edge in G.edges(data=True):
        edge["weight"] = 10 ** rng.uniform(-3, 0)
    weights = mg.adjacency(G)
    matrix = sparse.csr_array(sparse.diags_array(weights.sum(axis=1) + 1e-4) - weights)
    return matrix, np.column_stack([rng.normal(size=(len(G), 2)), np.zeros(len(G))])


@pytest.mark.parametrize("factorizes", [True, False])
@pytest.mark.parametrize(
    "G", [nx.grid_2d_graph(25, 25), nx.gnm_random_graph(700, 900, seed=0), nx.empty_graph(2)]
)
def test_both_ways_equal_a_dense_solve(G, factorizes):
    matrix, rhs = system(G)
    solver = linear.Solver(matrix)
    solver.factorizes = factorizes
    expected = np.linalg.solve(matrix.toarray(), rhs)
    np.testing.assert_allclose(solver.solve(rhs), expected, atol=1e-9 * abs(expected).max())
    assert solver.factorizes == factorizes


def test_flat_graphs_are_factorized_and_others_not():
    assert linear.Solver(system(nx.grid_2d_graph(70, 70))[0]).factorizes
    assert not linear.Solver(system(nx.random_regular_graph(6, 5000, seed=0))[0]).factorizes


def test_a_flat_graph_too_large_to_factorize_is_solved_in_few_iterations(monkeypatch):
    matrix, rhs = system(nx.grid_2d_graph(160, 160))
    expected = linear.Solver(matrix).solve(rhs)
    monkeypatch.setattr(linear, "_MODEST_ENTRIES", 1e5)
    monkeypatch.setattr(conjugate, "MAX_ITERATIONS", 250)
    solver = linear.Solver(matrix)
    np.testing.assert_allclose(solver.solve(rhs), expected, atol=1e-8 * abs(expected).max())
    assert not solver.factorizes


@pytest.mark.filterwarnings("error")
def test_uneven_degrees_take_few_iterations(monkeypatch):
    weights = mg.AdaptiveAffinity().fit(load_digits().data).adjacency_
    matrix = sparse.csr_array(sparse.diags_array(weights.sum(axis=1)) - weights)[30:][:, 30:]
    rhs = weights[30:][:, :3].toarray()
    monkeypatch.setattr(conjugate, "_COARSEST", 20)
    monkeypatch.setattr(conjugate, "MAX_ITERATIONS", 70)
    solution, converged = conjugate.ConjugateGradients(matrix, Runner()).solve(rhs, 1e-11)
    assert converged
    np.testing.assert_allclose(solution, np.linalg.solve(matrix.toarray(), rhs), atol=1e-7)


def test_threads_change_nothing(monkeypatch):
    monkeypatch.setattr(conjugate, "_STRIP_ROWS", 500)
    matrix, rhs = system(nx.random_regular_graph(6, 3000, seed=0))
    np.testing.assert_array_equal(*(linear.Solver(matrix, Runner(n)).solve(rhs) for n in (1, 3)))


def test_a_stalled_iteration_is_rescued_or_warns(monkeypatch):
    monkeypatch.setattr(conjugate, "MAX_ITERATIONS", 2)
    matrix, rhs = system(nx.random_regular_graph(6, 1500, seed=0))
    np.testing.assert_allclose(matrix @ linear.Solver(matrix).solve(rhs), rhs, atol=1e-8)
    monkeypatch.setattr(linear, "_FACTOR_ENTRIES", 0)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        linear.Solver(matrix).solve(rhs)
