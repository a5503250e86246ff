"""The default: members that are weighted by held-out labels. docs/default.md gives the reasons.

A task (classes, numbers or tags) says how the weights are found, and what their sum stands for.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import logsumexp

from ..._graph.fitted import FittedGraph
from ..._inputs.features import Rows, take_rows
from ..._inputs.labels import UNLABELED, Labels, Targets
from ..._utils.blocks import one_blas_thread, row_blocks
from ..attached import Attached
from ..coordinates import Coordinates
from ..learner import Learner
from ..prediction import Prediction
from ..systems import reach_of
from .member import Fit, Member, Queries, Training
from .members import MEMBERS


@dataclass(frozen=True, eq=False)
class FittedEnsemble:
    """The `members`, the `factors` on their scores, and the task's `output` of the sum.

    `learnt` marks the classes that have a label, if some have none.
    """

    coordinates: Coordinates | None
    members: dict[str, Member]
    factors: dict[str, Any]
    output: Any = None
    learnt: np.ndarray | None = None

    def pooled(self, scores: Mapping[str, np.ndarray], n_rows: int) -> np.ndarray:
        """The weighted sum. A member that lacks some classes only tells the others apart."""
        totals: dict[int, np.ndarray] = {}
        for name, part in scores.items():
            totals[part.shape[1]] = totals.get(part.shape[1], 0) + self.factors[name] * part
        if self.learnt is None:
            return totals.popitem()[1]
        whole = totals.pop(len(self.learnt), np.zeros((n_rows, len(self.learnt))))
        for part in totals.values():
            before = whole[:, self.learnt]
            shift = logsumexp(before, 1, keepdims=True) - logsumexp(before + part, 1, keepdims=True)
            whole[:, self.learnt] += part + shift
        return whole

    def at(self, queries: Queries, n_rows: int) -> np.ndarray:
        """`pooled`, at some rows."""
        return self.pooled({name: m.scores(queries) for name, m in self.members.items()}, n_rows)


@dataclass(frozen=True, eq=False, kw_only=True)
class Ensemble(Learner):
    """It uses the graph's rows if it has any in memory, and else the graph alone."""

    hints: Mapping[str, Any] = field(default_factory=dict)

    def combine(self, training: Training, fits: list[Fit], plain: Prediction) -> Prediction:
        """The task's part: `plain`, with the values and the state that the members give."""
        raise NotImplementedError

    def finish(self, prediction: Prediction, pooled: np.ndarray, queries: Queries) -> np.ndarray:
        """The values of new rows, from the sum of the members' scores."""
        return prediction.state.output(pooled)

    def training(self, graph: FittedGraph, labels: Any) -> Training:
        """What the members learn from."""
        return Training(graph, labels, self.runner, hints=self.hints)

    def fit(self, graph: FittedGraph, labels: Any) -> Prediction:
        with one_blas_thread():
            training = self.training(graph, _one_for_each_group(graph, labels))
            fits = _fit_members(training)
            known, given = graph.given(labels)
            reached, follows = reach_of(graph, labels.labeled)
            has_rows = bool(training.coordinates or follows or self.hints)
            answered = reached | known | (has_rows & ~graph.blank)
            choices = {key: value for fit in fits for key, value in fit.choices.items()}
            members = {fit.name: fit.member for fit in fits}
            state = FittedEnsemble(training.coordinates, members, {})
            plain = Prediction(
                graph, labels, self, np.empty(0), reached, answered, choices, None, follows, state
            )
            found = self.combine(training, fits, plain)
        values = graph.copy_means(found.values).astype(np.float64, copy=False)
        values[~answered] = training.centre if training.classes is None else 1 / values.shape[1]
        values[known] = given
        return replace(found, values=values)

    def predict(self, prediction: Prediction, new: Rows) -> np.ndarray:
        if prediction.state is None or prediction.state.coordinates is None:
            return super().predict(prediction, new)
        return self.predict_attached(prediction, new, Attached.of(prediction.graph, new))

    def predict_attached(self, prediction: Prediction, new: Rows, attached: Attached) -> np.ndarray:
        """`predict`, for rows whose edges are found already."""
        if prediction.state is None or prediction.state.coordinates is None:
            return attached.means(prediction.pooled)
        queries = self.new_queries(prediction, new, attached)
        pooled = prediction.state.at(queries, len(attached.nearest))
        values = self.finish(prediction, pooled, queries).astype(np.float64, copy=False)
        return attached.settled(values, prediction.pooled)

    def queries(self, prediction: Prediction, nodes: np.ndarray) -> Queries:
        """Fitted rows, as the members see them."""
        coordinates = prediction.state.coordinates
        return Queries(coordinates and coordinates.fitted[nodes], self.runner, nodes)

    def new_queries(self, prediction: Prediction, new: Rows, attached: Attached) -> Queries:
        """The same for new rows."""
        coordinates = prediction.state.coordinates
        view = coordinates and coordinates.of_new(new.values, attached.edges)
        return Queries(view, self.runner, attached=attached)

    def parts(self, prediction: Prediction, nodes: np.ndarray, walked: np.ndarray) -> np.ndarray:
        if prediction.state is not None:
            walked = self._mixed(prediction, self.queries(prediction, nodes), walked)
        return self.shares(prediction, prediction.values_at(nodes), walked)

    def new_parts(
        self, prediction: Prediction, new: Rows, walked: Iterable[np.ndarray]
    ) -> Iterable[np.ndarray]:
        if prediction.state is None:
            yield from walked
            return
        walked, n_labels = iter(walked), int(prediction.labels.labeled.sum())
        values = self.predict(prediction, new)
        for block in row_blocks(len(values), n_labels):
            rows = Rows(new.values[block], take_rows(new.table, np.r_[block]))
            queries = self.new_queries(prediction, rows, Attached.of(prediction.graph, rows))
            chances = np.array([next(walked) for _ in values[block]])
            yield from self.shares(
                prediction, values[block], self._mixed(prediction, queries, chances)
            )

    def evidence(self, prediction: Prediction, rows: np.ndarray | Rows) -> dict[str, Any]:
        members = {} if prediction.state is None else prediction.state.members
        if not (names := [name for name, member in members.items() if not member.uses_labels]):
            return {}
        if isinstance(rows, Rows):
            queries = self.new_queries(prediction, rows, Attached.of(prediction.graph, rows))
        else:
            queries = self.queries(prediction, rows)
        weights = prediction.choices["weights"]
        return {name: (members[name].scores(queries), weights[name]) for name in names}

    def columns(self, prediction: Prediction) -> dict[str, np.ndarray]:
        members = {} if prediction.state is None else prediction.state.members
        return {key: part for member in members.values() for key, part in member.columns().items()}

    def label_columns(self, prediction: Prediction, nodes: np.ndarray) -> np.ndarray:
        """The place among all labels of each of the members' labelled `nodes`."""
        return np.searchsorted(np.flatnonzero(prediction.labels.labeled), nodes)

    def _mixed(self, prediction: Prediction, queries: Queries, walked: np.ndarray) -> np.ndarray:
        """The labels' weights in each member's scores, summed by the members' own weights."""
        total = np.zeros(walked.shape)
        for name, member in prediction.state.members.items():
            if member.uses_labels:
                with one_blas_thread():
                    found = member.influence(queries)
                columns = slice(None) if found is None else self.label_columns(prediction, found[0])
                parts = np.maximum(walked if found is None else found[1], 0, dtype=np.float64)
                parts /= parts.sum(axis=1, keepdims=True) + 1e-300
                total[:, columns] += prediction.choices["weights"][name] * parts
        return np.where(total.any(axis=1, keepdims=True), total, walked)


def _fit_members(training: Training) -> list[Fit]:
    """Those that learn from the labels side by side, and then the others in turn."""
    learners = [member for member in MEMBERS if member.uses_labels and training.can_learn]
    # The first two would only wait for the same coordinates, so the threads start at the back.
    found = training.runner.map(lambda member: list(member.fit(training)), learners[::-1])
    fits = training.earlier
    fits += [fit for some in reversed(found) for fit in some]
    for member in MEMBERS:
        fits += [] if member.uses_labels else member.fit(training)
    return fits


def _one_for_each_group(graph: FittedGraph, labels: Any) -> Any:
    """Near-copies are one piece of evidence, and a row with no content is none."""
    rows = np.flatnonzero(labels.labeled & ~graph.blank)
    rows = rows if len(rows) else np.flatnonzero(labels.labeled)
    _, firsts, groups = np.unique(graph.near_copies[rows], return_index=True, return_inverse=True)
    if len(firsts) == labels.labeled.sum():
        return labels
    given = labels.subset(rows).as_matrix()
    means = np.zeros((len(firsts), given.shape[1]))
    np.add.at(means, groups, given / np.bincount(groups)[groups, None])
    if isinstance(labels, Targets):
        values = np.full(labels.values.shape, np.nan)
        values[rows[firsts]] = means
        return Targets(values)
    # Of each group, the first row that has its commonest class.
    agreeing = labels.codes[rows] == means.argmax(axis=1)[groups]
    kept = rows[agreeing][np.unique(groups[agreeing], return_index=True)[1]]
    codes = np.full(len(labels.codes), UNLABELED)
    codes[kept] = labels.codes[kept]
    return Labels(labels.classes, codes)
