"""The graphs that are worth cutting into decision sets."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..._graph.adaptive import AdaptiveAffinity
from ..._graph.fitted import FittedGraph, fit_graph
from ..._graph.hellinger import FEW_DIMENSIONS, HellingerAffinity, default_cover, default_n_local
from ..._inputs.features import Rows
from ..._utils.stored import Stored

_POINTS_PER_LOCAL = 20  # A neighbourhood of over a twentieth of the data is not local.
_ROWS_WITHOUT_COVER = 3000  # Fewer rows need every node to resolve a crossing.
_ROWS_PER_REMOVAL = 1000  # So that a cover leaves over a thousand nodes.
_MOST_UNCOVERED_ROWS = 10_000  # Cutting a larger graph would take most of the fit's time.


@dataclass(frozen=True, eq=False)
class CandidateGraphs(Stored):
    """Builds each graph once. Only a cover, which holds the labelled rows, changes with them."""

    rows: Rows
    option: Any
    run_options: dict[str, Any]

    @cached_property
    def _built(self) -> dict[Any, tuple[bytes, FittedGraph]]:
        return {}

    def each(self, known: np.ndarray, may_cover: bool) -> Iterator[FittedGraph]:
        """The given graph, or else the Hellinger graph at several scales."""
        if self.option is not None:
            yield self._build("given", self.option, known)
            return

        def hellinger(n_points: int, n_local: int | None = None) -> FittedGraph:
            cover = may_cover and _cover_for(n_points)
            return self._build((cover, n_local), HellingerAffinity(cover, n_local=n_local), known)

        # The first try tells how many rows are copies, and is seldom built again.
        n_points = hellinger(len(self.rows.nodes)).copies.max() + 1
        yield (first := hellinger(n_points))
        usual, dimension = default_n_local(n_points), first.affinity.choices_["dimension"]
        # Larger neighbourhoods suit noise, and smaller ones sparse data.
        scales = [2 * usual, 4 * usual] if dimension <= FEW_DIMENSIONS else [2 * usual]
        # A smaller Gaussian must still span its dimensions, and the rows that its node stands for.
        if usual // 2 > 2 * max(dimension, first.affinity.cover):
            scales.append(usual // 2)
        yield from (hellinger(n_points, n) for n in scales if _POINTS_PER_LOCAL * n <= n_points)
        # In many dimensions covariances are rough, and manifolds more often lie close than cross.
        if dimension > FEW_DIMENSIONS and len(first.nodes) <= _MOST_UNCOVERED_ROWS:
            yield self._build("adaptive", AdaptiveAffinity(rescale=False), known)

    def _build(self, name: Any, option: Any, known: np.ndarray) -> FittedGraph:
        kept = b""
        if isinstance(option, HellingerAffinity) and option.cover:
            option, kept = option._also_keeping(known, len(self.rows.nodes)), known.tobytes()
        built = self._built.get(name)
        if built is None or built[0] != kept:
            graph = fit_graph(option, self.rows, self.run_options)
            built = self._built[name] = kept, graph
        return built[1]


def _cover_for(n_points: int) -> int:
    """The default graph's cover, which thins only data that can spare points."""
    if n_points <= _ROWS_WITHOUT_COVER:
        return False
    return int(min(default_cover(n_points), n_points // _ROWS_PER_REMOVAL - 1))


def nodes_to_cut(graph: FittedGraph, known: np.ndarray) -> np.ndarray:
    """The rows that are clustered: all, or a cover and the labelled ones."""
    if isinstance(graph.affinity, HellingerAffinity):
        return np.union1d(graph.affinity.cover_, known)
    return np.arange(len(graph.nodes))
