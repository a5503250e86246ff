"""The interactive map of a graph and its predictions, as one HTML file."""

import json
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from os import PathLike
from pathlib import Path
from string import Template

import numpy as np
from numpy.typing import NDArray

from .._inspection.details import Thumbnails, read_details
from .._networkx.source import read_source
from .._utils.options import check_count
from .._utils.process import thread_safe
from .._utils.stored import Stored
from .layout import Positions
from .page_contents import color_contents, direction_contents, edge_contents, row_contents
from .page_maps import choose_maps, map_contents
from .page_predictions import (
    NodePredictions,
    label_contents,
    novel_groups,
    read_predictions,
    reason_contents,
)

_MOST_ROWS = 100_000  # A page of this size still answers at once.
_MOST_IMAGES = 20_000  # Each thumbnail takes up to 3 kB.
_MOST_CELLS = 10_000_000  # These take about 100 MB. A browser may refuse a much larger page.
_THUMBNAIL_SIDE = 96
# Each script may use what those before it define.
_SCRIPTS = ("rows", "colors", "panel", "view", "gestures", "map", "legend", "keyboard", "main")


@dataclass(frozen=True, repr=False)
class Explorer(Stored):
    """The page that `explore` made. A notebook shows it, and `save` writes it to a file."""

    _html: str

    def save(self, path: str | PathLike[str]) -> None:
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
        # The frame keeps the page's scripts and styles apart from the notebook's. Its source
        # stands in single quotes, so that the JSON's many double quotes need no escape.
        source = escape(self._html, quote=False).replace("'", "&#39;")
        return (
            '<iframe title="Explorer" sandbox="allow-scripts allow-downloads" style="width:100%;'
            'height:680px;border:1px solid #d8dce2;box-sizing:border-box" '
            f"srcdoc='{source}'></iframe>"
        )


@thread_safe
def explore(
    source: object,
    labels: object = None,
    *,
    data: object = None,
    text: object = None,
    images: object = None,
    color: object = None,
    pos: Positions | None = None,
    dim: int | None = None,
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
    color : str, Series, sequence or mapping, optional
        What colours the map at first: "class", "confidence", "novelty", the name of a column of
        `data` or of a node attribute such as "dimension", or one value a row. A menu on the page
        has the others.
    pos : mapping or array, optional
        Each row's 2 or 3 coordinates; by default those of `layout`.
    dim : {2, 3}, optional
        A flat map, or one in space that turns, which shows data of over three columns along its
        first three principal axes. By default, data of three columns is shown in space. Wider data
        gets both maps, and opens on the flat one.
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
    # A campaign's guarantee holds for its own result, and not for other labels on its graph.
    guarantee = None
    if labels is None and hasattr(source, "guarantee"):
        guarantee = str(source.guarantee())

    source = read_source(source, direction, weight).named_by(labels)
    n_nodes = len(source.graph.nodes)
    if n_nodes == 0:
        raise ValueError("The graph has no node, so there is nothing to explore.")
    thumbnails = Thumbnails.of(source, images)
    if max_rows is None:
        max_rows = _MOST_ROWS if thumbnails is None else _MOST_IMAGES
    check_count("max_rows", max_rows)
    details = read_details(source, text, data)
    if len(details.columns) * min(n_nodes, max_rows) > _MOST_CELLS:
        raise ValueError(
            f"data has {len(details.columns):,} columns, and a page holds {_MOST_CELLS:,} cells. "
            "Pass fewer columns, or lower max_rows."
        )

    predicted = read_predictions(source, labels)
    rows = _choose_rows(predicted, max_rows)
    if labels is None and guarantee is None:
        source.warn_if_changed(rows)
    # A wrong `color` is refused here, before the work of a layout.
    about_rows = row_contents(source, predicted, details, color, rows)
    maps = [each.scaled(rows) for each in choose_maps(source, pos, dim)]
    image_uris = None
    if thumbnails is not None:
        image_uris = [thumbnails.uri(row, _THUMBNAIL_SIDE) for row in rows]

    contents = {
        **about_rows,
        "images": image_uris,
        **color_contents(predicted, maps[0].points, rows),
        **map_contents(source, maps, predicted.classes, rows),
        **edge_contents(source, rows),
        **direction_contents(source, rows),
        **reason_contents(predicted, rows),
        **label_contents(predicted.prediction, rows),
        "groups": novel_groups(predicted, source.graph.adjacency, rows),
        "guarantee": guarantee,
    }
    return Explorer(_render(contents))


def _choose_rows(predicted: NodePredictions, max_rows: int) -> NDArray[np.intp]:
    """The page's rows: every label, then the least sure and most novel, then others at random."""
    # Rows with lower ranks are taken first.
    ranks = np.random.default_rng(0).random(len(predicted.labeled))
    unlabeled = np.flatnonzero(~predicted.labeled)
    n_doubtful = max_rows // 20
    if "confidence" in predicted.numbers:
        least_sure = np.argsort(predicted.numbers["confidence"][unlabeled], kind="stable")
        ranks[unlabeled[least_sure[:n_doubtful]]] = -1
    if "novelty" in predicted.numbers:
        most_novel = np.argsort(-predicted.numbers["novelty"][unlabeled], kind="stable")
        ranks[unlabeled[most_novel[:n_doubtful]]] = -1
    ranks[predicted.labeled] = -2

    # However many labels there are, the doubtful rows find room beside them.
    n_rows = max(max_rows, predicted.labeled.sum() + max_rows // 10)
    return np.sort(np.argsort(ranks, kind="stable")[:n_rows])


def _render(contents: dict[str, object]) -> str:
    """The page's HTML, with its contents, styles and scripts inside."""
    data = json.dumps(contents, separators=(",", ":"), allow_nan=False)
    # With no "<" in it, no text of the user's can end the element that holds it.
    data = data.replace("<", "\\u003c")
    scripts = [f"<script>\n{_read_static(name + '.js')}</script>" for name in _SCRIPTS]
    page = Template(_read_static("page.html"))
    return page.substitute(style=_read_static("page.css"), data=data, scripts="\n".join(scripts))


def _read_static(name: str) -> str:
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")
