"""Join rows to a fitted graph. The edges among the rows that it had stay as they are."""

from dataclasses import fields
from typing import Any

import numpy as np
from scipy import sparse

from .._graph.affinity import choices_matrix
from .._graph.fitted import FittedGraph, GrownGraph
from .._graph.neighbors import drop_self
from .._graph.space import sample_rows
from .._graph.stores import stack
from .._inputs.features import Matrix, Nodes, Rows
from .._inputs.weights import compact, entry_rows

_SAMPLED_NODES = 1000  # Enough for the median weight at each rank.


def grow(graph: FittedGraph, new: Rows, nodes: Nodes) -> GrownGraph:
    """The graph with `new` rows at its end; `nodes` names them all.

    The affinity joins a new row to the base. Where other added rows are nearer, as in a class
    that came late, they take the place of its weakest edges.
    """
    base = graph.base if isinstance(graph, GrownGraph) else graph
    assert base.index is not None
    n_base, n_old, n_all = len(base.nodes), len(graph.nodes), len(nodes)
    rows = stack([graph.rows, _like(new.values, graph.rows)])
    index = base.index.of_rows(rows)
    leaders, added = index.first[index.inverse][n_old:], np.arange(n_old, n_all)
    is_copy = leaders != added

    edges = base.extend(new)
    usual = _usual_weights(base.weights, int(np.diff(edges.indptr).max(initial=1)))
    among = _among_added(base, rows[n_base:], n_old - n_base, usual)
    n_kept = np.maximum(np.diff(edges.indptr) - np.diff(among.indptr), 1)
    chosen = sparse.hstack([_strongest(edges, n_kept), among], format="csr")
    # A copy is tied to its first alone, as strongly as a usual row is to all its neighbours.
    ties = choices_matrix(leaders[:, None], usual.sum() * is_copy[:, None], n_all)
    placed = index.inverse != index.blank  # A blank row is near no other.
    chosen = sparse.diags_array(1.0 * (placed[n_old:] & ~is_copy)) @ chosen
    chosen = chosen @ sparse.diags_array(1.0 * placed) + ties
    weights = sparse.vstack([_widened(graph.weights, n_all), chosen], format="csr")
    kept = {each.name: getattr(base, each.name) for each in fields(FittedGraph)}
    changed: dict[str, Any] = {
        "weights": compact(weights.maximum(weights.T)),
        "nodes": nodes,
        "rows": rows,
    }
    changed |= {"index": index, "affinity": None}
    return GrownGraph(**kept | changed, base=base)


def _among_added(
    base: FittedGraph, added: Matrix, start: int, usual: np.ndarray
) -> sparse.csr_array:
    """From the added rows after `start`, edges to those added rows that are among their nearest."""
    assert base.index is not None
    index = base.index.of_rows(added)
    queries, k = index.transform(added[start:]), len(usual)
    found = drop_self(index.query(queries, min(k + 1, len(index))), index.inverse[start:])
    rivals = base.index.query(queries, min(k, len(base.index))).distances
    nearer = sum(rivals[:, [column]] <= found.distances for column in range(rivals.shape[1]))
    ranks = nearer + np.arange(found.indices.shape[1])
    weights = np.append(usual, 0)[np.minimum(ranks, k)]
    return choices_matrix(index.first[found.indices], weights, added.shape[0])


def _usual_weights(weights: sparse.csr_array, k: int) -> np.ndarray:
    """The median weight of a node's strongest edge, its second, and so on to at most the k-th."""
    sample = weights[sample_rows(weights.shape[0], _SAMPLED_NODES)]
    ranks = _ranks(sample)
    medians = [np.median(sample.data[ranks == rank]) for rank in np.unique(ranks)[:k]]
    return np.array(medians or [1.0])


def _ranks(weights: sparse.csr_array) -> np.ndarray:
    """Each entry's place in its row, from 0 for the largest."""
    rows = entry_rows(weights)
    return np.argsort(np.lexsort((-weights.data, rows))) - weights.indptr[rows]


def _strongest(weights: sparse.csr_array, counts: np.ndarray) -> sparse.csr_array:
    kept = weights.copy()
    kept.data *= _ranks(weights) < counts[entry_rows(weights)]
    return kept


def _widened(weights: sparse.csr_array, n_columns: int) -> sparse.csr_array:
    arrays = weights.data, weights.indices, weights.indptr
    return sparse.csr_array(arrays, (weights.shape[0], n_columns))


def _like(values: Matrix, model: Matrix) -> Matrix:
    if sparse.issparse(model):
        return sparse.csr_array(values, dtype=model.dtype)
    return values.toarray() if sparse.issparse(values) else values
