"""What the user hands over: labels that may be absent, a node, and the nodes' features."""

from collections.abc import Hashable
from typing import Any

import networkx as nx
import numpy as np
from scipy import sparse

from .._graphs.annotations import SparseRow
from .._graphs.convert import read_labels
from .._inputs.features import Matrix, Nodes
from .._inputs.labels import Labels


def labels_if_any(graph: Any, nodes: Nodes, labels: Any, unlabeled: Any) -> Labels | None:
    """The labels, or None if no node has one. An unknown attribute name is still an error."""
    if labels is None:
        return None
    try:
        return read_labels(graph, nodes, labels, unlabeled)
    except ValueError as error:
        if isinstance(labels, str) or not str(error).startswith("There is no label at all"):
            raise
    return None


def position_of(node: Hashable, nodes: Nodes) -> int:
    """Where a node stands among `nodes`."""
    positions = dict(zip(nodes, range(len(nodes)), strict=True))
    if not isinstance(node, Hashable) or node not in positions:
        raise ValueError(f"{node!r} is not a node of the graph.")
    return positions[node]


def node_values(G: nx.Graph, name: str) -> list[Any]:
    """An attribute in the order of ``list(G)``, with None where a node lacks it."""
    return [G.nodes[node].get(name) for node in G]


def node_points(G: nx.Graph) -> Matrix | None:
    """The nodes' ``x`` as rows, or None unless all have a vector of one length."""
    values = node_values(G, "x")
    if values and all(isinstance(x, SparseRow) and x.data is values[0].data for x in values):
        return values[0].data[np.array([x.row for x in values])]
    if not values or any(x is None for x in values):
        return None
    if all(isinstance(x, SparseRow) for x in values):
        same_width = len({x.data.shape[1] for x in values}) == 1
        return sparse.vstack([x.data[[x.row]] for x in values], "csr") if same_width else None
    try:
        points = np.array(values, dtype=np.float64)
    except (TypeError, ValueError):
        return None
    return points if points.ndim == 2 else None
