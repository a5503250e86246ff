"""What is added to a file for other programs: positions, captions and readable annotations."""

import json
from collections.abc import Collection, Hashable, Mapping

import narwhals.stable.v2 as nw
import networkx as nx
import numpy as np
from narwhals.typing import IntoDataFrame
from numpy.typing import ArrayLike

from .._utils.options import TooLargeError
from .annotations import Covariance, Directions, Tangent
from .graphml_values import python_scalar
from .graphml_xml import xml_safe

Positions = Mapping[Hashable, ArrayLike] | IntoDataFrame | ArrayLike

_NODE_SPACING = 50  # Viewers draw a node about 10 units wide.
_BYTES_PER_NUMBER = 22  # A float with all its digits, and a comma.
_MAX_BYTES = 250e6  # A desktop viewer would stall on more.
_MAX_BYTES_PER_NODE = 10e6  # libxml2 refuses a longer text.


def view_columns(G: nx.Graph, pos: Positions) -> dict[str, list]:
    """The columns that a viewer needs: coordinates at its scale, and captions."""
    if not len(G):
        return {}
    points = read_positions(G, pos)
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    points = points - centre
    extent = np.ptp(points, axis=0).max() or 1
    points *= _NODE_SPACING * np.sqrt(len(G)) / extent

    columns = dict(zip("xyz", points.round(3).T.tolist(), strict=False))
    if not any("label" in attributes for attributes in G.nodes.values()):
        columns["label"] = [xml_safe(str(python_scalar(node))) for node in G]
    return columns


def readable_columns(G: nx.Graph, ids: dict[Hashable, str]) -> dict[str, list[str | None]]:
    """The nodes' directions, covariances and tangents as JSON lists; None where there is none."""
    fits = {node: fit for node, fit in G.nodes(data="directions") if isinstance(fit, Directions)}
    covariances = {
        node: value for node, value in G.nodes(data="covariance") if isinstance(value, Covariance)
    }
    tangents = {
        node: value for node, value in G.nodes(data="tangent") if isinstance(value, Tangent)
    }
    n_numbers = [len(fit) * fit.data.shape[1] for fit in fits.values()]
    n_numbers += [covariance.data.shape[1] ** 2 for covariance in covariances.values()]
    n_numbers += [len(tangent) * tangent.data.shape[1] for tangent in tangents.values()]
    _check_size(n_numbers)

    # A direction points to a row of X, whose node may have been removed from the graph.
    id_of_row = {(id(fit.data), fit.row): ids[node] for node, fit in fits.items()}
    targets = {}
    for node, fit in fits.items():
        targets[node] = [id_of_row.get((id(fit.data), row)) for row in fit.rows.tolist()]

    columns = {}
    if fits:
        coefficients = {node: fit.coefficients for node, fit in fits.items()}
        columns["directions"] = _json_column(G, fits)
        columns["directions_coefficients"] = _json_column(G, coefficients)
        columns["directions_to"] = _json_column(G, targets)
    if covariances:
        columns["covariance"] = _json_column(G, covariances)
    if tangents:
        columns["tangent"] = _json_column(G, tangents)
    return columns


def _json_column(G: nx.Graph, arrays: Mapping[Hashable, object]) -> list[str | None]:
    texts = {}
    for node, array in arrays.items():
        texts[node] = json.dumps(np.asarray(array).tolist(), ensure_ascii=False)
    return [texts.get(node) for node in G]


def _check_size(n_numbers: list[int]) -> None:
    total = _BYTES_PER_NUMBER * sum(n_numbers)
    largest = _BYTES_PER_NUMBER * max(n_numbers, default=0)
    if total > _MAX_BYTES or largest > _MAX_BYTES_PER_NODE:
        raise TooLargeError(
            f"readable=True would write {sum(n_numbers):,} numbers: about {total / 1e6:,.0f} MB, "
            f"and {largest / 1e6:,.2f} MB for one node. The limits are {_MAX_BYTES / 1e6:.0f} MB "
            f"and {_MAX_BYTES_PER_NODE / 1e6:.0f} MB. Write a subgraph, or build the graph on "
            "fewer columns."
        )


def read_positions(nodes: Collection[Hashable], pos: object) -> np.ndarray:
    """Checked coordinates in the order of `nodes`, from a mapping, a frame or an array."""
    frame = nw.from_native(pos, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        pos = _frame_positions(frame, nodes)
    if isinstance(pos, Mapping):
        for node in nodes:
            if node not in pos:
                raise ValueError(f"pos has no position for the node {node!r}.")
        pos = [pos[node] for node in nodes]
    try:
        points = np.array(pos, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"pos must give each node 2 or 3 numbers: {error}.") from error
    if points.shape not in ((len(nodes), 2), (len(nodes), 3)) or not np.isfinite(points).all():
        raise ValueError(f"pos must give each of the {len(nodes)} nodes 2 or 3 finite numbers.")
    return points


def _frame_positions(frame: nw.DataFrame, nodes: Collection[Hashable]) -> Positions:
    """A frame's rows by its index, or by row number if the nodes are such numbers, or in order."""
    points = frame.to_numpy()
    index = nw.maybe_get_index(frame)
    if index is not None:
        return dict(zip(index, points, strict=True))
    if set(nodes) <= set(range(len(points))):
        return dict(enumerate(points))
    return points
