"""Why the M-fitted graph does not beat kNN as published: settings, preprocessing and readings."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import scale

import manifoldgraphs as mg

from .paper import METHODS, mean_error, paper_candidates
from .protocol import CASES, load, print_table


def other_reading(X: np.ndarray, m: int, reading: str, s: int = 6) -> sparse.csr_array:
    """The M-fitted graph, point by point, with one step of Algorithm 1 read another way."""
    X = X.astype(np.float64)
    distances, neighbors = NearestNeighbors(n_neighbors=m).fit(X).kneighbors()
    weights = np.zeros(distances.shape)
    for i, lengths in enumerate(np.maximum(distances, 1e-9)):
        U = (X[neighbors[i]] - X[i]) / lengths[:, None]

        def fit(support: np.ndarray, U: np.ndarray = U) -> np.ndarray:
            gram = U[support] @ U[support].T + 1e-8 * np.eye(len(support))
            c = np.zeros(m)
            c[support] = np.linalg.solve(gram, np.ones(len(support)))
            return c / c.sum()

        support = np.arange(s)
        c, gain = fit(support), 1.0
        while gain > 1e-6:
            b = U @ (-c @ U)
            b = b if reading == "signed forward step" else np.abs(b)
            b[support] = -np.inf
            wider = np.append(support, b.argmax())
            kept = fit(wider)[wider]
            support = wider[np.argsort(-kept if reading == "signed pruning" else -abs(kept))[:s]]
            new = fit(support)
            gain = np.sum((c @ U) ** 2) - np.sum((new @ U) ** 2)
            c = new if gain >= 0 else c
        weights[i] = np.abs(c) if reading == "absolute coefficients" else np.maximum(c, 0)
        weights[i] /= lengths
    weights /= weights.sum(axis=1, keepdims=True)
    directed = sparse.csr_array((weights.ravel(), neighbors.ravel(), np.arange(len(X) + 1) * m))
    directed.resize(len(X), len(X))
    return (directed + directed.T) / 2


def variants(X: np.ndarray, m: int) -> Iterator[tuple[str, sparse.csr_array]]:
    """Each variant's name and adjacency."""
    knn, fitted = mg.KNNAffinity, mg.ManifoldFittedAffinity
    radius = np.median(NearestNeighbors(n_neighbors=6).fit(X).kneighbors()[0][:, -1])
    for name, affinity in {
        "kNN": knn(),
        "kNN, a third of the bandwidth": knn(bandwidth=radius / 3),
        "kNN, unit weights": knn(weights="unit"),
        "kNN, soft_mutual": knn(symmetrize="soft_mutual"),
        "M-fitted": fitted(m, 6),
        "M-fitted, the defaults": fitted(),
        "M-fitted, m=10": fitted(10, 6),
        "M-fitted, s=3": fitted(m, 3),
        "M-fitted, m=10, s=2": fitted(10, 2),
        "M-fitted, s=12": fitted(m, 12),
        "M-fitted, max_iter=0": fitted(m, 6, max_iter=0),
        "M-fitted, soft_mutual": fitted(m, 6, symmetrize="soft_mutual"),
        "M-fitted, m=10, soft_mutual": fitted(10, 6, symmetrize="soft_mutual"),
    }.items():
        yield name, affinity.fit(X).adjacency_
    for reading in "signed forward step", "signed pruning", "absolute coefficients":
        yield f"M-fitted, {reading}", other_reading(X, m, reading)
    standard = scale(X.astype(np.float64))
    yield "kNN, standardized columns", knn().fit(standard).adjacency_
    yield "M-fitted, standardized columns", fitted(m, 6).fit(standard).adjacency_


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of .npz sets")
    parser.add_argument("--draws", type=int, default=10)
    arguments = parser.parse_args()

    rows: dict[str, list[str]] = {}
    for name, (count, _) in CASES.items():
        X, y = load(arguments.data, name)
        for variant, weights in variants(X, paper_candidates(y)):
            errors = [
                mean_error(weights, y, count, arguments.draws, **METHODS[method])
                for method in ("GFHF", "GFHF+CMN")
            ]
            edges = weights.tocoo()
            crossing = 100 * np.average(y[edges.row] != y[edges.col], weights=edges.data)
            rows.setdefault(variant, []).append(
                f"{errors[0]:.1f} / {errors[1]:.1f} / {crossing:.1f}"
            )
    print("GFHF error / GFHF+CMN error / weight on edges between classes, all in percent\n")
    print_table(["Graph", *CASES], [[variant, *cells] for variant, cells in rows.items()])


if __name__ == "__main__":
    main()
