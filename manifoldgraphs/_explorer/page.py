"""One HTML file with its data, styles and scripts inside."""

import json
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from .._base.stored import Stored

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


def render(contents: dict[str, Any]) -> Explorer:
    """The page for some contents."""

    def read(name: str) -> str:
        return (files(__package__) / "static" / name).read_text(encoding="utf-8")

    # With no "<" in it, no text can end the element that holds it.
    data = json.dumps(contents, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    code = "\n".join(f"<script>\n{read(f'{name}.js')}</script>" for name in _SCRIPTS)
    page = Template(read("page.html"))
    return Explorer(page.substitute(style=read("page.css"), data=data, scripts=code))
