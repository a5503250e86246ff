"""From a fitted affinity to an annotated ``networkx.Graph``.

An affinity adds attributes of its own by registering with `node_columns` and `edge_columns`.
"""

import re
from functools import singledispatch
from typing import Any

import networkx as nx
import numpy as np
from scipy import sparse

from .._affinities.manifold_fitted import ManifoldFittedAffinity
from .._inputs.features import is_dask
from .annotations import Directions, SparseRow
from .convert import build_graph, collector_paused, upper_edges


@singledispatch
def node_columns(affinity: Any, annotate: bool) -> dict[str, list[Any]]:
    """What the builder found at each node; scalars only unless `annotate`."""
    return {}


@singledispatch
def edge_columns(affinity: Any, rows: np.ndarray, others: np.ndarray) -> dict[str, list[Any]]:
    """What the builder found at the given edges."""
    return {}


@node_columns.register
def _fitted_directions(affinity: ManifoldFittedAffinity, annotate: bool) -> dict[str, list[Any]]:
    columns = {"residual": affinity.residuals_.tolist()}
    if annotate:
        first, inverse, fit = affinity._index.first, affinity._index.inverse, affinity._fit
        found = first[fit.chosen], fit.coefficients, first[affinity._candidates]
        cosine = affinity._metric_space.cosine
        columns["directions"] = [
            Directions(affinity._data, row, chosen, coefficients, candidates, cosine)
            for row, (chosen, coefficients, candidates) in enumerate(
                zip(*(array[inverse] for array in found), strict=True)
            )
        ]
    return columns


def to_graph(affinity: Any, *, annotate: bool = True) -> nx.Graph:
    """A new Graph of a fitted affinity."""
    data, n_rows = affinity._data, len(affinity.nodes_)
    annotate = annotate and not is_dask(data)  # Its rows stay on the cluster.
    rows, others, weights = upper_edges(affinity.adjacency_)
    with collector_paused():
        nodes: dict[str, list[Any]] = {"row": list(range(n_rows))}
        if annotate and sparse.issparse(data):
            nodes["x"] = [SparseRow(data, row) for row in range(n_rows)]
        elif annotate:
            nodes["x"] = list(data.copy())
        nodes |= node_columns(affinity, annotate)
        edges = {
            "weight": weights.tolist(),
            "distance": affinity._edge_distances(rows, others).tolist(),
            **edge_columns(affinity, rows, others),
        }
        G = build_graph(affinity.nodes_, affinity.adjacency_, nodes, edges)
    G.graph["builder"] = _builder_name(type(affinity))
    G.graph.update({name: _plain(value) for name, value in _parameters(affinity).items()})
    return G


def _builder_name(cls: type) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cls.__name__.removesuffix("Affinity"))
    return f"{words.lower()}_graph"


def _parameters(affinity: Any) -> dict[str, Any]:
    """The parameters that shape the graph."""
    parameters = affinity.get_params(deep=False)
    return {name: value for name, value in parameters.items() if name not in ("n_jobs", "progress")}


def _plain(value: Any) -> Any:
    """A scalar as it is; an object, such as a transformer, by the name of its type."""
    if isinstance(value, np.generic):
        return value.item()
    return value if value is None or isinstance(value, str | int | float) else type(value).__name__
