"""Pickles that outlive a release: a class's name, a version and its fields, but no module path."""

from collections.abc import Callable
from dataclasses import fields
from functools import cached_property
from typing import Any

State = dict[str, Any]
Upgrade = Callable[[type, State], State]

STATE_VERSION = 2
"""Raise it once in each release that renames a stored class or changes its fields."""

CLASSES: dict[str, type] = {}
RENAMED: dict[tuple[int, str], str] = {}
UPGRADES: list[tuple[int, type, Upgrade]] = []


def renamed(version: int, **classes: type) -> None:
    """Say which class opens each name, for pickles of `version` and before."""
    RENAMED.update({(version, name): cls.__name__ for name, cls in classes.items()})


def upgrades(version: int, cls: type) -> Callable[[Upgrade], Upgrade]:
    """Mark the step that brings a state of `cls`, or of a subclass, from `version` to the next.

    The objects within the state have been upgraded already.
    """

    def register(step: Upgrade) -> Upgrade:
        UPGRADES.append((version, cls, step))
        return step

    return register


def class_named(name: str, version: int) -> type:
    """Today's class for a name that was stored at `version`."""
    later = (
        RENAMED[key] for step in range(version, STATE_VERSION) if (key := (step, name)) in RENAMED
    )
    name = next(later, name)
    if name not in CLASSES:
        raise ValueError(f"This release of manifoldgraphs has no stored class {name!r}.")
    return CLASSES[name]


def bare(cls: type, **state: Any) -> Any:
    """An instance with these fields, whose constructor is not run."""
    return _fill(object.__new__(cls), STATE_VERSION, state)


class Stored:
    """Pickles by name. Cached properties are left out, and made again when they are needed."""

    __slots__ = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("manifoldgraphs."):
            other = CLASSES.get(cls.__name__, cls)
            if other.__module__ != cls.__module__:
                raise TypeError(f"{other.__module__} has a stored class {cls.__name__} already.")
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

    def __setstate__(self, state: State) -> None:
        _fill(self, 0, state)  # Only the pickles of 0.1.0, which have no version, come this way.


def _restore(kind: str | type, version: int, state: State) -> Any:
    if version > STATE_VERSION:
        raise ValueError(
            f"This object was saved by a newer release of manifoldgraphs (state version {version}; "
            f"this release reads up to {STATE_VERSION}). Upgrade manifoldgraphs to open it."
        )
    cls = class_named(kind, version) if isinstance(kind, str) else kind
    return _fill(object.__new__(cls), version, state)


_restore.__module__ = "manifoldgraphs"  # The one path that pickles name, so it must never move.


def _fill(instance: Any, version: int, state: State) -> Any:
    for start, cls, step in sorted(UPGRADES, key=lambda upgrade: upgrade[0]):
        if start >= version and isinstance(instance, cls):
            state = step(type(instance), state)
    for name, value in state.items():
        object.__setattr__(instance, name, value)
    return instance
