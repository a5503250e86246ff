"""What estimators do with a fitted affinity and the values that they learnt on its rows."""

from typing import Any

import networkx as nx
import numpy as np

from .._graphs.annotate import to_graph
from .._inputs.features import Matrix


def neighbor_means(affinity: Any, rows: Matrix, values: np.ndarray) -> np.ndarray:
    """For each new row, the weighted mean of its fitted neighbours' rows of `values`."""
    weights = affinity._extend(rows)
    return (weights @ values) / weights.sum(axis=1)[:, None]


def graph_with(affinity: Any, annotate: bool, **columns: np.ndarray) -> nx.Graph:
    """A new Graph of a fitted affinity, with one more node attribute for each column."""
    G = to_graph(affinity, annotate=annotate)
    for name, values in columns.items():
        nx.set_node_attributes(G, dict(zip(affinity.nodes_, values.tolist(), strict=True)), name)
    return G
