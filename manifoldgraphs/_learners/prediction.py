"""What every learner returns."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._graph.fitted import FittedGraph
from .._inputs.features import Rows
from .._inputs.labels import UNLABELED, Labels
from .._utils.options import warn
from .._utils.stored import own_fields
from .attached import Attached
from .held_out import by_folds
from .novelty import Novelty

_MANY_UNSEEN = 0.3  # Of the rows, in classes that seem to have no label.


def margins(values: np.ndarray) -> np.ndarray:
    """Each row's largest value less its second largest, if it has one."""
    if values.shape[1] == 1:
        return values[:, 0]
    runner_up, best = np.partition(values, -2, axis=1)[:, -2:].T
    return best - runner_up


@dataclass(frozen=True, eq=False)
class Prediction:
    """A learner's answer at every node of a graph.

    Attributes
    ----------
    graph, labels, learner
        What was asked, and of whom. `labels` are `Labels` or `Targets`.
    values : ndarray
        One row a node: the classes' probabilities, or the predicted targets.
    reached : ndarray of bool
        Whether a path joins the node to a label.
    answered : ndarray of bool
        Whether the node has an answer, as it may without a path.
    choices : dict
        The settings that the learner used or chose.
    scores : ndarray or None
        A method's own solution, before it was turned into probabilities.
    follows : dict
        For each unreached node that took another's answer, that other.
    state : object
        Whatever else the learner keeps, for new rows and explanations.
    known_novelty, known_held_out
        `novelty_model` and `held_out`, where the learner found them on its way.
    """

    graph: FittedGraph
    labels: Any
    learner: Any
    values: np.ndarray
    reached: np.ndarray
    answered: np.ndarray
    choices: dict[str, Any]
    scores: np.ndarray | None = None
    follows: dict[int, int] = field(default_factory=dict)
    state: Any = None
    known_novelty: Novelty | None = None
    known_held_out: np.ndarray | None = None

    __getstate__ = own_fields

    @property
    def has_values(self) -> bool:
        """Whether `values` are at hand. A pickle never forces those that are made on demand."""
        return True

    @property
    def has_columns(self) -> bool:
        """The same for `columns`."""
        return True

    @property
    def codes(self) -> np.ndarray:
        """Each node's likeliest class. Unlike `values`, it is cheap however large the problem."""
        return self.values.argmax(axis=1)

    @property
    def confidence(self) -> np.ndarray:
        """The probability of that class."""
        return self.values.max(axis=1)

    @property
    def margin(self) -> np.ndarray:
        """How far that probability is ahead of the next class's."""
        return margins(self.values)

    def values_at(self, nodes: np.ndarray) -> np.ndarray:
        """Some rows of `values`."""
        return self.values[nodes]

    @property
    def for_new_rows(self) -> "Prediction":
        """The prediction whose graph new rows are joined to: this one, or that of a sample."""
        return self

    def attach(self, rows: Rows) -> Attached:
        """New rows, as the learner's `predict` and `explain` take them."""
        return Attached(self.for_new_rows.graph, rows)

    @cached_property
    def pooled(self) -> np.ndarray:
        """The values that new rows average. Equal rows share theirs, as only one has edges."""
        return self.graph.copy_means(self.values)

    @cached_property
    def novelty_model(self) -> Novelty:
        """The measures behind `novelty`, which also serve new rows."""
        return self.known_novelty or Novelty.fit(self.graph, self.labels)

    @property
    def novelty(self) -> np.ndarray:
        """From 0 to 1, higher where a node is likelier to be of a class that has no label."""
        return self.novelty_model.values

    def novelty_of(self, new: Attached) -> np.ndarray:
        """The same for new rows."""
        return self.novelty_model.predict(new)

    @cached_property
    def held_out(self) -> np.ndarray:
        """For each labelled node in order, its `values` with its own label hidden.

        A row is NaN if its class has no other label.
        """
        if self.known_held_out is not None:
            return self.known_held_out
        return by_folds(self.labels, lambda labels: self.learner.refit(self, labels).values)

    @property
    def answers(self) -> np.ndarray:
        """Each node's class, or None if it has none; or its value."""
        if not isinstance(self.labels, Labels):
            return self.values[:, 0]
        return self.labels.decode(np.where(self.answered, self.codes, UNLABELED))

    def columns(self) -> dict[str, np.ndarray]:
        """What is shown of each node, in a frame, on a Graph or in a picture."""
        flags = {"reached": self.reached, "labeled": self.labels.labeled}
        flags |= self.learner.columns(self)
        if not isinstance(self.labels, Labels):
            return {"prediction": self.answers, **flags}
        trust = {"confidence": self.confidence, "novelty": self.novelty}
        return {"prediction": self.answers, **trust, **flags}

    def filled(self) -> "Prediction":
        """With an answer at every node: the nearest answered row's, or else the labels' mean."""
        if self.answered.all():
            return self
        values = self.values.copy()
        lost = np.flatnonzero(~self.answered)
        labeled = self.labels.labeled
        if labeled.any():
            values[lost] = self.labels.subset(labeled).as_matrix().mean(axis=0)
        if isinstance(self.labels, Labels):
            values[self.graph.blank & ~self.answered] = 1 / values.shape[1]

        follows = {}
        can_measure = self.graph.rows is not None or self.graph.index is not None
        if can_measure and self.answered.any():
            has_content = ~self.graph.blank[lost]
            nearest = self.graph.nearest(self.answered)[has_content]
            values[lost[has_content]] = values[nearest]
            follows = dict(zip(lost[has_content].tolist(), nearest.tolist(), strict=True))
        return replace(self, values=values, answered=np.ones(len(values), bool), follows=follows)

    def completed(self) -> "Prediction":
        """As `filled`, with a warning if nodes are unreached, or classes seem to lack labels."""
        filled = self.filled()
        if not self.labels.labeled.any():
            return filled
        if self.choices.get("unseen_share", 0) > _MANY_UNSEEN:
            warn(
                "Most labels are alone in their class, so other classes probably have none yet, "
                "and the accuracy cannot be known. Label more rows."
            )
        n_lost = np.count_nonzero(~self.answered)
        if n_lost:
            warn(
                f"{n_lost} of {len(self.reached)} rows are unreached: no path joins them to a "
                "label. They follow the "
                f"{'nearest reached rows' if filled.follows else 'mean of the labels'}, and are "
                "flagged in reached_."
            )
        elif self.follows:
            warn(
                f"{len(self.follows)} of {len(self.reached)} rows are unreached: no path joins "
                "them to a label, so they may be of a class that has none. They are flagged in "
                "reached_."
            )
        return filled
