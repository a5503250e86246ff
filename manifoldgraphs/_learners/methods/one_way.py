"""Propagation where labels may travel along an edge in one direction only."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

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
from ..prediction import Prediction
from ..systems import Diffusion, degrees_of, diffuse, laplacian
from .method import Method
from .priors import class_shares, mass_weights

# This is added to each class's mass, so that the few nodes of a small graph are not balanced away.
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


def flow(matrix: sparse.sparray, sources: np.ndarray, runner: Runner) -> Diffusion:
    """`diffuse` for a matrix that is not symmetric."""
    return diffuse(sparse.csr_array(matrix), sources, runner, symmetric=False)


class OneWaySystem(NamedTuple):
    """``matrix @ scores[unknown] = feeds @ given``, where `feeds` has a column for each label."""

    unknown: np.ndarray
    matrix: sparse.csr_array
    feeds: sparse.csr_array


@dataclass(frozen=True, eq=False, kw_only=True)
class OneWayHarmonic(Method):
    """Each unlabelled node is the weighted mean of those that it takes labels from.

    An unreached node among them counts as zeros, so a score is the chance that a walk upstream
    ends at a label of that class.
    """

    def system(self, graph: FittedGraph, labels: Labels, reached: np.ndarray) -> OneWaySystem:
        """The equations of the `reached` nodes."""
        unknown = reached & ~labels.labeled
        matrix = laplacian(graph.inflow, kept=unknown)
        feeds = graph.inflow[unknown][:, labels.labeled]
        return OneWaySystem(unknown, matrix, feeds)

    def fit(self, graph: FittedGraph, labels: Labels) -> Prediction:
        assert isinstance(graph, OneWayGraph)
        labeled = labels.labeled
        reached = graph.downstream(labeled)
        scores = labels.as_matrix()
        given = scores[labeled]

        system = self.system(graph, labels, reached)
        diffusion = flow(system.matrix, system.feeds @ given, self.runner)
        scores[system.unknown] = diffusion.scores
        probabilities = np.ones(scores.shape)
        probabilities[system.unknown] = diffusion.shares

        counted = reached & ~labeled
        factors = self._class_factors(scores[counted], probabilities[counted], labels)
        probabilities[reached] *= factors
        probabilities[labeled] = given
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        return Prediction(
            graph=graph,
            labels=labels,
            learner=self,
            values=probabilities,
            reached=reached,
            answered=reached,
            choices=self._choices(),
            scores=scores * factors,
        )

    def _choices(self) -> dict[str, object]:
        return {"method": self.name}

    def _class_factors(self, scores: np.ndarray, shares: np.ndarray, labels: Labels) -> np.ndarray:
        """A factor for each class, from the unlabelled nodes' `scores` and `shares`."""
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
        system = self.system(prediction.graph, labels, prediction.reached)
        is_node = np.flatnonzero(system.unknown) == node
        impulse = is_node[:, None].astype(np.float64)
        inverse_row = flow(system.matrix.T, impulse, self.runner).scores[:, 0]
        parts = system.feeds.T @ inverse_row

        # Far enough downstream, all parts of a class underflow. Its labels then count equally.
        codes = labels.codes[labels.labeled]
        parts[np.bincount(codes, parts)[codes] == 0] = 1
        is_upstream = np.isfinite(dijkstra(prediction.graph.inflow, indices=node))
        parts *= is_upstream[labels.labeled]

        class_totals = np.bincount(codes, parts)[codes]
        return prediction.values[node, codes] * parts / np.where(class_totals > 0, class_totals, 1)


class OneWayBalanced(OneWayHarmonic):
    """The same with the classes' masses evened out, as few labels otherwise leave one winner."""

    def _class_factors(self, scores: np.ndarray, shares: np.ndarray, labels: Labels) -> np.ndarray:
        if self.class_prior is not None:
            return super()._class_factors(scores, shares, labels)
        masses = shares.sum(axis=0) + _PRIOR_NODES
        wanted_masses = class_shares("auto", labels) * len(shares) + _PRIOR_NODES
        factors = wanted_masses / masses
        return factors / factors.mean()


@dataclass(frozen=True, eq=False, kw_only=True)
class OneWayLNP(OneWayHarmonic):
    """``(I - alpha D^-1 W) F = (1 - alpha) Y``, with the inflow as W."""

    alpha: float = 0.99

    def __post_init__(self) -> None:
        super().__post_init__()
        check_between("alpha", self.alpha, 0, 1)

    def system(self, graph: FittedGraph, labels: Labels, reached: np.ndarray) -> OneWaySystem:
        matrix = laplacian(graph.inflow, self.alpha, kept=reached)
        restarts = sparse.diags_array((1 - self.alpha) * degrees_of(graph.inflow), format="csr")
        return OneWaySystem(reached, matrix, restarts[reached][:, labels.labeled])

    def _choices(self) -> dict[str, object]:
        return {"method": self.name, "alpha": self.alpha}
