"""One report, as text and as HTML."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from .._utils.stored import Stored

_WIDTH = 88  # Fits a notebook's cell and most terminals.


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
        rows = [self.header, *self.rows] if self.header and self.rows else self.rows
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [("  " + "  ".join(map(str.ljust, row, widths))).rstrip() for row in rows]
        notes = [textwrap.fill(f"- {note}", _WIDTH, subsequent_indent="  ") for note in self.notes]
        more = ["\n\n".join(table.text() for table in self.more)]
        return "\n".join(filter(None, [self.title, *lines, *notes, *more]))

    def html(self) -> str:
        rows = [_cells("th", self.header)] if self.header and self.rows else []
        rows += [_cells("td", row) for row in self.rows]
        if any(self.pictures):
            firsts = [""] * (len(rows) - len(self.rows)) + list(map(_image, self.pictures))
            rows = [f"<td>{first}</td>{row}" for first, row in zip(firsts, rows, strict=True)]
        rows = [f"<tr>{row}</tr>" for row in rows]
        notes = "".join(f"<li>{_text(note)}</li>" for note in self.notes)
        parts = (
            f"<p><b>{_text(self.title)}</b></p>" if self.title else "",
            f"<table>{''.join(rows)}</table>" if rows else "",
            f"<ul>{notes}</ul>" if notes else "",
            *(table.html() for table in self.more),
        )
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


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
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(items: Sequence[Any], most: int = 3) -> str:
    """The first few items."""
    return ", ".join(map(repr, items[:most])) + (", ..." if len(items) > most else "")


def _cells(tag: str, row: Sequence[str]) -> str:
    return "".join(f'<{tag} style="text-align:left">{_text(cell)}</{tag}>' for cell in row)


def _image(uri: str | None) -> str:
    return f'<img src="{escape(uri)}" alt="" style="width:72px;max-width:none">' if uri else ""


def _text(text: str) -> str:
    # A dollar sign in an element of its own cannot open a formula in a notebook.
    return escape(text).replace("$", "<span>$</span>")
