"""Attributes as GraphML keys.

An attribute gets a plain key of one type, for other programs. Wherever that key cannot hold the
value exactly, a second key holds it as JSON.
"""

import math
import re
import sys
from collections.abc import Collection, Hashable
from typing import Any

from .graphml_document import Record
from .graphml_values import Decoder, Encoder, python_scalar

OWN = "mg:"
_EXACT = "json:"
_ODD_NAME = "json-named:"

# What XML cannot hold, and the carriage return, which a parser turns into a line feed.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    """Text that XML can hold."""
    return _UNSAFE.sub("\ufffd", text)


def is_name(value: Any) -> bool:
    """Whether a value can stand, as it is, as the name of a node or a key."""
    return type(value) is str and value.isprintable() and value != "" and value == value.strip()


def flatten(
    records: list[Record], reserved: Collection[str], encoder: Encoder, owners: Any
) -> list[Record]:
    """Records that GraphML can hold. `reserved` names get no plain key; `owners` is for errors."""
    kinds: dict[Hashable, set[type]] = {}
    for record in records:
        for name, value in record.items():
            kinds.setdefault(name, set()).add(type(python_scalar(value)))
    keys = {
        name: _keys(python_scalar(name), found, reserved, encoder) for name, found in kinds.items()
    }

    flat: list[Record] = [{} for _ in records]
    for record, row, owner in zip(records, flat, owners, strict=True):
        for name, value in record.items():
            plain_key, kind, exact_key = keys[name]
            value = python_scalar(value)
            plain = _nearest(value, kind)
            if plain is not None:
                row[plain_key] = plain
            if plain is None or type(value) is not kind or not _same(plain, value):
                try:
                    row[exact_key] = encoder.dumps(value)
                except (TypeError, ValueError) as error:
                    raise type(error)(
                        f"Cannot write the attribute {name!r} of {owner!r}: {error}. "
                        "Convert it to text, numbers or arrays, or delete it."
                    ) from error
    return flat


def restore(row: Record, decoder: Decoder) -> Record:
    """The inverse of `flatten`. A plain value that another program has edited wins."""
    record = {key: value for key, value in row.items() if not _is_ours(key)}
    for key, text in row.items():
        if key.startswith((_EXACT, _ODD_NAME)) and text != "":
            prefix, name = key.split(":", 1)
            name = name if f"{prefix}:" == _EXACT else decoder.loads(name)
            value, plain = decoder.loads(text), record.get(name)
            # Programs that have no missing values fill the gaps with NaN or empty text.
            if plain in (None, "") or plain != plain or plain == _nearest(value, type(plain)):
                record[name] = value
    return record


def _is_ours(key: str) -> bool:
    return key.startswith((OWN, _EXACT, _ODD_NAME))


def _keys(
    name: Any, kinds: set[type], reserved: Collection[str], encoder: Encoder
) -> tuple[Any, type | None, str]:
    """An attribute's plain key, that key's type if it has one, and its exact key."""
    if not is_name(name):
        return None, None, _ODD_NAME + encoder.dumps(name)
    widest = next((kind for kind in (str, float, int, bool) if kind in kinds), None)
    return name, None if name in reserved or _is_ours(name) else widest, _EXACT + name


def _nearest(value: Any, kind: type | None) -> Any:
    """The nearest value that a key of this type holds for every reader, or None."""
    if kind is None or type(value) not in (float, int, str, bool):
        return None
    if kind is str:
        return visible(str(value)) or None
    if type(value) is str or (type(value) is int and not -(2**63) <= value < 2**63):
        return None
    if kind is not float:
        return None if type(value) is float else kind(value)
    # igraph refuses a whole file for one subnormal number.
    is_subnormal = 0 < abs(value) < sys.float_info.min
    return math.copysign(sys.float_info.min, value) if is_subnormal else float(value)


def _same(plain: Any, value: Any) -> bool:
    return bool(plain == value or plain != plain)
