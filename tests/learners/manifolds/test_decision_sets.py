import networkx as nx
import numpy as np
from scipy import sparse

import manifoldgraphs as mg
from manifoldgraphs._graph.fitted import FittedGraph
from manifoldgraphs._learners.manifolds.bounds import check_bounds
from manifoldgraphs._learners.manifolds.decision_sets import (
    absorb_unlabeled,
    move_strays,
    spectral_splits,
)

TWO_CLIQUES = mg.adjacency(nx.disjoint_union(nx.complete_graph(4), nx.complete_graph(4)))


def test_distortion_tells_a_real_cut_from_an_arbitrary_one():
    def distortion(G):
        nodes = np.arange(len(G))
        labeled = np.zeros(len(G), bool)
        graph = FittedGraph(mg.adjacency(G), nodes)
        bounds = {2: check_bounds(2, labeled)}
        rng = np.random.RandomState(0)
        splits = spectral_splits(graph, nodes, bounds, labeled, rng, searching=False, soft=False)
        return next(splits).distortion

    assert distortion(nx.barbell_graph(20, 0)) < 0.01
    assert distortion(nx.path_graph(100)) > 0.15


def test_a_stray_moves_and_loses_its_vote_unless_a_bound_forbids():
    sets, unlabeled = np.array([0, 0, 0, 1, 1, 1, 1, 1]), np.zeros(8, bool)
    moved, weights = move_strays(sets, TWO_CLIQUES, check_bounds(2, unlabeled))
    assert moved.tolist() == [0, 0, 0, 0, 1, 1, 1, 1]
    assert np.flatnonzero(weights < 1e-9).tolist() == [3]
    bounds = check_bounds(2, np.isin(np.arange(8), [0, 3]), labeled_min=1)
    assert (move_strays(sets, TWO_CLIQUES, bounds)[0] == sets).all()


def test_sets_without_labels_follow_their_heaviest_links():
    W = sparse.diags_array([[3.0, 2, 1, 0]], offsets=[1], shape=(5, 5))
    labeled = np.array([True, False, False, True, False])
    assert absorb_unlabeled(np.arange(5), (W + W.T).tocsr(), labeled).tolist() == [0, 0, 0, 1, 2]
