"""The graph of a large Dask array, which is built only if its edges are asked for."""

from copy import deepcopy
from functools import cached_property
from typing import Any

from sklearn.base import clone

from ..._graph.fitted import FittedGraph, fit_graph
from ..._inputs.features import Rows
from ..._inputs.types import Matrix


class DeferredGraph(FittedGraph):
    """Its `rows` and `nodes` cost nothing. All else builds the graph, which pickles leave out."""

    is_deferred = True

    _option: Any
    run_options: dict[str, Any]

    def __init__(self, option: Any, rows: Rows, run_options: dict[str, Any]) -> None:
        # Copies, since the user may change their affinity, array or RandomState.
        option, run_options = clone(option, safe=False), deepcopy(run_options)
        vars(self).update(
            nodes=rows.nodes, rows=rows.values.copy(), _option=option, run_options=run_options
        )

    def graph_of(self, X: Matrix) -> FittedGraph:
        """The graph that the same settings give to other rows."""
        return fit_graph(self._option, Rows(X, X, range(X.shape[0])), deepcopy(self.run_options))

    @cached_property
    def _whole(self) -> FittedGraph:
        return self.graph_of(self.rows)

    weights = property(lambda self: self._whole.weights)
    index = property(lambda self: self._whole.index)
    affinity = property(lambda self: self._whole.affinity)

    __repr__ = object.__repr__  # A dataclass's would read the weights.
