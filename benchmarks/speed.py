"""Speed and memory, as ratios to a peer in the same run."""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from sklearn.datasets import make_swiss_roll
from sklearn.neighbors import NearestNeighbors, kneighbors_graph

import manifoldgraphs as mg
from manifoldgraphs._graph.fitted import FittedGraph
from manifoldgraphs._graph.index import Index
from manifoldgraphs._networkx.annotations import to_graph

from .cluster import cluster_lines, long_lines
from .paper import paper_candidates
from .protocol import CASES, FASHION, draw_labels, error, load, load_fashion


def timed(work: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    """The best wall time of some repeats, and the result."""
    best = np.inf
    for _ in range(repeats):
        result, start = None, time.perf_counter()
        result = work()
        best = min(best, time.perf_counter() - start)
    return best, result


def in_turn(*works: Callable[[], Any], rounds: int = 5) -> list[tuple[float, Any]]:
    """Each work's best time and its result. Taking turns shares out the machine's slow spells."""
    best = [timed(work, 1) for work in works]
    for _ in range(rounds - 1):
        for place, work in enumerate(works):
            best[place] = min(best[place][0], timed(work, 1)[0]), best[place][1]
    return best


def versus(name: str, ours: float, peer: float) -> str:
    """One line of the report."""
    return f"{name}: {ours:.2f} s against {peer:.2f} s, {peer / ours:.1f} times as fast"


def fashion(arguments: argparse.Namespace) -> Iterator[str]:
    import graphlearning as gl

    X, y = load_fashion(arguments.fashion)
    draws = [draw_labels(y, 5, seed) for seed in range(5)]
    graph_time, weights = timed(lambda: gl.weightmatrix.knn(X.astype(np.float64), 10), 1)
    ours, theirs = [], []
    for given in draws:
        seconds, model = timed(partial(mg.GraphClassifier().fit, X, given), 1)
        ours.append([seconds, error(model.transduction_, y, given)])
        rows = np.flatnonzero(given >= 0)
        seconds, labels = timed(partial(gl.ssl.poisson(weights).fit_predict, rows, y[rows]), 1)
        theirs.append([graph_time + seconds, error(labels, y, given)])
    (our_time, our_error), (their_time, their_error) = np.mean([ours, theirs], axis=1)
    yield versus("Fashion-MNIST fit, GraphLearning's graph and Poisson", our_time, their_time)
    yield f"  error {our_error:.1f}% against {their_error:.1f}%"


def search(arguments: argparse.Namespace) -> Iterator[str]:
    from pynndescent import NNDescent

    X = load_fashion(arguments.fashion)[0].astype(np.float32)
    NNDescent(X[:3000], n_neighbors=11, random_state=0)  # Compiles it.
    (ours, found), (peer, graph) = in_turn(
        lambda: Index(X).neighbors(10).indices,
        lambda: NNDescent(X, n_neighbors=11, n_jobs=-1).neighbor_graph[0],
    )
    rows = np.random.default_rng(1).choice(len(X), 2000, replace=False)
    truth = NearestNeighbors(n_neighbors=11).fit(X).kneighbors(X[rows])[1][:, None, 1:]
    recalls = [(listed[rows, :, None] == truth).any(axis=1).mean() for listed in (found, graph)]
    yield versus("Fashion-MNIST 10 nearest, PyNNDescent", ours, peer)
    yield f"  recall {recalls[0]:.3f} against {recalls[1]:.3f}"


def small_sets(arguments: argparse.Namespace) -> Iterator[str]:
    times = []
    for name, (count, _) in CASES.items():
        X, y = load(arguments.data, name)
        given = draw_labels(y, count, 0)
        works = [
            partial(mg.ManifoldFittedAffinity(paper_candidates(y), 6).fit, X),
            partial(mg.ManifoldFittedAffinity(paper_candidates(y), 6, max_iter=0).fit, X),
            partial(kneighbors_graph, X, 6),
            partial(mg.GraphClassifier().fit, X, given),
            partial(mg.GraphClassifier(mg.KNNAffinity(), method="gfhf").fit, X, given),
        ]
        times.append([seconds for seconds, _ in in_turn(*works)])
    fitted, started, knn, default, plain = np.transpose(times)
    yield f"M-fitted on the six sets: {fitted.sum():.2f} s against {knn.sum():.2f} s for"
    yield f"  kneighbors_graph, {fitted.sum() / knn.sum():.1f} times as long"
    yield f"  with max_iter=0, {started.sum() / knn.sum():.1f} times as long"
    yield f"The default on the six sets: {default.sum():.2f} s against {plain.sum():.2f} s for"
    yield f"  kNN and GFHF, {default.sum() / plain.sum():.1f} times as long"
    yield f"  set by set {(default / plain).round(1)}"


def swiss_roll(_: argparse.Namespace) -> Iterator[str]:
    import graphlearning as gl

    X, position = make_swiss_roll(100_000, random_state=0)
    y = np.searchsorted(np.quantile(position, [0.25, 0.5, 0.75]), position)
    weights, given = gl.weightmatrix.knn(X, 10), draw_labels(y, 5, 0)
    rows = np.flatnonzero(given >= 0)
    ours, result = timed(lambda: mg.propagate(weights, given, "gfhf"))
    peer, labels = timed(lambda: gl.ssl.laplace(weights).fit_predict(rows, y[rows]), 1)
    yield versus("GFHF on a swiss roll, GraphLearning's Laplace learning", ours, peer)
    yield f"  the same label at {np.mean(result.labels == labels):.2%} of the nodes"


def conversion(_: argparse.Namespace) -> Iterator[str]:
    affinity = mg.KNNAffinity().fit(make_swiss_roll(200_000, random_state=0)[0])
    peer = timed(lambda: nx.from_scipy_sparse_array(affinity.adjacency_))[0]
    ours, G = timed(lambda: to_graph(FittedGraph.of(affinity)))
    yield versus("Affinity to annotated Graph, from_scipy_sparse_array", ours, peer)
    ours, peer = (timed(partial(read, G))[0] for read in (mg.adjacency, nx.to_scipy_sparse_array))
    yield versus("Graph to adjacency, to_scipy_sparse_array", ours, peer)


def cluster(_: argparse.Namespace) -> Iterator[str]:
    return cluster_lines()


def cluster_wide(_: argparse.Namespace) -> Iterator[str]:
    for affinity in mg.KNNAffinity(), mg.ManifoldFittedAffinity():
        yield from cluster_lines(affinity)


def cluster_long(_: argparse.Namespace) -> Iterator[str]:
    return long_lines(4_000_000)


def cluster_longest(_: argparse.Namespace) -> Iterator[str]:
    return long_lines(40_000_000, also_in_memory=False)


def main() -> None:
    every = fashion, search, small_sets, swiss_roll, conversion, cluster, cluster_wide
    parts = {part.__name__: part for part in (*every, cluster_long, cluster_longest)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of .npz sets")
    parser.add_argument("--fashion", type=Path, default=FASHION, help="Fashion-MNIST's folder")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    for name in arguments.only:
        for line in parts[name](arguments):
            print(line, flush=True)


if __name__ == "__main__":
    main()
