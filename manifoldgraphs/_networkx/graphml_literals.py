"""The value of some text, by its key's type: GraphML's own types, and those that programs add."""

import json
import math
import re
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any

Parser = Callable[[str], Any]

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_LIST_ITEM = re.compile(r"""\s*("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[^,]*+)\s*,""", re.DOTALL)
# One pair of parentheses round the whole, unlike "(a), (b)".
_PARENTHESIZED = re.compile(r"\((?![^(]*\).)(.*)\)", re.DOTALL)


def parse_boolean(text: str) -> bool:
    """A flag, in any case."""
    return _BOOLEANS[text.strip().lower()]


def _float(text: str) -> float:
    return float.fromhex(text) if "x" in text or "X" in text else float(text)


def _decimal(text: str) -> float | Decimal:
    """A float, unless that would lose digits."""
    exact, near = Decimal(text), float(text)
    return near if not exact.is_finite() or Decimal(repr(near)) == exact else exact


def _integer(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        # Finite as a float, or "1e999999999" would take minutes to spell out.
        if math.isfinite(float(text)) and (whole := int(Decimal(text))) == Decimal(text):
            return whole
        raise


SCALARS: dict[str, Parser] = {
    **dict.fromkeys(["string", "char", "character"], str),
    **dict.fromkeys(["boolean", "bool"], parse_boolean),
    **dict.fromkeys(["int", "long", "integer", "short", "byte", "biginteger"], _integer),
    **dict.fromkeys(["float", "double"], _float),
    "bigdecimal": _decimal,
}


def find_parser(kind: str) -> Parser | None:
    """The parser for a type's name, if the type is known."""
    for item, parse in SCALARS.items():
        if kind == item:
            return parse
        if kind == f"vector_{item}":
            return partial(_vector, parse)
        if kind in (f"list{item}", f"{item}[]"):
            return partial(_list, parse)
    return None


def _vector(parse: Parser, text: str) -> list[Any]:
    """graph-tool's list: ``a, b``, with a backslash after a comma that belongs to an item."""
    if whole := _PARENTHESIZED.fullmatch(text):
        text = whole[1]
    if not text.strip():
        return []
    items = text.split(", " if parse is str else ",")
    return [parse(re.sub(r"\\([\\ ])", r"\1", item)) for item in items]


def _list(parse: Parser, text: str) -> list[Any]:
    """Gephi's and Neo4j's list: ``[a, "b, c"]``, or in older files ``a|b``."""
    text = text.strip()
    if re.fullmatch(r"\[\s*\]|<empty>|", text):
        return []
    if not text.startswith("["):
        separator = next((mark for mark in "|;" if mark in text and "," not in text), ",")
        return [parse(item.strip()) for item in text.split(separator)]
    if not text.endswith("]"):
        raise ValueError("the list is not closed")
    items = map(str.strip, _LIST_ITEM.findall(text[1:-1] + ","))
    return [None if item == "null" else parse(_unquoted(item)) for item in items]


def _unquoted(item: str) -> str:
    if len(item) > 1 and item[0] == item[-1] == '"':
        return str(json.loads(item, strict=False))
    if len(item) > 1 and item[0] == item[-1] == "'":
        return re.sub(r"\\(['\\])", r"\1", item[1:-1])
    return item
