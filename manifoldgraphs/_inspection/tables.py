"""One report, as text and as HTML, and the phrases that messages share."""

import textwrap
from collections.abc import Container, Sequence
from dataclasses import dataclass
from html import escape

from .._utils.stored import Stored

_LINE_WIDTH = 88  # This fits a notebook's cell and most terminals.


@dataclass(frozen=True)
class Table:
    """A title, rows of text, notes below them, and `more` tables below those.

    In HTML, each row may start with one of the `pictures`, which are data URIs.
    """

    title: str
    rows: Sequence[Sequence[str]]
    header: Sequence[str] = ()
    notes: Sequence[str] = ()
    more: Sequence["Table"] = ()
    pictures: Sequence[str | None] = ()

    def text(self) -> str:
        """The table as plain text, in aligned columns."""
        rows = list(self.rows)
        if self.header and rows:
            rows.insert(0, self.header)
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]

        lines = [self.title]
        for row in rows:
            cells = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
            lines.append(("  " + "  ".join(cells)).rstrip())
        for note in self.notes:
            lines.append(textwrap.fill(f"- {note}", _LINE_WIDTH, subsequent_indent="  "))
        lines.append("\n\n".join(table.text() for table in self.more))
        return "\n".join(line for line in lines if line)

    def html(self) -> str:
        """The table as HTML, with all its text escaped."""
        parts = []
        if self.title:
            parts.append(f"<p><b>{_escaped(self.title)}</b></p>")
        if self.rows:
            parts.append(f"<table>{self._html_rows()}</table>")
        if self.notes:
            items = "".join(f"<li>{_escaped(note)}</li>" for note in self.notes)
            parts.append(f"<ul>{items}</ul>")
        parts.extend(table.html() for table in self.more)
        # These classes keep a notebook from reading any of the text as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def _html_rows(self) -> str:
        rows = [_cells("td", row) for row in self.rows]
        pictures = list(self.pictures)
        if self.header:
            rows.insert(0, _cells("th", self.header))
            pictures.insert(0, None)
        if any(pictures):
            rows = [_picture_cell(uri) + row for uri, row in zip(pictures, rows, strict=True)]
        return "".join(f"<tr>{row}</tr>" for row in rows)


class Report(Stored):
    """Shows its `Table` at the prompt and in a notebook."""

    def _table(self) -> Table:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()


def counted(count: int, noun: str) -> str:
    """Such as "1 node" or "2,000 nodes"."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"


def some(items: Sequence[object], most: int = 3) -> str:
    """The first few items, and dots if there are more."""
    shown = [repr(item) for item in items[:most]]
    if len(items) > most:
        shown.append("...")
    return ", ".join(shown)


def _cells(tag: str, row: Sequence[str]) -> str:
    return "".join(f'<{tag} style="text-align:left">{_escaped(cell)}</{tag}>' for cell in row)


def _picture_cell(uri: str | None) -> str:
    if not uri:
        return "<td></td>"
    return f'<td><img src="{escape(uri)}" alt="" style="width:72px;max-width:none"></td>'


def _escaped(text: str) -> str:
    # A dollar sign in an element of its own cannot open a formula in a notebook.
    return escape(text).replace("$", "<span>$</span>")


def unused_name(name: str, taken: Container[object]) -> str:
    """The name, with underscores added until it is not among those taken."""
    while name in taken:
        name += "_"
    return name
