"""What a pickle holds: a record that every later release opens, and a cache for the same code.

docs/storage.md lists the frozen classes and their fields.
"""

import io
import pickle
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import fields
from functools import cached_property
from hashlib import sha256
from importlib import import_module, metadata
from pathlib import Path
from types import FunctionType
from typing import Any, ClassVar, Self, TypeVar

State = dict[str, Any]
Route = tuple[str | int, ...]
Instance = TypeVar("Instance")

FORMAT = 3
"""Raise it, and add a reader, in a release that renames a frozen class or changes its fields."""

FROZEN: dict[str, type] = {}
"""The frozen classes by name. A pickle names no module, so they may move."""

READERS: dict[int, Callable[[object, State], State]] = {}
"""For each old format, what turns an object's old fields into today's. `_api` fills it."""


def _hash_source() -> str:
    package = Path(__file__).parents[1]
    digest = sha256(metadata.version("scikit-learn").encode())  # A cache holds its fitted objects.
    for path in sorted(package.rglob("*.py")):
        digest.update(path.relative_to(package).as_posix().encode())
        digest.update(path.read_bytes())
    return digest.hexdigest()


# It is taken at import, since an upgrade may replace the files under a running program.
SOURCE_HASH = _hash_source()


def own_fields(instance: Any) -> State:
    """An object's attributes, without its cached properties."""
    if not hasattr(instance, "__dict__"):
        return {field.name: getattr(instance, field.name) for field in fields(instance)}
    return {
        name: value
        for name, value in vars(instance).copy().items()
        if not isinstance(getattr(type(instance), name, None), cached_property)
    }


def with_fields(cls: type[Instance], state: State) -> Instance:
    """An instance that has these attributes. Its constructor is not run."""
    instance = object.__new__(cls)
    _set_fields(instance, state)
    return instance


def _set_fields(instance: object, state: State) -> None:
    for name, value in state.items():
        object.__setattr__(instance, name, value)  # This also serves frozen dataclasses.


def _is_ours(cls: type) -> bool:
    return cls.__module__.startswith("manifoldgraphs.")


class Stored:
    """A frozen class. It is pickled as its name and its fields, which later releases must read."""

    __slots__ = ()

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        if _is_ours(cls):
            namesake = FROZEN.get(cls.__name__, cls)
            if namesake.__module__ != cls.__module__:
                raise TypeError(f"{namesake.__module__} has a frozen class {cls.__name__} already.")
            FROZEN[cls.__name__] = cls

    def _pickled_state(self) -> State:
        return own_fields(self)

    def __reduce_ex__(self, protocol: object) -> tuple[object, ...]:
        cls = type(self)
        kind = cls.__name__ if _is_ours(cls) else cls  # A user's subclass is pickled as usual.
        return _restore, (kind, FORMAT, self._pickled_state())

    def __setstate__(self, state: State) -> None:
        """Only the pickles of 0.1.0, which name modules and have no format, come this way."""
        import_module("manifoldgraphs._api")
        _set_fields(self, READERS[0](self, state))


class Recorded(Stored):
    """A frozen class of which only the record is frozen. Its other attributes are the cache.

    The record is the public attributes, and the private ones that are named in `_recorded`. An
    object that was opened without its cache must make that again when it is first needed.
    """

    _recorded: ClassVar[tuple[str, ...]] = ()
    _lacks_cache = False

    def _fields_to_pickle(self) -> State:
        """The attributes of the record and of the cache."""
        return vars(self).copy()

    def _record(self) -> State:
        recorded = (*self._recorded, "_metadata_request")  # scikit-learn keeps a setting there.
        return {
            name: value
            for name, value in self._fields_to_pickle().items()
            if not name.startswith("_") or name in recorded
        }

    def _pickled_state(self) -> State:
        record = self._record()
        rest = {
            name: value for name, value in self._fields_to_pickle().items() if name not in record
        }
        file = io.BytesIO()
        writer = _CacheWriter(file, record)
        writer.dump(rest)
        cache = {"source": SOURCE_HASH, "bytes": file.getvalue(), "outside": writer.outside}
        return {"record": record, "cache": cache}

    def __copy__(self) -> Self:
        return with_fields(type(self), vars(self).copy())

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return with_fields(type(self), deepcopy(vars(self).copy(), memo))


class OldFields:
    """Stands for any private class of an old format, and holds its fields for the reader."""

    transform = None  # Models of Dask arrays stored this method of a private class.

    def __new__(cls, *values: object) -> Self:
        """A named tuple was stored as its values alone."""
        instance = super().__new__(cls)
        vars(instance)["tuple_values"] = values
        return instance

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"This object of an old release has no {name}.")


def _restore(kind: str | type, version: int, state: State) -> object:
    """Open one frozen object. Those within its state are open already."""
    if version > FORMAT:
        raise ValueError(
            f"This object was saved by a newer release of manifoldgraphs (format {version}; this "
            f"release reads up to {FORMAT}). Upgrade manifoldgraphs to open it."
        )
    cls = FROZEN.get(kind, OldFields) if isinstance(kind, str) else kind
    instance: object = object.__new__(cls)
    if version < FORMAT:
        state = READERS[version](instance, state)
    elif isinstance(instance, Recorded):
        state = _open_record(state["record"], state["cache"])
    _set_fields(instance, state)
    return instance


_restore.__module__ = "manifoldgraphs"  # The one path that pickles name, so it must never move.


def _open_record(record: State, cache: State) -> State:
    if cache["source"] != SOURCE_HASH:
        return record | {"_lacks_cache": True}
    reader = _CacheReader(io.BytesIO(cache["bytes"]), record, cache["outside"])
    return record | reader.load()


class _CacheWriter(pickle.Pickler):
    """Writes a cache. For what the record holds already, it writes only the route to it.

    A user's lambdas, local classes and Dask arrays stay `outside`, with the pickler that the user
    chose, since only cloudpickle may be able to write them.
    """

    def __init__(self, file: io.BytesIO, record: State) -> None:
        super().__init__(file, protocol=5)
        self.outside: list[object] = []
        self._routes: dict[int, Route | int] = {}
        for route, part in _parts(record, (), set()):
            self._routes[id(part)] = route

    def persistent_id(self, value: object) -> Route | int | None:
        if id(value) not in self._routes and _stays_outside(value):
            self._routes[id(value)] = len(self.outside)
            self.outside.append(value)
        return self._routes.get(id(value))

    def reducer_override(self, value: object) -> Any:
        """Leave out raw texts, and cached properties, which are made again on demand."""
        cls = type(value)
        if not _is_ours(cls) or isinstance(value, tuple | list | dict | BaseException):
            return NotImplemented
        if hasattr(value, "_fields_to_pickle"):
            return with_fields, (cls, value._fields_to_pickle())
        if getattr(value, "__dict__", None) and cls.__getstate__ is object.__getstate__:
            return with_fields, (cls, own_fields(value))
        return NotImplemented


class _CacheReader(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, record: State, outside: list[object]) -> None:
        super().__init__(file)
        self._record = record
        self._outside = outside

    def persistent_load(self, route: Route | int) -> object:
        if isinstance(route, int):
            return self._outside[route]
        part: object = self._record
        for step in route:
            part = _children(part)[step]
        return part


def _parts(value: object, route: Route, seen: set[int]) -> Iterator[tuple[Route, object]]:
    """Each object within a record, once, with the route that leads to it."""
    for step, child in _children(value).items():
        if id(child) not in seen and not isinstance(child, str | int | float | None):
            seen.add(id(child))
            yield (*route, step), child
            yield from _parts(child, (*route, step), seen)


def _children(value: object) -> dict[Any, object]:
    if isinstance(value, Recorded):
        return value._fields_to_pickle()
    if isinstance(value, Stored):
        return own_fields(value)
    if type(value) is dict:
        return dict(enumerate(value.values()))  # A user's keys may not equal their own copies.
    return {}


def _stays_outside(value: object) -> bool:
    if isinstance(value, type | FunctionType):
        return value.__module__ == "__main__" or "<" in value.__qualname__
    return hasattr(type(value), "__dask_graph__")
