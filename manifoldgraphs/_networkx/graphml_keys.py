"""A document's keys, which give its data their names, types and defaults."""

import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from .graphml_document import Record, keep
from .graphml_literals import SCALARS, Parser, find_parser

# An element's texts are held by key id. What it says in other ways is held by its name after
# this mark, which no id can contain.
EXTRA = "\0"


class Markup(str):
    """The XML inside a value. It stays text, whatever its key's type."""

    __slots__ = ()


class _Key(NamedTuple):
    id: str
    name: str
    kind: str
    parse: Parser | None


class Keys:
    """Turns an element's texts into its attributes, and tells `note` what it could not keep."""

    def __init__(self, note: Callable[[str], None]) -> None:
        self._note = note
        self._by_scope: dict[tuple[str, str], _Key] = {}
        self._by_id: dict[str, _Key] = {}
        self._defaults: dict[str, list[tuple[_Key, str]]] = defaultdict(list)

    def declare(self, fields: Mapping[str, str], default: str | None) -> None:
        """Add a key, from the XML attributes of its element."""
        id_, scope = fields.get("id", ""), fields.get("for", "all").strip().lower()
        kind = f"{fields['attr.list']}[]" if "attr.list" in fields else fields.get("attr.type", "")
        kind = kind.strip().lower() or "string"
        name = fields.get("attr.name", fields.get("yfiles.type", id_))
        key = _Key(id_, name, kind, find_parser(kind))
        # Neo4j and NetLogo use one id for a node key and an edge key. Cytoscape does too, and
        # declares both for nodes, with the true one first.
        self._by_scope.setdefault((scope, id_), key)
        self._by_id[id_] = key
        if default:
            for each in {"all": ("graph", "node", "edge"), "graphml": ["graph"]}.get(
                scope, [scope]
            ):
                self._defaults[each].append((key, default))

    def record(self, scope: str, owner: Any, texts: Record) -> Record:
        """The attributes of a graph, a node or an edge. `owner` names it in errors."""
        record: Record = {}
        extras = []
        for id_, text in texts.items():
            if id_.startswith(EXTRA):
                extras.append((id_[1:], text))
                continue
            key = self._by_scope.get((scope, id_)) or self._by_id.get(id_)
            key = key or _Key(id_, id_, "string", str)
            if (value := self._value(key, text, scope, owner)) is not None:
                if key.name in record and record[key.name] != value:
                    self._note(f"where {key.name!r} is given twice, the first value is dropped")
                record[key.name] = value
        for name, value in extras:
            keep(record, sys.intern(name), value)
        for key, text in self._defaults[scope]:
            if (
                key.name not in record
                and (value := self._value(key, text, scope, owner)) is not None
            ):
                record[key.name] = value
        return record

    def _value(self, key: _Key, text: str, scope: str, owner: Any) -> Any:
        """The value of some text, or None for a blank."""
        if type(text) is Markup:
            return str(text)
        if key.parse is None:
            self._note(f"{key.name!r} has the unknown type {key.kind!r}, and is kept as text")
            return text
        try:
            return key.parse(text)
        except (ValueError, LookupError, ArithmeticError):
            if not text.strip():
                return None
        # NetLogo, whose every node has a WHO, takes a variable's type from its first value.
        if key.kind in SCALARS and self._by_id.keys().isdisjoint(("WHO", "who")):
            place = "the graph" if scope == "graph" else f"the {scope} {owner!r}"
            raise ValueError(
                f"the {key.kind} key {key.id!r} holds {text[:80]!r}, as {key.name!r} of {place}"
            )
        self._note(f"values of {key.name!r} that are no {key.kind} are kept as text")
        return text
