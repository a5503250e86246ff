"""Which encoder each column gets, from what ``encoder=`` says and from what the column holds."""

import os
from collections.abc import Mapping
from difflib import get_close_matches
from typing import NamedTuple, TypeAlias

from .._utils.options import warn
from .column_encoders import KINDS
from .columns import Column, find_kind
from .embedding import EmbeddingEncoder, kinds_taken
from .nested import is_list_of_words
from .pictures import Pixels
from .pretrained import is_pretrained
from .types import ColumnEncoderLike, EncoderLike, VectorCache

# The kinds that ``choices_["columns"]`` reports, but that nobody can ask for.
_FOUND_KINDS = ("boolean", "record", "encoded", "identifier", "unreadable", "index", "empty")


class Choice(NamedTuple):
    """A built-in way to read a column, and whether the user asked for it."""

    kind: str
    is_asked: bool


Plan: TypeAlias = Choice | EmbeddingEncoder


def plan_columns(
    columns: list[Column], option: EncoderLike | None, is_alone: bool, cache: VectorCache
) -> list[Plan]:
    """How to read each column. One that `is_alone` was given as a sequence, and not in a table."""
    for choice in option.values() if isinstance(option, Mapping) else [option]:
        _check_is_no_kind(choice)

    if isinstance(option, Mapping):
        names = [column.name for column in columns]
        unknown = [name for name in option if name not in names]
        if unknown:
            raise ValueError(f"encoder names {unknown}, but the columns of X are {names[:50]}.")
        asked = [option.get(name) for name in names]
    elif option is None or is_alone:
        asked = [option] * len(columns)
    else:
        chosen = _columns_for(option, columns, cache)
        asked = [option if position in chosen else None for position in range(len(columns))]

    is_for_texts = not (is_alone or isinstance(option, Mapping))
    plans = []
    for column, choice in zip(columns, asked, strict=True):
        if choice is None:
            plans.append(_plan_unasked(column, is_alone))
        else:
            plans.append(_plan_asked(column, choice, is_for_texts))
    return plans


def _check_is_no_kind(choice: object) -> None:
    """Refuse a word for a kind of column, which would be looked up as a model's name."""
    if not isinstance(choice, str):
        return
    word = choice.lower().removesuffix("s")
    if word in ("image", "picture"):
        raise ValueError(
            f"{choice!r} is no way to read a column. For pictures, put the name of a model in its "
            "place, such as facebook/dinov2-small."
        )
    if word in _FOUND_KINDS:
        raise ValueError(f"{choice!r} is no way to read a column. Those are {[*KINDS, 'drop']}.")


def _columns_for(model: object, columns: list[Column], cache: VectorCache) -> list[int]:
    """The positions of the columns for an encoder that was given to the whole table."""
    kinds = ["image" if column.holds_pictures else find_kind(column) for column in columns]
    texts = [at for at, kind in enumerate(kinds) if kind == "text"]
    images = [at for at, kind in enumerate(kinds) if kind == "image"]
    words = [at for at, kind in enumerate(kinds) if kind in ("category", "identifier", "tags")]
    if images and (texts or words) and is_pretrained(model) and model not in (*KINDS, "drop"):
        taken = kinds_taken(os.fspath(model) if isinstance(model, os.PathLike) else model, cache)
        if "image" not in taken:
            images = []
        elif "text" not in taken:
            texts = []
    if texts or images:
        return texts + images
    if not words:
        raise ValueError(
            "encoder is for texts and pictures, and no column of X holds any. To encode "
            "another column, name it: encoder={column: encoder}."
        )
    # Too few rows, or too many repeats, hide a text: it is then the column of longest values.
    return [max(words, key=lambda position: sum(map(len, columns[position].texts)))]


def _plan_unasked(column: Column, is_alone: bool) -> Plan:
    # A table's file names are not opened unless the user asks, as they may be just names.
    if column.holds_pictures and (is_alone or not isinstance(column.probe[0], str | os.PathLike)):
        warn(
            "Pictures are compared by their pixels, which suits only small, aligned ones. For "
            "photographs, name a model, such as encoder='facebook/dinov2-small'."
        )
        return EmbeddingEncoder(Pixels(), "image")
    kind = find_kind(column)
    if is_alone and kind in ("category", "identifier"):
        kind = "text"
    return Choice(kind, is_asked=False)


def _plan_asked(column: Column, choice: ColumnEncoderLike, is_for_texts: bool) -> Plan:
    """An encoder that `is_for_texts` gets lists of words as texts, and any other as they are."""
    if isinstance(choice, str):
        if choice in (*KINDS, "drop"):
            return Choice(choice, is_asked=True)
        near = get_close_matches(choice, KINDS, 1, 0.7)
        if near:
            raise ValueError(f"{choice!r} is no way to read a column. Did you mean {near[0]!r}?")
    if column.holds_pictures:
        return EmbeddingEncoder(choice, "image")
    if not column.probe or any(isinstance(cell, str) for cell in column.probe):
        return EmbeddingEncoder(choice, "text")
    if (is_for_texts or is_pretrained(choice)) and any(map(is_list_of_words, column.probe)):
        return EmbeddingEncoder(choice, "text")
    if isinstance(choice, str):
        raise ValueError(
            f"encoder={choice!r} needs texts or pictures, but {column.name!r} holds "
            f"{str(column.probe[0])[:80]}. Give pictures a height and a width. The ways of reading "
            f"a column are {[*KINDS, 'drop']}."
        )
    return EmbeddingEncoder(choice, "encoded")
