"""Manifold ranking (Zhou, Weston, Gretton, Bousquet and Schoelkopf, 2003), helped by the rows."""

import numpy as np
from scipy import sparse

from ..._graph.fitted import FittedGraph
from ..._graph.index import Index
from ..._utils.blocks import Runner, row_blocks
from ..systems import degrees_of, diffuse, laplacian
from .one_way import flow

ALPHA = 0.99  # The paper's.

# Weights that part two classes well are so uneven that a walk from one stays in a clump of it.
FLATTENING = 0.5

REGION = 20_000
"""Among more rows than this, the walk keeps to those nearest the examples."""

_BLOCK_CELLS = 2**24  # So that one pass over a million rows serves 16 examples.
_TOLERANCE = 1e-9  # Ample for an order.
_UNREACHED = 0.01  # A node that no walk reaches gets this share of the faintest score.
_SCALE_NEIGHBOR = 10  # Distances below this neighbour's say little, and a copy's is zero.

# Averaging over short walks takes each row's own noise out of its distance.
_SMOOTHING_STEPS = 10
_SMOOTHING = 0.8


def ranking_scores(
    graph: FittedGraph, index: Index | None, examples: list[np.ndarray], runner: Runner
) -> np.ndarray:
    """The logarithm of each node's score.

    `examples` holds the positions of the positives, and then of the negatives if there are any.
    """
    n_nodes = len(graph.nodes)
    region, closeness = np.arange(n_nodes), np.zeros((n_nodes, len(examples)))
    if index is not None:
        measured = [_distances(index, rows) for rows in examples]
        closeness = np.column_stack([_closeness(*pair) for pair in measured])
        if n_nodes > REGION:
            region = _region(measured[0][0], np.concatenate(examples))
            among = graph.weights[region][:, region]
            graph = FittedGraph(among, range(len(region)), affinity=graph.affinity)
    weights = graph.adjacency.power(FLATTENING)

    walks = np.zeros(closeness.shape)
    for column, rows in enumerate(examples):
        walks[region, column] = _walk(weights, np.searchsorted(region, rows), runner)
    if index is None:
        return _combined(walks)
    closeness[region] = _smoothed(weights, closeness[region])
    closeness[index.inverse == index.blank] = closeness.min(axis=0)
    return _combined(walks, closeness)


def one_way_scores(
    inflow: sparse.csr_array, examples: list[np.ndarray], runner: Runner
) -> np.ndarray:
    """Like `ranking_scores`, for a walk that follows the arrows."""
    arrows = inflow.T.tocsr().power(FLATTENING)
    matrix, walks = laplacian(arrows, ALPHA).T, np.zeros((arrows.shape[0], len(examples)))
    for column, rows in enumerate(examples):
        walks[rows, column] = 1 / len(rows)
        walks[:, column] = flow(matrix, walks[:, [column]], runner)[0][:, 0]
    return _combined(walks * (degrees_of(arrows) / degrees_of(arrows + arrows.T))[:, None])


def _combined(walks: np.ndarray, closeness: np.ndarray | None = None) -> np.ndarray:
    """The logarithm of the positives' score times its share of both scores."""
    logs = np.log(np.where(walks > 0, walks, 1))
    logs[walks == 0] = logs[walks > 0].min() + np.log(_UNREACHED)
    if closeness is not None:
        logs += closeness
    scores = 2 * logs[:, 0] - np.logaddexp.reduce(logs, axis=1)
    return scores if closeness is not None else np.where(walks[:, 0] > 0, scores, -np.inf)


def _distances(index: Index, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's squared distance to the nearest of `rows`, and its mean one to all of them."""

    points, nearest, mean = index.inverse[rows], np.full(len(index), np.inf), np.zeros(len(index))
    for block in row_blocks(len(points), len(index), _BLOCK_CELLS):
        squares = index.squares_from(points[block])
        np.minimum(nearest, squares.min(axis=0), out=nearest)
        mean += squares.sum(axis=0) / len(points)
    nearest[points] = 0  # Whatever rounding made of it.
    return nearest[index.inverse], mean[index.inverse]


def _closeness(nearest: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """The logarithm of a score that falls with the square of distance."""
    apart = nearest[nearest > 0]
    if not len(apart):
        return np.zeros(len(mean))
    place = min(_SCALE_NEIGHBOR, len(apart)) - 1
    return -np.log(mean + np.partition(apart, place)[place])


def _region(distances: np.ndarray, examples: np.ndarray) -> np.ndarray:
    return np.union1d(np.argpartition(distances, REGION)[:REGION], examples)


def _walk(weights: sparse.csr_array, starts: np.ndarray, runner: Runner) -> np.ndarray:
    """Personalized PageRank over the degree, so that a hub is not near everything."""
    sources = np.zeros((weights.shape[0], 1))
    sources[starts] = 1 / len(starts)
    return diffuse(laplacian(weights, ALPHA), sources, runner, _TOLERANCE)[0][:, 0]


def _smoothed(weights: sparse.csr_array, values: np.ndarray) -> np.ndarray:
    degrees, smoothed = degrees_of(weights)[:, None], values
    isolated = np.diff(weights.indptr)[:, None] == 0
    for _ in range(_SMOOTHING_STEPS):
        smoothed = _SMOOTHING * (weights @ smoothed) / degrees + (1 - _SMOOTHING) * values
    return np.where(isolated, values, smoothed)
