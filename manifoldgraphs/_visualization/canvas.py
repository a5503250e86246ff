"""Points, lines, names and a legend on flat or three-dimensional axes.

This module imports Matplotlib, which is slow to load. So the drawing functions import it only when
they are called.
"""

import math
from typing import Any, Literal, cast

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.text import Text
from mpl_toolkits.mplot3d import Axes3D
from mpl_toolkits.mplot3d.art3d import Line3DCollection
from mpl_toolkits.mplot3d.proj3d import proj_transform
from numpy.typing import NDArray

from .colors import DARK

_LEGEND_ROWS = 25  # So many entries fit the default figure's height.
_MOST_VECTOR_POINTS = 50_000  # A PDF or SVG file with a path for more marks is too slow to open.
_NAMES_ZORDER = 100  # Names lie above all nodes and edges.


class Canvas:
    """Draws in layers, by default each above the last. A layer is a collection with a ``gid``.

    All text is plain. Matplotlib would otherwise read a "$" in a user's name as a formula.
    """

    def __init__(self, ax: Axes | None, dim: int, *, large: bool = False) -> None:
        if ax is None:
            # A caller who brings axes may do without pyplot and its backend.
            from matplotlib import pyplot

            figure = pyplot.figure(figsize=(11, 10) if large else (7.5, 5.5))
            figure.subplots_adjust(left=0.02, bottom=0.04, right=0.97, top=0.94)
            ax = figure.add_subplot(projection="3d" if dim == 3 else None)
        if isinstance(ax, Axes3D):
            ax.computed_zorder = False
        self.ax: Axes = ax
        self.dim = dim
        self._legend_entries: list[Line2D] = []
        self._layer_bounds: list[NDArray[np.float64]] = []
        self._has_class_names = False

    def points(self, gid: str, points: NDArray[np.float64], **style: Any) -> None:
        """Scatter some points, if there are any."""
        if len(points) == 0:
            return
        style = self._new_layer(gid, points) | style
        style.setdefault("linewidths", 0)
        if self.dim == 3:
            style["depthshade"] = False
        self.ax.scatter(*points.T, **style)

    def lines(self, gid: str, lines: NDArray[np.float64], **style: Any) -> None:
        """Draw polylines, given as an array of shape (n_lines, n_points, dim)."""
        if len(lines) == 0:
            return
        style = self._new_layer(gid, lines.reshape(-1, self.dim)) | style
        if self.dim == 3:
            collection = Line3DCollection(lines, **style)
        else:
            collection = LineCollection(list(lines), **style)
        self.ax.add_collection(collection, autolim=False)

    def _new_layer(self, gid: str, points: NDArray[np.float64]) -> dict[str, Any]:
        """Note how far a layer reaches, and return the style that puts it on top."""
        bounds = np.array([np.nanmin(points, axis=0), np.nanmax(points, axis=0)])
        self._layer_bounds.append(bounds)
        return {
            "gid": gid,
            "zorder": 1 + len(self._layer_bounds),
            "rasterized": len(points) > _MOST_VECTOR_POINTS,
        }

    def captions(
        self, points: NDArray[np.float64], texts: list[str], subject: NDArray[np.float64]
    ) -> None:
        """Write beside some points, covering none of them, nor the `subject`, nor each other."""
        if not texts:
            return
        obstacles = np.vstack([points, subject])
        self.ax.add_artist(_NameLayer(self.ax, points, texts, [DARK] * len(texts), obstacles))

    def class_names(
        self, anchors: NDArray[np.float64], names: list[str], colors: list[str]
    ) -> None:
        """Write names on or near some points, without overlaps. Earlier names go first."""
        obstacles = np.empty((0, self.dim))
        self.ax.add_artist(_NameLayer(self.ax, anchors, names, colors, obstacles))
        self._has_class_names = True

    def title(self, text: str) -> None:
        """Set the title."""
        self.ax.set_title(text, parse_math=False, usetex=False, fontsize=10)

    def colorbar(self, scale: ScalarMappable, title: str) -> None:
        """Add a colour bar below the picture."""
        bar = self.ax.figure.colorbar(scale, ax=self.ax, location="bottom", shrink=0.5, pad=0.02)
        bar.set_label(title, parse_math=False, usetex=False)

    def legend_entry(self, text: str, **style: Any) -> None:
        """Add a line to the legend. It shows a marker if the style has one, and else a line."""
        if "marker" in style:
            style["linestyle"] = "none"
        self._legend_entries.append(Line2D([], [], label=text, **style))

    def finish(self, legend: bool) -> Axes:
        """Fit the view to what was drawn, add the legend, and return the axes."""
        if self._layer_bounds:
            self._fit_view()
        if self.dim == 2:
            self.ax.set_axis_off()
        else:
            self.ax.set(xticks=[], yticks=[], zticks=[])
        if legend and self._legend_entries:
            self._add_legend()
        return self.ax

    def _fit_view(self) -> None:
        """Show all that was drawn, on one scale for all axes, so that angles are true."""
        bounds = np.vstack(self._layer_bounds)
        low = bounds.min(axis=0)
        high = bounds.max(axis=0)
        longest = (high - low).max()
        if longest == 0:
            longest = max(np.abs(high).max(), 1)

        # No side is under a quarter of the longest, and each has a margin.
        sides = np.maximum(high - low, longest / 4) + 0.08 * longest
        middles = (low + high) / 2
        for limits, middle, side in zip(("xlim", "ylim", "zlim"), middles, sides, strict=False):
            self.ax.set(**{limits: (middle - side / 2, middle + side / 2)})
        if self.dim == 2:
            self.ax.set_aspect("equal")
        else:
            self.ax.set_box_aspect(sides / longest)

    def _add_legend(self) -> None:
        had_legend = self.ax.get_legend() is not None
        markers = [entry for entry in self._legend_entries if entry.get_linestyle() == "None"]
        lines = [entry for entry in self._legend_entries if entry.get_linestyle() != "None"]
        entries = markers + lines

        # Class names need the figure's whole width, so their short legend goes below.
        location: Literal["upper center", "center left"]
        if self._has_class_names:
            location = "upper center"
            anchor = (0.5, 0.01)
            n_columns = len(entries)
        else:
            location = "center left"
            anchor = (1, 0.5)
            n_columns = math.ceil(len(entries) / _LEGEND_ROWS)

        # Matplotlib drops an entry whose text starts with "_", so the texts are set afterwards.
        legend = self.ax.legend(
            entries,
            ["-"] * len(entries),
            loc=location,
            bbox_to_anchor=anchor,
            ncols=n_columns,
            frameon=False,
            fontsize=9,
        )
        for text, entry in zip(legend.get_texts(), entries, strict=True):
            text.set(text=entry.get_label(), parse_math=False, usetex=False)

        has_layout_engine = self.ax.figure.get_layout_engine() is not None
        if not (had_legend or self._has_class_names or has_layout_engine):
            self._make_room_for(legend)

    def _make_room_for(self, legend: Legend) -> None:
        """Narrow the axes by the legend's width, as Matplotlib does for a colour bar."""
        left, bottom, width, height = self.ax.get_position(original=True).bounds
        legend_width = legend.get_window_extent().width / self.ax.figure.bbox.width
        self.ax.set_position((left, bottom, max(width - legend_width, width / 3), height))
        self.ax.set_in_layout(True)


class _NameLayer(Artist):
    """Moves each name to the free spot nearest to its anchor, and hides one that finds none.

    It does so whenever the figure is drawn, since only then are the sizes known. A spot is free
    if the name would cover neither an earlier name nor one of the points in `obstacles`.
    """

    def __init__(
        self,
        ax: Axes,
        anchors: NDArray[np.float64],
        names: list[str],
        colors: list[str],
        obstacles: NDArray[np.float64],
    ) -> None:
        super().__init__()
        self.set(zorder=_NAMES_ZORDER, in_layout=False)
        self._anchors = anchors
        self._obstacles = obstacles
        # A name is darker than its nodes, so that it can be read against them.
        self._colors = 0.55 * np.array([to_rgb(color) for color in colors])
        self._texts = []
        for anchor, name, color in zip(anchors, names, self._colors, strict=True):
            text = Text(
                anchor[0],
                anchor[1],
                name,
                color=tuple(color),
                fontsize=7.5,
                ha="center",
                va="center",
                bbox={"boxstyle": "round,pad=0.12", "fc": "white", "ec": "none", "alpha": 0.75},
                zorder=_NAMES_ZORDER + 1,
                parse_math=False,
                usetex=False,
                in_layout=False,
            )
            ax.add_artist(text)
            self._texts.append(text)

    def draw(self, renderer: RendererBase) -> None:
        ax = cast(Axes, self.axes)
        anchors = _in_pixels(ax, self._anchors)
        obstacles = _in_pixels(ax, self._obstacles)
        for text in self._texts:
            text.set_visible(True)  # A hidden text has no size.
        sizes = np.array([text.get_window_extent(renderer).size for text in self._texts])

        centres = _free_spots(anchors, sizes, ax.bbox.get_points(), obstacles)
        has_spot = ~np.isnan(centres[:, 0])
        centres[~has_spot] = anchors[~has_spot]
        positions = ax.transData.inverted().transform(centres)
        for text, position, is_visible in zip(self._texts, positions, has_spot, strict=True):
            text.set(position=position, visible=bool(is_visible))

        # A line leads from each anchor to the edge of its name, if the name had to move.
        ends = np.clip(anchors, centres - sizes / 2, centres + sizes / 2)
        segments = np.stack([anchors, ends], axis=1)[has_spot]
        leaders = LineCollection(list(segments), colors=self._colors[has_spot], linewidths=0.6)
        leaders.set_figure(ax.figure)
        leaders.draw(renderer)


def _in_pixels(ax: Axes, points: NDArray[np.float64]) -> NDArray[np.float64]:
    if isinstance(ax, Axes3D):
        x, y, _ = proj_transform(*points.T, ax.get_proj())
        points = np.column_stack([x, y])
    return ax.transData.transform(points)


def _free_spots(
    anchors: NDArray[np.float64],
    sizes: NDArray[np.float64],
    frame: NDArray[np.float64],
    obstacles: NDArray[np.float64],
) -> NDArray[np.float64]:
    """The centres of boxes in `frame` that cover no obstacle and no earlier box, or NaN."""
    line_height = sizes[:, 1].max()
    margin = 0.4 * line_height
    half_sizes = (sizes + margin) / 2

    # A box tries moves of up to nine lines each way, the shortest first.
    moves = np.mgrid[-9:10, -9:9.5:0.5].reshape(2, -1).T
    moves = line_height * moves[np.argsort(np.hypot(*moves.T), kind="stable")]

    low, high = frame
    is_in_frame = ((anchors >= low) & (anchors <= high)).all(axis=1)
    centres = np.full(anchors.shape, np.nan)
    for box in np.flatnonzero(is_in_frame):
        half_size = half_sizes[box]
        candidates = np.clip(anchors[box] + moves, low + half_size, high - half_size)
        near_box = np.abs(candidates[:, None] - centres[:box]) < half_size + half_sizes[:box]
        near_obstacle = np.abs(candidates[:, None] - obstacles) < half_size + line_height / 3
        # Two things overlap if they are near each other along both axes.
        overlaps = np.hstack([near_box, near_obstacle]).all(axis=2)
        free = candidates[~np.any(overlaps, axis=1)]
        if len(free):
            centres[box] = free[0]
    return centres
