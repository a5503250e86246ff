"""Pickles that outlive a release: a class's name, a version and its fields, but no module path."""

from collections.abc import Callable
from dataclasses import fields
from functools import cached_property
from typing import Any

STATE_VERSION = 1
"""Raise it when a stored class or field is renamed or removed, and add a step to `_legacy`."""

CLASSES: dict[str, type] = {}

UPGRADES: dict[int, Callable[[type, dict[str, Any]], dict[str, Any]]] = {}
"""For each older version, the step that brings a state to the next. `_legacy` fills it."""


class Stored:
    """Pickles by name. Cached properties are left out, and made again when they are needed."""

    __slots__ = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("manifoldgraphs."):
            CLASSES[cls.__name__] = cls

    def __reduce_ex__(self: Any, protocol: Any) -> tuple[Any, ...]:
        cls = type(self)
        names = vars(self) if hasattr(self, "__dict__") else [field.name for field in fields(self)]
        state = {
            name: getattr(self, name)
            for name in list(names)
            if not isinstance(getattr(cls, name, None), cached_property)
        }
        ours = CLASSES.get(cls.__name__) is cls
        return _restore, (cls.__name__ if ours else cls, STATE_VERSION, state)

    def __setstate__(self, state: dict[str, Any]) -> None:
        _fill(self, 0, state)  # Only the pickles of 0.1.0, which have no version, come this way.


def _restore(kind: str | type, version: int, state: dict[str, Any]) -> Any:
    if version > STATE_VERSION or (isinstance(kind, str) and kind not in CLASSES):
        raise ValueError(
            f"This object was saved by a newer release of manifoldgraphs (state version {version}; "
            f"this release reads up to {STATE_VERSION}). Upgrade manifoldgraphs to open it."
        )
    return _fill(object.__new__(CLASSES[kind] if isinstance(kind, str) else kind), version, state)


_restore.__module__ = "manifoldgraphs"  # The one path that pickles name, so it must never move.


def _fill(instance: Any, version: int, state: dict[str, Any]) -> Any:
    for step in range(version, STATE_VERSION):
        state = UPGRADES[step](type(instance), state)
    for name, value in state.items():
        object.__setattr__(instance, name, value)
    return instance
