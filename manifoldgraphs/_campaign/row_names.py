"""How a campaign's steps know its rows: by their names, and by their fingerprints."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import blake2b
from itertools import repeat

import numpy as np

from .._inputs.containers import are_named
from .._inputs.types import Nodes
from .store import portable


@dataclass(eq=False)
class RowNames:
    """All that the state, the bound and the status need of the rows.

    Attributes
    ----------
    nodes : sequence
        The rows' names.
    unlabeled : object
        The user's marker of an unlabelled row.
    has_file : bool
        If so, rows are known by keys that a file can hold, and by their `fingerprints`.
    """

    nodes: Nodes
    unlabeled: object = field(kw_only=True)
    has_file: bool = field(kw_only=True)
    fingerprints: np.ndarray | None = field(default=None, kw_only=True)

    @cached_property
    def keys(self) -> list[Hashable]:
        """The rows' names as steps hold them."""
        return list(map(self._key, self.nodes) if are_named(self.nodes) else self.nodes)

    def _key(self, name: object) -> Hashable:
        # A gap in a name does not equal itself, so such a name cannot serve as it is.
        parts = name if isinstance(name, tuple) else ()
        has_gap = any(isinstance(part, float) and np.isnan(part) for part in parts)
        return portable(name) if self.has_file or has_gap else name

    @cached_property
    def _position_of_key(self) -> dict[Hashable, int]:
        positions = {key: position for position, key in enumerate(self.keys)}
        if len(positions) < len(self.keys):
            raise ValueError(
                "Two rows' names have the same text, so a file cannot tell them apart."
            )
        return positions

    @cached_property
    def digest(self) -> bytes:
        """The same only for the same rows in the same order."""
        contents = b"" if self.fingerprints is None else self.fingerprints.tobytes()
        names = repr(self.keys).encode(errors="replace")
        return blake2b(names + contents, digest_size=16).digest()

    def has(self, name: object) -> bool:
        """Whether a row has this name."""
        try:
            return self._key(name) in self._position_of_key
        except TypeError:
            return False

    def positions(self, names: Iterable[object]) -> list[int]:
        """Where the rows stand that a user names."""
        positions = []
        for name in names:
            if not self.has(name):
                shown = name.item() if isinstance(name, np.generic) else name
                raise ValueError(
                    f"{shown!r} is not a row of this campaign. Its rows have names such as "
                    f"{self.nodes[0]!r}."
                )
            position = self._position_of_key[self._key(name)]
            if isinstance(name, bool | np.bool_) and not isinstance(self.nodes[position], bool):
                raise TypeError("Name the rows, and give no mask: True and False are no names.")
            positions.append(position)
        return positions

    def locate(self, keys: Iterable[Hashable]) -> np.ndarray:
        """Where the rows of a step stand, or -1 for one that is not here."""
        return np.fromiter(map(self._position_of_key.get, keys, repeat(-1)), np.intp)

    def fingerprints_at(self, positions: Sequence[int] | np.ndarray) -> tuple[int | None, ...]:
        """Some rows' fingerprints, or None for each."""
        if self.fingerprints is None:
            return (None,) * len(positions)
        return tuple(self.fingerprints[np.asarray(positions, np.intp), 0].tolist())

    def differ(self, positions: np.ndarray, stored: Iterable[int | None]) -> np.ndarray:
        """A mask of the rows that are here, with other contents than they were `stored` with."""
        if self.fingerprints is None:
            return np.zeros(len(positions), bool)
        # A row has a fingerprint by each rule that a release has used.
        then = np.fromiter(stored, object)
        is_same = (self.fingerprints[positions] == then[:, None]).any(axis=1)
        return ~is_same & np.not_equal(then, np.array(None)) & (positions >= 0)
