"""From a fitted graph to an annotated ``networkx.Graph``.

An annotation is a node attribute that stands for an array, and holds only indices into the rows of
X. An affinity adds attributes of its own by registering with `node_columns` and `edge_columns`.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import singledispatch

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy import sparse

from .._graph.affinity import BaseAffinity
from .._graph.fitted import FittedGraph
from .._graph.hellinger import HellingerAffinity
from .._graph.manifold_fitted import ManifoldFittedAffinity
from .._graph.space import Space, unit_rows
from .._graph.tangents import tangent_basis
from .._inputs.containers import is_dask
from .._inputs.types import Matrix
from .._utils.stored import Stored
from .convert import Columns, EdgeList, build_graph, collector_paused, upper_edges


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Annotation(Stored):
    """A compact array: ``np.asarray`` expands it.

    `data` holds the rows of X, and is one object shared by all nodes of a graph. The other fields
    are arrays and scalars. A new subclass needs an entry in graphml_values.py.
    """

    data: Matrix

    def _expand(self) -> np.ndarray:
        raise NotImplementedError

    def _own_fields(self) -> dict[str, np.ndarray]:
        names = [field.name for field in fields(self) if field.name != "data"]
        return {name: np.asarray(getattr(self, name)) for name in names}

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self._expand(), dtype=dtype)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Annotation) or type(other) is not type(self):
            return NotImplemented
        for name, value in self._own_fields().items():
            if not np.array_equal(value, getattr(other, name)):
                return False
        # The data is compared only where it is used, since a file stores no other rows.
        return np.array_equal(self._expand(), other._expand())

    def __repr__(self) -> str:
        shown = [
            f"{name}={np.array2string(value, precision=3)}"
            for name, value in self._own_fields().items()
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


def dense_rows(data: Matrix, rows: ArrayLike, cosine: bool = False) -> np.ndarray:
    """Some rows of the data as a float64 array, scaled to length 1 if `cosine`."""
    selected = data[np.asarray(rows, dtype=np.intp)]
    if not isinstance(selected, np.ndarray):
        selected = selected.toarray()
    points = np.asarray(selected, np.float64)
    return unit_rows(points) if cosine else points


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class SparseRow(Annotation):
    """A node's ``x`` when X is sparse."""

    row: int

    def _expand(self) -> np.ndarray:
        return dense_rows(self.data, [self.row])[0]


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Directions(Annotation):
    """The unit directions that an M-fitted node chose, one a row.

    Attributes
    ----------
    row : int
        The node's own row of X.
    rows : ndarray
        The rows of X that the directions point to.
    coefficients : ndarray
        Their coefficients, which sum to 1. A negative one makes no edge.
    candidates : ndarray
        The rows that the fit could choose from, nearest first.
    cosine : bool
        Whether the directions run between rows scaled to length 1.
    """

    row: int
    rows: np.ndarray
    coefficients: np.ndarray
    candidates: np.ndarray
    cosine: bool

    def __len__(self) -> int:
        return len(self.rows)

    def _neighborhood(self) -> np.ndarray:
        return dense_rows(self.data, [self.row, *self.candidates], self.cosine)

    def _expand(self) -> np.ndarray:
        points = dense_rows(self.data, [self.row, *self.rows], self.cosine)
        return unit_rows(points[1:] - points[0])


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Covariance(Annotation):
    """A node's d by d covariance: that of a few rows of X, plus a multiple of the identity.

    Attributes
    ----------
    rows : ndarray
        The rows of X in the node's neighbourhood.
    ridge : float
        The variance added in every direction.
    cosine : bool
        Whether the rows are scaled to length 1 first.
    """

    rows: np.ndarray
    ridge: float
    cosine: bool

    def factor(self) -> np.ndarray:
        """The thin matrix F for which the covariance is ``F.T @ F + ridge * I``."""
        points = self._neighborhood()
        return (points - points.mean(axis=0)) / np.sqrt(max(len(points) - 1, 1))

    def _neighborhood(self) -> np.ndarray:
        return dense_rows(self.data, self.rows, self.cosine)

    def _expand(self) -> np.ndarray:
        factor = self.factor()
        covariance = factor.T @ factor
        covariance[np.diag_indices_from(covariance)] += self.ridge
        return covariance


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Tangent(Annotation):
    """An orthonormal basis of a node's tangent space, as its dimension by the columns of X.

    Attributes
    ----------
    rows : ndarray
        The rows of X in the node's neighbourhood, with its own first.
    dimension : int
        How many of their principal axes span the space.
    scale : float or ndarray
        What the graph multiplied the columns by. The basis is in the columns as they were given.
    cosine : bool
        Whether the rows are scaled to length 1 first.
    """

    rows: np.ndarray
    dimension: int
    scale: float | np.ndarray
    cosine: bool

    def __len__(self) -> int:
        return self.dimension

    @property
    def shape(self) -> tuple[int, int]:
        """The dimension, and the number of columns."""
        return self.dimension, self.data.shape[1]

    def _expand(self) -> np.ndarray:
        members = dense_rows(self.data, self.rows, self.cosine)
        return tangent_basis(members, self.dimension, self.scale)


def to_graph(
    graph: FittedGraph,
    annotate: bool = True,
    columns: dict[str, np.ndarray] | None = None,
) -> nx.Graph:
    """A new Graph of a fitted graph, with a model's `columns` on its nodes.

    If they have a ``manifold``, each node's dimension and tangent come from its own manifold.
    Without `annotate`, every attribute is a value that NetworkX's GraphML writer takes.
    """
    columns = columns or {}
    affinity = graph.affinity
    edges = upper_edges(graph.weights)
    with collector_paused():
        on_edges = {"weight": edges.weights.tolist()}
        if isinstance(affinity, BaseAffinity):
            on_edges["distance"] = affinity._edge_distances(edges.rows, edges.columns).tolist()
        on_edges.update(edge_columns(affinity, edges))
        on_nodes = node_attributes(graph, annotate)
        if annotate:
            on_nodes.update(geometry_columns(graph, columns.get("manifold")))
        on_nodes.update({name: values.tolist() for name, values in columns.items()})
        G = build_graph(graph.nodes, edges, on_nodes, on_edges)
    G.graph.update(graph_attributes(affinity))
    if not annotate:
        _make_plain(G.graph, list(G.graph))
        for attributes in G.nodes.values():
            _make_plain(attributes, columns)
    return G


def _make_plain(attributes: dict[str, object], names: Iterable[str]) -> None:
    """Drop the named attributes that are None, and turn those that GraphML lacks into text."""
    for name in names:
        value = attributes[name]
        if isinstance(value, np.number | np.bool_):
            value = value.item()
        if value is None:
            del attributes[name]
        elif type(value) in (bool, int, float):
            attributes[name] = value
        else:
            attributes[name] = str(value)


def rows_in_memory(graph: FittedGraph) -> Matrix | None:
    """The graph's rows, unless they are unknown or stay on a cluster."""
    return None if is_dask(graph.rows) else graph.rows


def node_attributes(graph: FittedGraph, annotate: bool) -> Columns:
    """Each node's ``row``, its ``x`` if `annotate`, and what the builder found there."""
    columns: Columns = {"row": list(range(len(graph.nodes)))}
    data = rows_in_memory(graph) if annotate else None
    if data is not None:
        columns["x"] = x_column(data)
    columns.update(node_columns(graph.affinity, annotate=data is not None))
    return columns


def geometry_columns(graph: FittedGraph, clusters: np.ndarray | None = None) -> Columns:
    """Each node's ``dimension`` and ``tangent``, if the rows are coordinates in memory."""
    geometry = graph.geometry(clusters)
    if geometry is None:
        return {}
    scale: float | np.ndarray = 1.0
    cosine = False
    if graph.index is not None and isinstance(graph.index.space, Space):
        scale = graph.index.space.scale
        cosine = graph.index.space.cosine
    data = graph.features
    dimensions = geometry.dimensions.tolist()
    tangents = [
        Tangent(data, rows, dimension, scale, cosine)
        for rows, dimension in zip(geometry.neighborhoods, dimensions, strict=True)
    ]
    return {"dimension": dimensions, "tangent": tangents}


def x_column(data: Matrix) -> list:
    """Each node's ``x``. Dense rows are copied, since users may edit them."""
    if sparse.issparse(data):
        return [SparseRow(data, row) for row in range(data.shape[0])]
    return list(np.array(data))


def graph_attributes(affinity: object) -> dict[str, object]:
    """The builder's name, and the parameters that shape the graph."""
    if not hasattr(affinity, "get_params"):
        return {}
    class_name = type(affinity).__name__.removesuffix("Affinity")
    snake_case = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", class_name).lower()
    attributes: dict[str, object] = {"builder": f"{snake_case}_graph"}
    for name, value in affinity.get_params(deep=False).items():
        if name not in ("n_jobs", "progress"):
            attributes[name] = _as_scalar(value)
    return attributes


def _as_scalar(value: object) -> object:
    """A scalar as it is; an object, such as a transformer, by the name of its type."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    return type(value).__name__


@singledispatch
def node_columns(affinity: object, annotate: bool) -> Columns:
    """What the builder found at each node; scalars only unless `annotate`."""
    return {}


@singledispatch
def edge_columns(affinity: object, edges: EdgeList) -> Columns:
    """What the builder found at each edge."""
    return {}


# An affinity fits each distinct point once. In its `_annotations`, "inverse" gives each row's
# point, and "first" gives each point's first row.


@node_columns.register
def _fitted_directions(affinity: ManifoldFittedAffinity, annotate: bool) -> Columns:
    columns = {"residual": affinity.residuals_.tolist()}
    if not annotate:
        return columns
    fit = affinity._annotations
    points = fit["inverse"]
    chosen = fit["first"][fit["chosen"][points]]
    coefficients = fit["coefficients"][points]
    candidates = fit["first"][fit["candidates"][points]]
    cosine = affinity.metric == "cosine"
    columns["directions"] = [
        Directions(affinity._data, row, chosen[row], coefficients[row], candidates[row], cosine)
        for row in range(len(points))
    ]
    return columns


@node_columns.register
def _covariances(affinity: HellingerAffinity, annotate: bool) -> Columns:
    if not annotate:
        return {}
    fit = affinity._annotations
    neighborhoods = fit["first"].astype(np.int32)[fit["members"]]
    cosine = affinity.metric == "cosine"
    covariances = [Covariance(affinity._data, rows, fit["ridge"], cosine) for rows in neighborhoods]
    # A row outside the cover shares the Gaussian of the node that it hangs on.
    node_of_row = fit["node_of"][fit["inverse"]]
    return {"covariance": [covariances[node] for node in node_of_row.tolist()]}


@edge_columns.register
def _hellinger_distances(affinity: HellingerAffinity, edges: EdgeList) -> Columns:
    if not len(edges.rows):
        return {"hellinger": []}
    distances = affinity._annotations["hellinger"]
    points = affinity._annotations["inverse"]
    either_way = distances.maximum(distances.T)
    return {"hellinger": np.ravel(either_way[points[edges.rows], points[edges.columns]]).tolist()}
