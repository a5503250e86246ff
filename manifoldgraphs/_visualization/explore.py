"""The interactive map of a graph and its predictions, as one HTML file."""

import json
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from .._inspection.details import Thumbnails, read_details
from .._networkx.source import read_source
from .._utils.options import check_count
from .._utils.process import thread_safe
from .._utils.stored import Stored
from .checks import label_checks, novel_groups, reasons
from .contents import choose_rows, map_contents, on_grid, row_contents
from .overview import place
from .shown import read_shown
from .structure import annotation_contents, edge_contents

_MOST_ROWS = 100_000  # A page of this size still answers at once.
_MOST_IMAGES = 20_000  # Each takes up to 3 kB.
_MOST_CELLS = 10_000_000  # About 100 MB. A browser may refuse a much larger page.
_THUMBNAIL_SIDE = 96
_SCRIPTS = "rows", "panel", "view", "map", "main"
_NOTEBOOK_HEIGHT = 680  # Pixels.


@dataclass(frozen=True, repr=False)
class Explorer(Stored):
    """The page that `explore` made. A notebook shows it, and `save` writes it to a file."""

    _html: str

    def save(self, path: Any) -> None:
        """Write one HTML file, which opens with no Python and no network.

        The file holds the data that it shows.

        Parameters
        ----------
        path : str or Path
            The file. One that exists is replaced.
        """
        Path(path).write_text(self._html, encoding="utf-8")

    def __repr__(self) -> str:
        return f'<Explorer of {len(self._html) / 1e6:.1f} MB: use .save("map.html") or a notebook>'

    def _repr_html_(self) -> str:
        # The frame keeps the page's scripts and styles apart from the notebook's.
        source = escape(self._html, quote=False).replace("'", "&#39;")
        return (
            '<iframe title="Explorer" sandbox="allow-scripts allow-downloads" style="width:100%;'
            f'height:{_NOTEBOOK_HEIGHT}px;border:1px solid #d8dce2;box-sizing:border-box" '
            f"srcdoc='{source}'></iframe>"
        )


@thread_safe
def explore(
    source: Any,
    labels: Any = None,
    *,
    data: Any = None,
    text: Any = None,
    images: Any = None,
    pos: Any = None,
    max_rows: int | None = None,
    direction: str | None = None,
    weight: str | None = "weight",
) -> Explorer:
    """Make a map of the rows to search, hover and click, for a notebook or as one HTML file.

    The page holds the data that it shows, a Graph's attributes too, so share it only with those who
    may see that data.

    Parameters
    ----------
    source : fitted model, Campaign, networkx.Graph, PropagationResult, matrix or fitted affinity
        The graph, with its predictions if it has any. It is not changed.
    labels : PropagationResult, mapping, Series, array or str, optional
        The result of `propagate`, or labels as for it, which are then spread.
    data : DataFrame, optional
        Columns to show, search and download. A pandas index is matched to the rows' names.
    text : Series, sequence, mapping or str, optional
        One text a row, or the name of a column of `data` or of a node attribute. By default, the
        texts that a model was fitted on.
    images : array, Series, sequence or mapping, optional
        One image a row: pixels, a Pillow image, a file's path or its bytes. By default, the
        pictures that a model was fitted on.
    pos : mapping or array, optional
        Each row's two coordinates; by default those of `layout`.
    max_rows : int, optional
        Beyond this, the page shows a sample that keeps every labelled row, and says so. By
        default 100,000, or 20,000 with `images`.
    direction, weight
        As for `propagate`.

    Returns
    -------
    Explorer
        A notebook shows it. Its ``save(path)`` writes a file that opens offline.

    See Also
    --------
    draw : A still picture.
    explain : One row's reasons, as a table.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> model = mg.GraphClassifier().fit(X[:300], {row: y[row] for row in range(30)})
    >>> page = mg.explore(model, images=X[:300].reshape(-1, 8, 8))
    >>> page.save("map.html")  # doctest: +SKIP
    """
    is_campaign = labels is None and hasattr(source, "guarantee")
    guarantee = str(source.guarantee()) if is_campaign else None
    source = read_source(source, direction, weight).named_by(labels)
    if max_rows is None:
        max_rows = _MOST_ROWS if images is None and source.images is None else _MOST_IMAGES
    check_count("max_rows", max_rows)
    nodes = source.graph.nodes
    if not len(nodes):
        raise ValueError("The graph has no node, so there is nothing to explore.")
    details = read_details(source, text, data)
    if len(details.columns) * min(len(nodes), max_rows) > _MOST_CELLS:
        raise ValueError(
            f"data has {len(details.columns):,} columns, and a page holds {_MOST_CELLS:,} cells. "
            "Pass fewer columns, or lower max_rows."
        )
    thumbnails = Thumbnails.of(source, images)
    shown = read_shown(source, labels)
    rows = choose_rows(shown, max_rows)
    points = on_grid(place(source, pos, None, 2), rows)
    return _render(
        {
            **row_contents(source, shown, details, rows),
            "images": thumbnails and [thumbnails.uri(row, _THUMBNAIL_SIDE) for row in rows],
            **map_contents(shown, points, rows),
            **edge_contents(source, rows),
            **annotation_contents(source, points, rows),
            **reasons(shown, rows),
            **label_checks(shown.prediction, rows),
            "groups": novel_groups(shown, source.graph.adjacency, rows),
            "guarantee": guarantee,
        }
    )


def _render(contents: dict[str, Any]) -> Explorer:
    """The page, with its contents, styles and scripts inside."""

    def read(name: str) -> str:
        return (files(__package__) / "static" / name).read_text(encoding="utf-8")

    # With no "<" in it, no text can end the element that holds it.
    data = json.dumps(contents, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    code = "\n".join(f"<script>\n{read(f'{name}.js')}</script>" for name in _SCRIPTS)
    page = Template(read("page.html"))
    return Explorer(page.substitute(style=read("page.css"), data=data, scripts=code))
