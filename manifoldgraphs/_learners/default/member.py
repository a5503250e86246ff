"""What a member of the default ensemble is given, and what it gives back."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..._graph.fitted import FittedGraph
from ..._graph.space import sample_rows, squared_norms
from ..._inputs.labels import Labels
from ..._utils.blocks import Runner, row_blocks
from ..attached import Attached
from ..coordinates import Coordinates, View, coordinates_of
from ..held_out import codes_of, places

GAIN = 10.0
"""Scores for classes are on the scale of probabilities. Times this, they are taken as logits."""

_MOST_HELD_OUT = 1500  # Their dense solves then take a fraction of a second.


@dataclass(frozen=True)
class Queries:
    """Rows to answer: some of the graph's `nodes`, or new rows that are `attached` to it."""

    view: View | None
    runner: Runner
    nodes: np.ndarray | slice | None = None
    attached: Attached | None = None

    def means(self, values: np.ndarray) -> np.ndarray:
        """Given `values` at all nodes: a node's own, or the mean of a new row's neighbours."""
        return values[self.nodes] if self.attached is None else self.attached.means(values)

    def in_blocks(self, answer: Callable[[View], np.ndarray], width: int = 0) -> np.ndarray:
        """`answer` on threads, if each row takes about `width` numbers of work space."""
        view = self.view
        assert view is not None
        blocks = row_blocks(len(view), max(width, view.points.shape[1]))
        return np.concatenate(self.runner.map(lambda block: answer(view[block]), blocks))


@dataclass(frozen=True)
class Training:
    """What a member learns from.

    Attributes
    ----------
    graph, runner, class_prior
        As the user asked.
    labels : Labels or Targets
        One for each group of near-copies. `Labels` have only the classes that have a label.
    classes : ndarray or None
        All the classes, with a label or not.
    hints : mapping
        What else the user knows, such as the classes' names.
    earlier : list of Fit
        What the members before this one found.
    """

    graph: FittedGraph
    labels: Any
    runner: Runner
    classes: np.ndarray | None = None
    class_prior: Any = None
    hints: Mapping[str, Any] = field(default_factory=dict)
    earlier: list["Fit"] = field(default_factory=list)

    @property
    def coordinates(self) -> Coordinates | None:
        """The rows as points; None for a graph without vectors."""
        return self.graph.derived(coordinates_of)

    @property
    def is_network(self) -> bool:
        """Whether the links know something that the rows do not, as citations do."""
        return self.graph.index is None and not self.graph.derived(_links_join_near_rows)

    @property
    def queries(self) -> Queries:
        """All the nodes."""
        view = self.coordinates.fitted if self.coordinates else None
        return Queries(view, self.runner, slice(None))

    @cached_property
    def labeled(self) -> np.ndarray:
        """The labelled nodes."""
        return np.flatnonzero(self.labels.labeled)

    @cached_property
    def targets(self) -> np.ndarray:
        """Their targets less the `centre`, over the `span`: a column a class, tag or number."""
        return (self.labels.subset(self.labeled).as_matrix() - self.centre) / self.span

    @cached_property
    def span(self) -> float:
        """The range of the targets. Dividing by it keeps their squares from overflowing."""
        given = self.labels.subset(self.labeled).as_matrix()
        return (float(np.ptp(given)) if given.size else 0) or 1.0

    @cached_property
    def centre(self) -> Any:
        """What a member that knows nothing would answer."""
        if isinstance(self.labels, Labels):
            return 1 / max(len(self.labels.classes), 1)
        return self.labels.values[self.labeled].mean(axis=0)

    @property
    def can_learn(self) -> bool:
        """Whether the labels differ at all."""
        return len(self.labeled) > 1 and bool(np.ptp(self.targets, axis=0).any())

    @cached_property
    def held(self) -> np.ndarray:
        """The labelled nodes that are held out in turn: all, or a sample that has every class."""
        codes = codes_of(self.labels)[self.labeled]
        depths = places(codes) / np.bincount(codes)[codes]
        most = max(_MOST_HELD_OUT, codes.max(initial=0) + 1)
        return self.labeled[np.sort(np.argsort(depths, kind="stable")[:most])]


def _links_join_near_rows(graph: FittedGraph) -> bool:
    """As in a graph that was built from the rows, exported, and brought back."""
    if (coordinates := graph.derived(coordinates_of)) is None:
        return False
    points, nodes = coordinates.fitted.points, sample_rows(len(graph.nodes), 50)
    squares = squared_norms(points) - 2 * points[nodes] @ points.T
    linked = np.where(graph.weights[nodes].toarray() > 0, squares, np.inf).min(axis=1)
    ranks = (squares < linked[:, None]).sum(axis=1)
    return bool(np.mean(ranks <= max(5, len(points) // 100)) >= 0.9)


@dataclass(frozen=True)
class Fit:
    """A fitted member.

    Attributes
    ----------
    name : str
        Its key in ``choices_["weights"]``.
    member : Member
        What the model stores.
    scores : ndarray
        Its scores at all nodes.
    held_out : ndarray
        Its scores at each of ``training.held``, without that node's label.
    weight : float
        Its weight among classes before any label is held out. The others' sum to about 3.
    choices : dict
        What it adds to ``choices_``.
    lead : float
        The least share of the starting vote that it gets among classes, if it knows what the
        others cannot. Self-training yields as much, and so does the guess of the accuracy.
    """

    name: str
    member: "Member"
    scores: np.ndarray
    held_out: np.ndarray
    weight: float
    choices: dict[str, Any] = field(default_factory=dict)
    lead: float = 0.0


class Member:
    """One voice in the default."""

    uses_labels = True

    @classmethod
    def fit(cls, training: Training) -> Iterator[Fit]:
        """Yield one fit or several, or none if this member has nothing to say."""
        raise NotImplementedError

    def scores(self, queries: Queries) -> np.ndarray:
        """For each row, an estimate of its ``training.targets``."""
        raise NotImplementedError

    def influence(self, queries: Queries) -> tuple[np.ndarray, np.ndarray] | None:
        """Some labelled nodes, and for each row the weight of each in its scores.

        None stands for the chance that a random walk meets each label first.
        """
        return None

    def columns(self) -> dict[str, np.ndarray]:
        """What it adds to each node in ``to_frame`` and ``to_graph``."""
        return {}
