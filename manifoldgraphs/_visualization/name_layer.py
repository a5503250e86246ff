"""Names on a picture that never overlap. Importing this module imports Matplotlib."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.text import Text
from mpl_toolkits.mplot3d.proj3d import proj_transform

_ZORDER = 100  # Above all nodes and edges.
_INK = 0.55  # A name is darker than its nodes, to be read against them.
_MARGIN = 0.4  # Around a name, in heights of a line.
_REACH = 9  # How far a name may move, in heights of a line.

_STEPS = np.mgrid[-_REACH : _REACH + 1, -_REACH : _REACH + 0.1 : 0.5].reshape(2, -1).T
_MOVES = _STEPS[np.argsort(np.hypot(*_STEPS.T), kind="stable")]


class NameLayer(Artist):
    """Moves each name to the free spot nearest to its anchor, and hides one that finds none.

    It does so whenever the figure is drawn, since only then are the sizes known. Names that
    stand `beside` their anchors keep clear of all anchors, of which there may be more than names.
    """

    def __init__(
        self,
        ax: Any,
        anchors: np.ndarray,
        names: list[str],
        colors: list[str],
        *,
        beside: bool = False,
    ) -> None:
        super().__init__()
        self._beside = beside
        self.set(zorder=_ZORDER, in_layout=False)
        self._anchors, self._inks = anchors, _INK * np.array([to_rgb(c) for c in colors])
        style: dict[str, Any] = {
            "fontsize": 7.5,
            "ha": "center",
            "va": "center",
            "bbox": {"boxstyle": "round,pad=0.12", "fc": "white", "ec": "none", "alpha": 0.75},
            "zorder": _ZORDER + 1,
            "parse_math": False,
            "usetex": False,
            "in_layout": False,
        }
        self._texts = [
            ax.add_artist(Text(anchor[0], anchor[1], name, color=tuple(ink), **style))
            for anchor, name, ink in zip(anchors, names, self._inks, strict=False)
        ]

    def draw(self, renderer: Any) -> None:
        ax: Any = self.axes
        flat = self._anchors
        if ax.name == "3d":
            flat = np.column_stack(proj_transform(*self._anchors.T, ax.get_proj())[:2])
        marks, flat = ax.transData.transform(flat), flat[: len(self._texts)]
        anchors = marks[: len(flat)]
        for text in self._texts:
            text.set_visible(True)
        sizes = np.array([text.get_window_extent(renderer).size for text in self._texts])
        spots = free_spots(
            anchors, sizes, ax.bbox.get_points(), marks if self._beside else marks[:0]
        )
        shown = ~np.isnan(spots[:, 0])
        positions = np.where(shown[:, None], ax.transData.inverted().transform(spots), flat)
        for text, position, visible in zip(self._texts, positions, shown, strict=True):
            text.set(position=position, visible=bool(visible))
        # A line leads from a name that had to move to its anchor.
        edges = np.clip(anchors, spots - sizes / 2, spots + sizes / 2)
        lines = list(np.stack([anchors, edges], axis=1)[shown])
        leaders = LineCollection(lines, colors=self._inks[shown], linewidths=0.6)
        leaders.set_figure(ax.figure)
        leaders.draw(renderer)


def free_spots(
    anchors: np.ndarray, sizes: np.ndarray, frame: np.ndarray, marks: np.ndarray
) -> np.ndarray:
    """The centres of boxes in `frame` that cover no mark and no earlier box, or NaN."""
    line = sizes[:, 1].max()
    halves = (sizes + _MARGIN * line) / 2
    spots = np.full(anchors.shape, np.nan)
    for box in np.flatnonzero(((anchors >= frame[0]) & (anchors <= frame[1])).all(axis=1)):
        tried = np.clip(
            anchors[box] + line * _MOVES, frame[0] + halves[box], frame[1] - halves[box]
        )
        hits = np.abs(tried[:, None] - spots[:box]) < halves[box] + halves[:box]
        covers = np.abs(tried[:, None] - marks) < halves[box] + line / 3
        free = tried[~np.any(np.hstack([hits, covers]).all(axis=2), axis=1)]
        if len(free):
            spots[box] = free[0]
    return spots
