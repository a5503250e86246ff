"""Manifold ranking (Zhou, Weston, Gretton, Bousquet and Schoelkopf, 2003), helped by the rows.

A node's score is the chance that a walk from the examples visits it, times its closeness to them.
Throughout, `examples` holds the positions of the positives, and then of any negatives.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._graph.fitted import FittedGraph
from ..._graph.index import Index
from ..._utils.blocks import Runner, row_blocks
from ..systems import degrees_of, diffuse, laplacian
from .one_way import flow

REGION = 20_000
"""Among more rows than this, the walk keeps to those nearest the examples."""

_ALPHA = 0.99  # The walk goes on with this chance, as in the paper.

# Weights that part two classes well are so uneven that a walk would stay in one clump of a class.
# So they are raised to this power.
_FLATTENING = 0.5

_BLOCK_CELLS = 2**24  # One pass over a million rows then serves 16 examples.
_TOLERANCE = 1e-9  # This is ample for putting nodes in order.
_UNREACHED = 0.01  # A node that no walk reaches gets this share of the faintest score.
_SCALE_NEIGHBOR = 10  # Distances below this neighbour's say little, and a copy's is zero.

# Averaging over short walks takes each row's own noise out of its distance.
_SMOOTHING_STEPS = 10
_SMOOTHING = 0.8


class _Distances(NamedTuple):
    """Each row's squared distance to the nearest of some examples, and its mean one to them all."""

    nearest: np.ndarray
    mean: np.ndarray


def ranking_scores(
    graph: FittedGraph, index: Index | None, examples: list[np.ndarray], runner: Runner
) -> np.ndarray:
    """The logarithm of each node's score. Without an `index` of the rows, only the walk counts."""
    if index is None:
        weights = graph.adjacency.power(_FLATTENING)
        visits = np.column_stack([_visits(weights, rows, runner) for rows in examples])
        return _scores_of_walks(visits)

    distances = [_distances(index, rows) for rows in examples]
    log_closeness = np.column_stack([_log_closeness(each) for each in distances])

    region = np.arange(len(graph.nodes))
    if len(region) > REGION:
        nearest = np.argpartition(distances[0].nearest, REGION)[:REGION]
        region = np.union1d(nearest, np.concatenate(examples))
        within = graph.weights[region][:, region]
        graph = FittedGraph(within, range(len(region)), affinity=graph.affinity)
    weights = graph.adjacency.power(_FLATTENING)

    visits = np.zeros(log_closeness.shape)
    for column, rows in enumerate(examples):
        visits[region, column] = _visits(weights, np.searchsorted(region, rows), runner)
    log_closeness[region] = _smoothed(weights, log_closeness[region])
    log_closeness[index.inverse == index.blank] = log_closeness.min(axis=0)
    return _contrasted(_log_visits(visits) + log_closeness)


def one_way_scores(
    inflow: sparse.csr_array, examples: list[np.ndarray], runner: Runner
) -> np.ndarray:
    """Like `ranking_scores`, for a walk that follows the arrows."""
    arrows = inflow.T.tocsr().power(_FLATTENING)
    matrix = laplacian(arrows, _ALPHA).T
    visits = np.zeros((arrows.shape[0], len(examples)))
    for column, rows in enumerate(examples):
        visits[:, column] = flow(matrix, _restarts(arrows, rows), runner).scores[:, 0]
    # The solution is PageRank over the outgoing degree. It should be over the whole degree.
    outgoing_shares = degrees_of(arrows) / degrees_of(arrows + arrows.T)
    return _scores_of_walks(visits * outgoing_shares[:, None])


def _restarts(weights: sparse.csr_array, starts: np.ndarray) -> np.ndarray:
    """A column with each node's chance of being where the walk starts."""
    chances = np.zeros((weights.shape[0], 1))
    chances[starts] = 1 / len(starts)
    return chances


def _visits(weights: sparse.csr_array, starts: np.ndarray, runner: Runner) -> np.ndarray:
    """Personalized PageRank over the degree, so that a hub is not near everything."""
    matrix = laplacian(weights, _ALPHA)
    return diffuse(matrix, _restarts(weights, starts), runner, _TOLERANCE).scores[:, 0]


def _log_visits(visits: np.ndarray) -> np.ndarray:
    is_visited = visits > 0
    logs = np.log(np.where(is_visited, visits, 1))
    logs[~is_visited] = logs[is_visited].min() + np.log(_UNREACHED)
    return logs


def _contrasted(logs: np.ndarray) -> np.ndarray:
    """In logarithms, the positives' score times its share of the positives' and negatives'."""
    return 2 * logs[:, 0] - np.logaddexp.reduce(logs, axis=1)


def _scores_of_walks(visits: np.ndarray) -> np.ndarray:
    """With no rows to go by, a node that the positives do not reach has no score."""
    scores = _contrasted(_log_visits(visits))
    scores[visits[:, 0] == 0] = -np.inf
    return scores


def _distances(index: Index, rows: np.ndarray) -> _Distances:
    points = index.inverse[rows]
    nearest = np.full(len(index), np.inf)
    mean = np.zeros(len(index))
    for block in row_blocks(len(points), len(index), _BLOCK_CELLS):
        squares = index.squares_from(points[block])
        np.minimum(nearest, squares.min(axis=0), out=nearest)
        mean += squares.sum(axis=0) / len(points)
    nearest[points] = 0  # Rounding can leave an example at a small distance from itself.
    return _Distances(nearest[index.inverse], mean[index.inverse])


def _log_closeness(distances: _Distances) -> np.ndarray:
    """The logarithm of a score that falls with the square of distance."""
    positive = distances.nearest[distances.nearest > 0]
    if not len(positive):
        return np.zeros(len(distances.mean))
    rank = min(_SCALE_NEIGHBOR, len(positive)) - 1
    scale = np.partition(positive, rank)[rank]
    return -np.log(distances.mean + scale)


def _smoothed(weights: sparse.csr_array, values: np.ndarray) -> np.ndarray:
    degrees = degrees_of(weights)[:, None]
    smoothed = values
    for _ in range(_SMOOTHING_STEPS):
        smoothed = _SMOOTHING * (weights @ smoothed) / degrees + (1 - _SMOOTHING) * values
    is_isolated = np.diff(weights.indptr) == 0
    smoothed[is_isolated] = values[is_isolated]
    return smoothed
