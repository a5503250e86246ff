"""Propagation where labels may travel along an edge in one direction only."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from ..._graph.fitted import FittedGraph
from ..._inputs.labels import Labels
from ..._inputs.weights import normalized_weights
from ..._utils.blocks import Runner
from ..._utils.options import check_between
from ..attached import Attached
from ..learner import Attribution
from ..linear import AsymmetricSolver
from ..prediction import Prediction
from ..systems import degrees_of, diffuse, laplacian
from .method import Method
from .priors import class_shares, mass_weights

# Added to each class's mass, so that the few nodes of a small graph are not balanced away.
_PRIOR_NODES = 10


@dataclass(frozen=True, eq=False)
class OneWayGraph(FittedGraph):
    """Node i passes labels to node j with the weight ``arrows[i, j]``.

    `adjacency` sums both directions. It serves what concerns the shape alone, such as a layout.
    """

    arrows: sparse.csr_array = field(kw_only=True)

    @cached_property
    def inflow(self) -> sparse.csr_array:
        return normalized_weights(self.arrows.T.tocsr())

    def downstream(self, starts: np.ndarray) -> np.ndarray:
        """A mask of the nodes to which labels can travel from those in the mask `starts`."""
        if not starts.any():
            return starts
        hops = dijkstra(self.arrows, unweighted=True, indices=np.flatnonzero(starts), min_only=True)
        return np.isfinite(hops)


def flow(matrix: sparse.sparray, sources: np.ndarray, runner: Runner) -> tuple[np.ndarray, ...]:
    """`diffuse` for a matrix that is not symmetric."""
    return diffuse(sparse.csr_array(matrix), sources, runner, solver_type=AsymmetricSolver)


@dataclass(frozen=True, eq=False, kw_only=True)
class OneWayHarmonic(Method):
    """Each unlabelled node is the weighted mean of those that it takes labels from.

    An unreached node among them counts as zeros, so a score is the chance that a walk upstream
    ends at a label of that class.
    """

    def system(self, graph: Any, labels: Labels, reached: np.ndarray) -> tuple[Any, ...]:
        """The mask of the nodes to solve for, their matrix, and what each label feeds them."""
        free = reached & ~labels.labeled
        return free, laplacian(graph.inflow, kept=free), graph.inflow[free][:, labels.labeled]

    def fit(self, graph: Any, labels: Labels) -> Prediction:
        labeled, scores = labels.labeled, labels.as_matrix()
        reached, given = graph.downstream(labeled), scores[labeled]
        free, matrix, feeds = self.system(graph, labels, reached)
        values = np.ones(scores.shape)
        scores[free], values[free] = flow(matrix, feeds @ given, self.runner)
        factors = self._factors(scores[reached & ~labeled], values[reached & ~labeled], labels)
        values[reached] *= factors
        values[labeled] = given
        values /= values.sum(axis=1, keepdims=True)
        choices = {"method": self.name, **self._settings()}
        return Prediction(graph, labels, self, values, reached, reached, choices, scores * factors)

    def _settings(self) -> dict[str, Any]:
        return {}

    def _factors(self, scores: np.ndarray, shares: np.ndarray, labels: Labels) -> np.ndarray:
        if self.class_prior is None:
            return np.ones(scores.shape[1])
        return mass_weights(scores, class_shares(self.class_prior, labels))

    def explain(
        self,
        prediction: Prediction,
        rows: np.ndarray | Attached,
        contributions: np.ndarray | None = None,
    ) -> Attribution:
        if contributions is not None or isinstance(rows, Attached):
            return super().explain(prediction, rows, contributions)
        shares = np.array([self._shares_upstream(prediction, node) for node in rows.tolist()])
        return Attribution(prediction.values_at(rows), shares, {})

    def _shares_upstream(self, prediction: Prediction, node: int) -> np.ndarray:
        labels = prediction.labels
        free, matrix, feeds = self.system(prediction.graph, labels, prediction.reached)
        impulse = (np.flatnonzero(free) == node)[:, None].astype(np.float64)
        parts = feeds.T @ flow(matrix.T, impulse, self.runner)[0][:, 0]
        upstream = np.isfinite(dijkstra(prediction.graph.inflow, indices=node))[labels.labeled]
        codes = labels.codes[labels.labeled]
        # Far enough downstream, every part underflows.
        parts = np.where(np.bincount(codes, parts)[codes] > 0, parts, 1) * upstream
        totals = np.bincount(codes, parts)[codes]
        return prediction.values[node, codes] * parts / np.where(totals > 0, totals, 1)


class OneWayBalanced(OneWayHarmonic):
    """The same with the classes' masses evened out, as few labels otherwise leave one winner."""

    def _factors(self, scores: np.ndarray, shares: np.ndarray, labels: Labels) -> np.ndarray:
        if self.class_prior is not None:
            return super()._factors(scores, shares, labels)
        factors = 1 / (shares.sum(axis=0) + _PRIOR_NODES)
        # The labels' own shares count only as far as there are nodes to share out.
        factors *= class_shares("auto", labels) * len(shares) + _PRIOR_NODES
        return factors / factors.mean()


@dataclass(frozen=True, eq=False, kw_only=True)
class OneWayLNP(OneWayHarmonic):
    """``(I - alpha D^-1 W) F = (1 - alpha) Y``, with the inflow as W."""

    alpha: float = 0.99

    def __post_init__(self) -> None:
        super().__post_init__()
        check_between("alpha", self.alpha, 0, 1)

    def system(self, graph: Any, labels: Labels, reached: np.ndarray) -> tuple[Any, ...]:
        feeds = sparse.diags_array((1 - self.alpha) * degrees_of(graph.inflow), format="csr")
        matrix = laplacian(graph.inflow, self.alpha, reached)
        return reached, matrix, feeds[reached][:, labels.labeled]

    def _settings(self) -> dict[str, Any]:
        return {"alpha": self.alpha}
