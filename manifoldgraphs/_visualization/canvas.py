"""Points, lines and a legend on flat or three-dimensional axes."""

from typing import Any

import numpy as np

from .layout import check_dim
from .palette import DARK

_LEGEND_ROWS = 25  # What fits the default figure's height.
_LONGEST_NAME = 40  # A longer one would squeeze the picture.


def choose_dim(ax: Any, dim: int | None, width: int | None = None) -> int:
    """The picture's dimension, on which the axes, `dim` and the positions' width must agree."""
    if dim is not None:
        check_dim(dim)
    of_axes = None if ax is None else 3 if ax.name == "3d" else 2
    asked = {"ax": of_axes, "dim": dim, "pos": width}
    found = {name: value for name, value in asked.items() if value is not None}
    if len(set(found.values())) > 1:
        clash = " and ".join(f"{name} is {value}-D" for name, value in found.items())
        raise ValueError(f'{clash}. Axes are 3-D if they were made with projection="3d".')
    return next(iter(found.values()), 2)


def shortened(name: Any) -> str:
    """A name that fits a legend, on one line."""
    text = "".join(char if char.isprintable() else " " for char in str(name))
    return text if len(text) <= _LONGEST_NAME else f"{text[:24]}...{text[-13:]}"


class Canvas:
    """Draws in layers, by default each above the last. A layer is a collection with a ``gid``."""

    def __init__(self, ax: Any, dim: int, *, large: bool = False) -> None:
        if ax is None:
            from matplotlib import pyplot

            figure = pyplot.figure(figsize=(11, 10) if large else (7.5, 5.5))
            figure.subplots_adjust(left=0.02, bottom=0.04, right=0.97, top=0.94)
            ax = figure.add_subplot(projection="3d" if dim == 3 else None)
        if dim == 3:
            ax.computed_zorder = False
        self.ax, self.dim = ax, dim
        self._entries: list[tuple[Any, str]] = []
        self._extents: list[np.ndarray] = []
        self._has_names = False

    def points(self, gid: str, points: np.ndarray, **style: Any) -> None:
        """Scatter some points, if there are any."""
        if not len(points):
            return
        if self.dim == 3:
            style["depthshade"] = False
        self.ax.scatter(*points.T, **{"linewidths": 0, **self._layer(gid, points), **style})

    def lines(self, gid: str, lines: np.ndarray, **style: Any) -> None:
        """Draw polylines, given as an array of shape (n_lines, n_points, dim)."""
        from matplotlib.collections import LineCollection
        from mpl_toolkits.mplot3d.art3d import Line3DCollection

        if len(lines):
            kind: Any = Line3DCollection if self.dim == 3 else LineCollection
            layer = self._layer(gid, lines.reshape(-1, self.dim))
            self.ax.add_collection(kind(lines, **layer | style), autolim=False)

    def captions(self, points: np.ndarray, texts: list[str], subject: np.ndarray) -> None:
        """Write beside some points, covering none of them, nor the `subject`, nor each other."""
        from .name_layer import NameLayer

        if texts:
            marks = np.vstack([points, subject])
            self.ax.add_artist(NameLayer(self.ax, marks, texts, [DARK] * len(texts), beside=True))

    def names(self, anchors: np.ndarray, names: list[str], colors: list[str]) -> None:
        """Write names on or near some points, without overlaps. Earlier names go first."""
        from .name_layer import NameLayer

        self.ax.add_artist(NameLayer(self.ax, anchors, names, colors))
        self._has_names = True

    def title(self, text: str) -> None:
        """Set the title, as plain text."""
        self.ax.set_title(text, parse_math=False, usetex=False, fontsize=10)

    def entry(self, text: str, **style: Any) -> None:
        """Add a line to the legend. It shows a marker if the style has one, and else a line."""
        from matplotlib.lines import Line2D

        if "marker" in style:
            style["linestyle"] = "none"
        self._entries.append((Line2D([], [], **style), text))

    def finish(self, legend: bool) -> Any:
        """Fit the view to what was drawn, add the legend, and return the axes."""
        if self._extents:
            self._frame(np.vstack(self._extents))
        if self.dim == 2:
            self.ax.set_axis_off()
        else:
            self.ax.set(xticks=[], yticks=[], zticks=[])
        if legend and self._entries:
            self._add_legend()
        return self.ax

    def _add_legend(self) -> None:
        is_first = self.ax.get_legend() is None
        markers_first = sorted(self._entries, key=lambda e: e[0].get_linestyle() != "None")
        handles, texts = zip(*markers_first, strict=True)
        beside: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
        beside["ncols"] = -(-len(handles) // _LEGEND_ROWS)
        below = {"loc": "upper center", "bbox_to_anchor": (0.5, 0.01), "ncols": len(handles)}
        # Matplotlib drops a name that starts with "_" and reads "$" as the start of a formula.
        box = self.ax.legend(
            handles,
            ["-"] * len(handles),
            frameon=False,
            fontsize=9,
            **below if self._has_names else beside,
        )
        for artist, text in zip(box.get_texts(), texts, strict=True):
            artist.set(text=text, parse_math=False, usetex=False)
        if is_first and not self._has_names and self.ax.figure.get_layout_engine() is None:
            # Nothing else will make room, so the axes give some up, as they do for a colour bar.
            left, bottom, width, height = self.ax.get_position(original=True).bounds
            needed = box.get_window_extent().width / self.ax.figure.bbox.width
            self.ax.set_position([left, bottom, max(width - needed, width / 3), height])
            self.ax.set_in_layout(True)

    def _layer(self, gid: str, points: np.ndarray) -> dict[str, Any]:
        self._extents.append(np.array([np.nanmin(points, axis=0), np.nanmax(points, axis=0)]))
        # A vector file with a path for each of very many marks is too slow to open.
        return {"gid": gid, "zorder": 1 + len(self._extents), "rasterized": len(points) > 50_000}

    def _frame(self, corners: np.ndarray) -> None:
        """Show all that was drawn, on one scale for all axes, so that angles are true."""
        low, high = corners.min(axis=0), corners.max(axis=0)
        longest = (high - low).max() or max(np.abs(high).max(), 1)
        sides = np.maximum(high - low, longest / 4) + 0.08 * longest
        for axis, middle, side in zip("xyz", (low + high) / 2, sides, strict=False):
            self.ax.set(**{f"{axis}lim": (middle - side / 2, middle + side / 2)})
        if self.dim == 2:
            self.ax.set_aspect("equal")
        else:
            self.ax.set_box_aspect(sides / longest)
