"""Graphs that 0.1.0 and 0.2.0 stored keep the rules by which their models predicted."""

from .._graph.index import Index
from .._utils.stored import State, upgrades


@upgrades(1, Index)
def _mark(cls: type, state: State) -> State:
    return state | {"is_legacy": True}
