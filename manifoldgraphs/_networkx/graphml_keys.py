"""A GraphML file's keys, which give its data their names, types and defaults.

Besides GraphML's own types, this reads the lists that Gephi, Neo4j and graph-tool add.
"""

import json
import math
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import partial
from typing import NamedTuple

Fields = dict[str, object]
"""The data of a graph, a node or an edge in a file, by the names of their keys."""

Parser = Callable[[str], object]

# XML cannot hold this character, so no key's id starts with it.
_EXTRA = "\0"
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
# An item in double quotes, in single quotes or bare, and the comma after it.
_LIST_ITEM = re.compile(r"""\s*("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[^,]*+)\s*,""", re.DOTALL)
# One pair of parentheses round the whole, unlike "(a), (b)".
_PARENTHESIZED = re.compile(r"\((?![^(]*\).)(.*)\)", re.DOTALL)


class Markup(str):
    """The XML inside a value. It stays text, whatever its key's type."""

    __slots__ = ()


class _Key(NamedTuple):
    id: str
    name: str
    type_name: str
    parse: Parser | None  # None if the type is unknown.
    default: str | None = None


class Keys:
    """Turns an element's texts into typed fields, and tells `note` what it could not keep."""

    def __init__(self, note: Callable[[str], None]) -> None:
        self._note = note
        self._by_scope: dict[tuple[str, str], _Key] = {}
        self._by_id: dict[str, _Key] = {}
        self._with_default: dict[str, list[_Key]] = defaultdict(list)

    def declare(self, attributes: Mapping[str, str], default: str | None) -> None:
        """Add a key, from the XML attributes of its element."""
        key_id = attributes.get("id", "")
        scope = attributes.get("for", "all").strip().lower()
        name = attributes.get("attr.name", attributes.get("yfiles.type", key_id))
        if "attr.list" in attributes:
            type_name = attributes["attr.list"] + "[]"
        else:
            type_name = attributes.get("attr.type", "")
        type_name = type_name.strip().lower() or "string"
        key = _Key(key_id, name, type_name, _find_parser(type_name), default)

        # Neo4j and NetLogo use one id for a node key and an edge key. Cytoscape does too, and
        # declares both for nodes, with the true one first.
        self._by_scope.setdefault((scope, key_id), key)
        self._by_id[key_id] = key
        if default:
            aliases = {"all": ["graph", "node", "edge"], "graphml": ["graph"]}
            for element_kind in aliases.get(scope, [scope]):
                self._with_default[element_kind].append(key)

    def parse(self, scope: str, owner: object, content: Fields) -> Fields:
        """The fields of a graph, a node or an edge. `owner` names it in errors.

        `content` holds the element's texts by key id, and its other facts by `extra_key`.
        """
        fields: Fields = {}
        extras = []
        for key_id, text in content.items():
            if key_id.startswith(_EXTRA):
                extras.append((key_id[1:], text))
                continue
            key = self._by_scope.get((scope, key_id)) or self._by_id.get(key_id)
            if key is None:
                key = _Key(key_id, key_id, "string", str)
            value = self._value(key, text, scope, owner)
            if value is None:
                continue
            if key.name in fields and fields[key.name] != value:
                self._note(f"where {key.name!r} is given twice, the first value is dropped")
            fields[key.name] = value

        for name, value in extras:
            add_extra(fields, sys.intern(name), value)
        for key in self._with_default[scope]:
            if key.name not in fields:
                value = self._value(key, key.default, scope, owner)
                if value is not None:
                    fields[key.name] = value
        return fields

    def _value(self, key: _Key, text: object, scope: str, owner: object) -> object:
        """The value of some text, or None for a blank."""
        if type(text) is not str:  # It is Markup.
            return str(text)
        if key.parse is None:
            self._note(f"{key.name!r} has the unknown type {key.type_name!r}, and is kept as text")
            return text
        try:
            return key.parse(text)
        except (ValueError, LookupError, ArithmeticError):
            if not text.strip():
                return None

        # NetLogo, whose every node has a WHO, takes a variable's type from its first value.
        is_netlogo = "WHO" in self._by_id or "who" in self._by_id
        if key.type_name in _SCALAR_PARSERS and not is_netlogo:
            place = "the graph" if scope == "graph" else f"the {scope} {owner!r}"
            raise ValueError(
                f"the {key.type_name} key {key.id!r} holds {text[:80]!r}, "
                f"as {key.name!r} of {place}"
            )
        self._note(f"values of {key.name!r} that are no {key.type_name} are kept as text")
        return text


def extra_key(name: str) -> str:
    """The key for what an element says outside its <data>, as in an XML attribute."""
    return sys.intern(_EXTRA + name)


def add_extra(fields: dict, name: str, value: object) -> None:
    """Add what a file says outside its data, under another name if the data has taken this one."""
    while str(fields.setdefault(name, value)) != str(value):
        name = f"graphml:{name}"


def parse_boolean(text: str) -> bool:
    """A flag, in upper or lower case."""
    return _BOOLEANS[text.strip().lower()]


def _parse_float(text: str) -> float:
    if "x" in text or "X" in text:  # graph-tool writes floats in hexadecimal.
        return float.fromhex(text)
    return float(text)


def _parse_decimal(text: str) -> float | Decimal:
    """A float, unless that would lose digits."""
    exact = Decimal(text)
    rounded = float(text)
    if exact.is_finite() and Decimal(repr(rounded)) != exact:
        return exact
    return rounded


def _parse_integer(text: str) -> int:
    """A whole number, which may be written as "3.0" or "1e3"."""
    try:
        return int(text)
    except ValueError:
        # A number such as "1e999999999" would take minutes to spell out.
        if not math.isfinite(float(text)):
            raise
        exact = Decimal(text)
        if int(exact) != exact:
            raise
        return int(exact)


_SCALAR_PARSERS: dict[str, Parser] = {
    **dict.fromkeys(["string", "char", "character"], str),
    **dict.fromkeys(["boolean", "bool"], parse_boolean),
    **dict.fromkeys(["int", "long", "integer", "short", "byte", "biginteger"], _parse_integer),
    **dict.fromkeys(["float", "double"], _parse_float),
    "bigdecimal": _parse_decimal,
}


def _find_parser(type_name: str) -> Parser | None:
    """The parser for a type, if the type is known."""
    for scalar, parse in _SCALAR_PARSERS.items():
        if type_name == scalar:
            return parse
        if type_name == f"vector_{scalar}":
            return partial(_parse_vector, parse)
        if type_name in (f"list{scalar}", f"{scalar}[]"):
            return partial(_parse_list, parse)
    return None


def _parse_vector(parse: Parser, text: str) -> list[object]:
    """graph-tool's list: ``a, b``, with a backslash after a comma that belongs to an item."""
    parenthesized = _PARENTHESIZED.fullmatch(text)
    if parenthesized:
        text = parenthesized[1]
    if not text.strip():
        return []
    items = text.split(", " if parse is str else ",")
    return [parse(re.sub(r"\\([\\ ])", r"\1", item)) for item in items]


def _parse_list(parse: Parser, text: str) -> list[object]:
    """Gephi's and Neo4j's list: ``[a, "b, c"]``, or in older files ``a|b``."""
    text = text.strip()
    if re.fullmatch(r"\[\s*\]|<empty>|", text):
        return []
    if not text.startswith("["):
        separator = next((mark for mark in ",|;" if mark in text), ",")
        return [parse(item.strip()) for item in text.split(separator)]
    if not text.endswith("]"):
        raise ValueError("the list is not closed")
    items = [item.strip() for item in _LIST_ITEM.findall(text[1:-1] + ",")]
    return [None if item == "null" else parse(_unquoted(item)) for item in items]


def _unquoted(item: str) -> str:
    if len(item) > 1 and item[0] == item[-1] == '"':
        return str(json.loads(item, strict=False))
    if len(item) > 1 and item[0] == item[-1] == "'":
        return re.sub(r"\\(['\\])", r"\1", item[1:-1])
    return item
