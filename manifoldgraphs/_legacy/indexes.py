"""Graphs that 0.1.0 and 0.2.0 stored keep the rules by which their models predicted."""

from .._base.stored import State, upgrades
from .._search.index import Index


@upgrades(1, Index)
def _mark(cls: type, state: State) -> State:
    return state | {"is_legacy": True}
