"""What a member of the default ensemble is given, and what it gives back."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from ..._graph.fitted import FittedGraph
from ..._graph.space import sample_rows, squared_norms
from ..._inputs.hints import Hints, codes_among
from ..._inputs.labels import Labels, Targets
from ..._utils.blocks import Runner, row_blocks
from ..attached import Attached
from ..coordinates import Coordinates, View, coordinates_of
from ..held_out import codes_of, places

GAIN = 10.0
"""Scores for classes are on the scale of probabilities. Times this, they are taken as logits."""

CLASS_ROWS = 20_000
"""A sample of this many rows gives a mean over each class closely enough."""

_MOST_HELD_OUT = 1500  # Their dense solves then take a fraction of a second.


@dataclass(frozen=True)
class Queries:
    """Rows to answer: some of the graph's `nodes`, or new rows that are `attached` to it.

    `view` is None if the graph has no vectors.
    """

    view: View | None
    runner: Runner
    nodes: np.ndarray | slice | None = None
    attached: Attached | None = None

    def means(self, values: np.ndarray) -> np.ndarray:
        """Given `values` at all nodes: a node's own, or the mean of a new row's neighbours."""
        if self.attached is None:
            return values[self.nodes]
        return self.attached.means(values)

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
        All the classes, with a label or not. None for numbers and tags.
    hints : mapping
        What else the user knows, such as the classes' names.
    earlier : list of Fit
        For a member that uses no labels, what the members before it found.
    """

    graph: FittedGraph
    labels: Labels | Targets
    runner: Runner
    classes: np.ndarray | None = None
    class_prior: str | Mapping[object, float] | None = None
    hints: Hints = field(default_factory=dict)
    earlier: list["Fit"] = field(default_factory=list)

    @property
    def coordinates(self) -> Coordinates | None:
        """The rows as points; None for a graph without vectors."""
        return self.graph.derived(coordinates_of)

    @property
    def is_table(self) -> bool:
        """Whether there are rows whose columns each mean something, unlike pixels or embeddings."""
        return self.coordinates is not None and self.coordinates.basis.is_table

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
    def held(self) -> np.ndarray:
        """The labelled nodes that are held out in turn: all, or a sample that has every class."""
        codes = codes_of(self.labels)[self.labeled]
        depths = places(codes) / np.bincount(codes)[codes]
        most = max(_MOST_HELD_OUT, codes.max(initial=0) + 1)
        chosen = np.argsort(depths, kind="stable")[:most]
        return self.labeled[np.sort(chosen)]

    @cached_property
    def targets(self) -> np.ndarray:
        """A row for each of `labeled`, and a column for each class, tag or number.

        They are the given values less the `centre`, over the `span`.
        """
        return (self.labels.subset(self.labeled).as_matrix() - self.centre) / self.span

    def targets_at(self, nodes: np.ndarray) -> np.ndarray:
        """The `targets` of some labelled nodes."""
        return self.targets[np.searchsorted(self.labeled, nodes)]

    @cached_property
    def centre(self) -> np.ndarray:
        """For each column, what a member that knows nothing would answer."""
        if isinstance(self.labels, Labels):
            n_classes = len(self.labels.classes)
            return np.ones(n_classes) / n_classes
        return self.labels.values[self.labeled].mean(axis=0)

    @cached_property
    def span(self) -> float:
        """The range of the given values. Dividing by it keeps their squares from overflowing."""
        if not len(self.labeled):
            return 1.0
        return float(np.ptp(self.labels.subset(self.labeled).as_matrix())) or 1.0

    @property
    def can_learn(self) -> bool:
        """Whether the labels differ at all."""
        return len(self.labeled) > 1 and bool(np.ptp(self.targets, axis=0).any())

    @cached_property
    def labeled_classes(self) -> np.ndarray:
        """The positions in `classes` of those that have a label."""
        assert isinstance(self.labels, Labels) and self.classes is not None
        return codes_among(self.labels.classes.tolist(), self.classes)

    def classes_at(self, nodes: np.ndarray) -> np.ndarray:
        """The positions in `classes` of some nodes' labels."""
        return self.labeled_classes[codes_of(self.labels)[nodes]]


def _links_join_near_rows(graph: FittedGraph) -> bool:
    """They do in a graph that was built from the rows, exported, and brought back."""
    coordinates = graph.derived(coordinates_of)
    if coordinates is None:
        return False
    points = coordinates.fitted.points
    nodes = sample_rows(len(points), 50)
    distances = squared_norms(points) - 2 * points[nodes] @ points.T  # Squared, less a constant.
    is_linked = graph.weights[nodes].toarray() > 0
    nearest_link = np.where(is_linked, distances, np.inf).min(axis=1)
    ranks = (distances < nearest_link[:, None]).sum(axis=1)
    return bool(np.mean(ranks <= max(5, len(points) // 100)) >= 0.9)


@dataclass(frozen=True)
class Fit:
    """A fitted member.

    Attributes
    ----------
    name : str
        Its key in ``choices_["weights"]``.
    member : Member
        What the model keeps, for new rows and explanations.
    scores : ndarray
        Its scores at all nodes.
    held_out : ndarray
        Its scores at each of ``training.held``, without that node's label.
    weight : float
        Its weight among classes before any label is held out. The others' sum to about 3.
    choices : dict
        What it adds to ``choices_``.
    columns : dict
        What it adds to each node in ``to_frame`` and ``to_graph``.
    lead : float
        The least share of the starting vote that it gets among classes, if it knows what the
        others cannot. Self-training yields as much, and so does the guess of the accuracy.
    """

    name: str
    member: "Member"
    scores: np.ndarray
    held_out: np.ndarray
    weight: float
    choices: dict[str, object] = field(default_factory=dict)
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    lead: float = 0.0


class Influence(NamedTuple):
    """Some labelled `nodes`, and for each row the weight of each of them in its scores."""

    nodes: np.ndarray
    weights: np.ndarray


class Member:
    """One learner of the default ensemble. Each subclass in the folder `members` takes part."""

    uses_labels: ClassVar[bool] = True
    order: ClassVar[int] = 100
    """Its place among the members. Those that use no labels come after all that do."""

    @classmethod
    def fit(cls, training: Training) -> Iterator[Fit]:
        """Yield one fit or several, or none if this member has nothing to say."""
        raise NotImplementedError

    def scores(self, queries: Queries) -> np.ndarray:
        """For each row, an estimate of its ``training.targets``."""
        raise NotImplementedError

    def influence(self, queries: Queries) -> Influence | None:
        """The labels behind its scores. None stands for the chance that a walk meets each first."""
        return None


_SHRINKAGE = 0.3  # The covariance is moved this far towards a sphere.
_SMOOTHING = 0.5  # A row is moved this far towards the mean of its neighbourhood.
_LARGE_CELLS = 2**18  # With more numbers in the points, single precision saves much time.


@dataclass(frozen=True, eq=False)
class Discriminant:
    """Linear discriminant analysis on soft classes, for self-training.

    Thousands of rows with predicted classes place a class better than a few labels do. The rows
    may be brought to `unit` length first.
    """

    unit: bool
    directions: np.ndarray
    offsets: np.ndarray

    @classmethod
    def fit(cls, view: View, probabilities: np.ndarray, unit: bool) -> "Discriminant":
        """From some rows and their classes' probabilities."""
        points = _half_smoothed(view, unit)
        if points.size <= _LARGE_CELLS:
            points = points.astype(np.float64)
        sizes = probabilities.sum(axis=0, dtype=np.float64) + 1e-9
        means = (probabilities.T.astype(points.dtype) @ points) / sizes[:, None]
        within = (points.T @ points - (means.T * sizes) @ means) / len(points)
        # The floor is for classes that are single points, whose covariance is rounding error.
        sphere = max(np.trace(within), 1e-3) / len(within) * np.eye(len(within))
        covariance = (1 - _SHRINKAGE) * within + _SHRINKAGE * sphere
        directions = np.linalg.solve(covariance, means.T)
        offsets = np.log(sizes / sizes.sum()) - (means.T * directions).sum(axis=0) / 2
        return cls(unit, directions.astype(points.dtype), offsets.astype(points.dtype))

    def logits(self, view: View) -> np.ndarray:
        """One column a class."""
        return _half_smoothed(view, self.unit) @ self.directions + self.offsets


def _half_smoothed(view: View, unit: bool) -> np.ndarray:
    points = view.smoothed - view.points
    points *= _SMOOTHING
    points += view.points
    if unit:
        points /= np.sqrt(squared_norms(points) + 1e-12)[:, None]
    return points
