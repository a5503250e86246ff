"""What is added to a file for other programs: positions, captions and readable annotations."""

import json
from collections.abc import Collection, Hashable, Mapping
from typing import Any

import narwhals.stable.v2 as nw
import networkx as nx
import numpy as np

from .._utils.options import TooLargeError
from .annotations import Covariance, Directions
from .graphml_columns import visible
from .graphml_values import python_scalar

# Viewers draw a node about 10 units wide.
_VIEW_SPACING = 50

_NUMBER_BYTES = 22  # A float with all its digits, and a comma.
_MOST_BYTES = 250e6  # A desktop viewer would stall on more.
_MOST_NODE_BYTES = 10e6  # libxml2 refuses a longer text.


def view_columns(G: nx.Graph, pos: Any) -> dict[str, list[Any]]:
    """The columns that a viewer needs: coordinates at its scale, and captions."""
    if not len(G):
        return {}
    points = read_positions(G, pos)
    points = points - (points.min(axis=0) + points.max(axis=0)) / 2
    points *= _VIEW_SPACING * np.sqrt(len(G)) / (np.ptp(points, axis=0).max() or 1)
    view = dict(zip("xyz", points.round(3).T.tolist(), strict=False))
    if not any("label" in record for record in G.nodes.values()):
        view["label"] = [visible(str(python_scalar(node))) for node in G]
    return view


def readable_columns(G: nx.Graph, ids: dict[Hashable, str]) -> dict[str, list[str | None]]:
    """The nodes' directions and covariances as JSON lists of numbers; None where there is none."""
    fits = _of_kind(G, "directions", Directions)
    covariances = _of_kind(G, "covariance", Covariance)
    counts = [len(fit) * fit.data.shape[1] for fit in fits.values()]
    _check_size(counts + [covariance.data.shape[1] ** 2 for covariance in covariances.values()])
    id_of = {(id(fit.data), fit.row): ids[node] for node, fit in fits.items()}
    columns = {
        "directions": fits,
        "directions_coefficients": {node: fit.coefficients for node, fit in fits.items()},
        "directions_to": {
            node: [id_of.get((id(fit.data), row)) for row in fit.rows.tolist()]
            for node, fit in fits.items()
        },
        "covariance": covariances,
    }
    return {
        name: [
            json.dumps(np.asarray(values[node]).tolist(), ensure_ascii=False)
            if node in values
            else None
            for node in G
        ]
        for name, values in columns.items()
        if values
    }


def _of_kind(G: nx.Graph, name: str, kind: type) -> dict[Hashable, Any]:
    return {node: value for node, value in G.nodes(data=name) if isinstance(value, kind)}


def _check_size(counts: list[int]) -> None:
    total, largest = _NUMBER_BYTES * sum(counts), _NUMBER_BYTES * max(counts, default=0)
    if total > _MOST_BYTES or largest > _MOST_NODE_BYTES:
        raise TooLargeError(
            f"readable=True would write {sum(counts):,} numbers: about {total / 1e6:,.0f} MB, and "
            f"{largest / 1e6:,.2f} MB for one node. The limits are {_MOST_BYTES / 1e6:.0f} MB and "
            f"{_MOST_NODE_BYTES / 1e6:.0f} MB. Write a subgraph, or build the graph on fewer "
            "columns."
        )


def read_positions(nodes: Collection[Hashable], pos: Any) -> np.ndarray:
    """Checked coordinates in the order of `nodes`, from a mapping, a frame or an array."""
    frame = nw.from_native(pos, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        pos, index = frame.to_numpy(), nw.maybe_get_index(frame)
        # Without an index, rows are numbered as pandas would. Other names take them in order.
        if index is not None or set(nodes) <= set(range(len(pos))):
            pos = dict(zip(range(len(pos)) if index is None else index, pos, strict=True))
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
