"""HTML in which all text is escaped, unless `tag` made it."""

import math
import re
from collections.abc import Iterable, Sequence
from html import escape

DASH = "\N{EN DASH}"
_LONGEST_TEXT = 240
# No page can show control characters, and UTF-8 cannot hold half of an emoji.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\ud800-\udfff]")


class Html(str):
    """Markup, which is not escaped again."""


def join(*parts: str | None) -> Html:
    """Markup and text in a row. None stands for a part that does not apply."""
    return Html("".join(_markup(part) for part in parts if part is not None))


def _markup(part: str) -> str:
    if isinstance(part, Html):
        return part
    return escape(_UNPRINTABLE.sub("\ufffd", part))


def tag(name: str, /, *children: str | None, **attributes: object) -> Html:
    """An element. A name such as "p.note" also gives its CSS classes."""
    name, *classes = name.split(".")
    if classes:
        attributes["class"] = " ".join(classes)
    pairs = "".join(
        f' {key.replace("_", "-")}="{_markup(str(value))}"' for key, value in attributes.items()
    )
    if name in ("img", "meta"):
        return Html(f"<{name}{pairs}>")
    return Html(f"<{name}{pairs}>{join(*children)}</{name}>")


def own(value: object) -> Html:
    """A user's name or text. It keeps its direction to itself, and a long one is cut."""
    text = str(value)
    if len(text) > _LONGEST_TEXT:
        text = text[:_LONGEST_TEXT] + "…"
    return tag("bdi", text)


def quoted(name: object) -> Html:
    """A class's name within a sentence."""
    return join("“", own(name), "”")


def listed(parts: Iterable[str], separator: str = ", ") -> Html:
    """The parts, with a separator between them."""
    return Html(_markup(separator).join(map(_markup, parts)))


def table(kind: str, header: Sequence[str], rows: Iterable[Sequence[str | None]]) -> Html:
    """A table of this CSS class. Each cell knows its heading, which a narrow screen shows in it."""
    head = tag("tr", *(tag("th", title, scope="col") for title in header))
    lines = []
    for row in rows:
        cells = (tag("td", cell, data_title=title) for title, cell in zip(header, row, strict=True))
        lines.append(tag("tr", *cells))
    return tag(f"table.{kind}", tag("thead", head), tag("tbody", *lines))


def percent(share: float) -> str:
    """A share to a tenth of a point, or a dash if it is not known."""
    if math.isnan(share):
        return DASH
    if 0 < share < 0.0005:
        return "<0.1%"
    return f"{round(100 * share, 1):g}%"


def at_least(share: float) -> str:
    """A lower bound, which rounding must not raise."""
    return percent(math.floor(1000 * share + 1e-9) / 1000)


def at_most(share: float) -> str:
    """An upper bound, which rounding must not lower."""
    return percent(math.ceil(1000 * share - 1e-9) / 1000)
