"""The nodes' positions, as the user gives them and as viewers want them."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any

import narwhals.stable.v2 as nw
import networkx as nx
import numpy as np

from .columns import visible
from .values import python_scalar

# Viewers draw a node about 10 units wide.
_VIEW_SPACING = 50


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
