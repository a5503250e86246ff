"""What the default does alike for classes, numbers and tags. docs/default.md gives the reasons.

Each of those tasks has its own `fit`, which fits the members, weighs them by held-out labels, and
turns their weighted sum into answers. New rows and explanations then work the same for all.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
from scipy.special import logsumexp

from ..._inputs.hints import Hints
from ..._utils.blocks import Runner, one_blas_thread
from ..attached import Attached
from ..coordinates import Coordinates
from ..learner import Attribution, Evidence, Learner, trace
from ..prediction import Prediction
from .copies import Collapsed
from .member import Fit, Member, Queries, Training
from .members import MEMBERS

CANDIDATES = 512
"""So many sets of weights are tried."""

_OWN_SPREAD = 1.75  # Of a weight's logarithm: any member may turn out to be all that counts.
_COMMON_SPREAD = 0.5


def fit_members(training: Training) -> list[Fit]:
    """Fit those that learn from the labels side by side, and then the others in turn."""
    fits: list[Fit] = []
    if training.can_learn:
        learners = [member for member in MEMBERS if member.uses_labels]
        # The first two would only wait for the same coordinates, so the threads start at the back.
        found = training.runner.map(lambda member: list(member.fit(training)), learners[::-1])
        fits = [fit for some in reversed(found) for fit in some]
    for member in MEMBERS:
        if not member.uses_labels:
            fits.extend(member.fit(replace(training, earlier=list(fits))))
    return fits


def candidate_weights(prior: np.ndarray, count: int) -> np.ndarray:
    """Some sets of weights, one a row. They are log-normal, and their mean is `prior`.

    The members' weights are a mean over these, by how well each set predicts held-out labels.
    Picking the best set is noisier, and with no label to hold out the mean is simply the prior.
    """
    normal = np.random.default_rng(0).standard_normal((count, len(prior) + 1))
    factors = np.exp(_OWN_SPREAD * normal[:, 1:] + _COMMON_SPREAD * normal[:, :1])
    return prior * factors / factors.mean(axis=0)


@dataclass(frozen=True, eq=False)
class WeightedSum:
    """The `factors` on the members' scores, by name.

    If some classes lack labels, `has_label` is a mask of the others. A member that learns from
    labels scores only those, so it tells them apart but leaves their total probability alone.
    """

    factors: Mapping[str, float | np.ndarray]
    has_label: np.ndarray | None = None

    def __call__(self, scores: Mapping[str, np.ndarray], n_rows: int) -> np.ndarray:
        by_width: dict[int, np.ndarray] = {}
        for name, own in scores.items():
            width = own.shape[1]
            by_width[width] = by_width.get(width, 0) + self.factors[name] * own
        if self.has_label is None:
            (total,) = by_width.values()
            return total

        n_classes = len(self.has_label)
        total = by_width.pop(n_classes, np.zeros((n_rows, n_classes)))
        for from_labels in by_width.values():
            before = total[:, self.has_label]
            mass_before = logsumexp(before, axis=1, keepdims=True)
            mass_after = logsumexp(before + from_labels, axis=1, keepdims=True)
            total[:, self.has_label] += from_labels + (mass_before - mass_after)
        return total


class Output(Protocol):
    """A task's way from the weighted sum of the members' scores to probabilities or numbers."""

    def __call__(self, total: np.ndarray, queries: Queries) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class FittedEnsemble:
    """The `state` of the default's prediction: all that answers and explains further rows."""

    coordinates: Coordinates | None
    members: dict[str, Member]
    weighted_sum: WeightedSum
    output: Output
    columns: dict[str, np.ndarray]

    @classmethod
    def of(
        cls, training: Training, fits: list[Fit], weighted_sum: WeightedSum, output: Output
    ) -> "FittedEnsemble":
        """Keep the members, but not their scores."""
        members = {fit.name: fit.member for fit in fits}
        columns = {name: column for fit in fits for name, column in fit.columns.items()}
        return cls(training.coordinates, members, weighted_sum, output, columns)

    def queries(self, rows: np.ndarray | Attached, runner: Runner) -> Queries:
        """Some nodes or new rows, as the members see them."""
        view = None
        if isinstance(rows, Attached):
            if self.coordinates is not None:
                view = self.coordinates.of_new(rows.rows.values, rows.edges)
            return Queries(view, runner, attached=rows)
        if self.coordinates is not None:
            view = self.coordinates.fitted[rows]
        return Queries(view, runner, nodes=rows)


@dataclass(frozen=True, eq=False, kw_only=True)
class Ensemble(Learner):
    """It uses the graph's rows if it has any in memory, and else the graph alone.

    Where no member can learn, a task may answer in a simpler way, and leave `state` as None.
    """

    hints: Hints = field(default_factory=dict)

    def _prediction(
        self,
        rows: Collapsed,
        fits: list[Fit],
        values: np.ndarray,
        weights: np.ndarray,
        state: FittedEnsemble | None,
    ) -> Prediction:
        """Gather what a task's `fit` found. The `weights` are the members' shares of the vote."""
        choices = {name: value for fit in fits for name, value in fit.choices.items()}
        choices["weights"] = {fit.name: float(w) for fit, w in zip(fits, weights, strict=True)}
        return Prediction(
            graph=rows.graph,
            labels=rows.given,
            learner=self,
            values=values,
            reached=rows.reached,
            answered=rows.answered,
            choices=choices,
            follows=rows.follows,
            state=state,
        )

    def predict(self, prediction: Prediction, new: Attached) -> np.ndarray:
        state: FittedEnsemble | None = prediction.state
        if state is None or state.coordinates is None:
            return super().predict(prediction, new)
        queries = state.queries(new, self.runner)
        scores = {name: member.scores(queries) for name, member in state.members.items()}
        values = state.output(state.weighted_sum(scores, len(new)), queries)
        values = self._allow_for_novelty(prediction, new, values)

        values = new.with_copies(values.astype(np.float64, copy=False), prediction.pooled)
        is_blank = ~new.has_edge
        if is_blank.any():
            values[is_blank] = prediction.pooled.mean(axis=0)
        return values

    def _allow_for_novelty(
        self, prediction: Prediction, new: Attached, values: np.ndarray
    ) -> np.ndarray:
        """Numbers and tags are answered alike however novel a row is."""
        return values

    def explain(
        self,
        prediction: Prediction,
        rows: np.ndarray | Attached,
        contributions: np.ndarray | None = None,
    ) -> Attribution:
        state: FittedEnsemble | None = prediction.state
        if state is None:
            return super().explain(prediction, rows, contributions)
        if contributions is None:
            contributions = trace(prediction, rows)
        queries = state.queries(rows, self.runner)
        # A given label explains itself, which spares the kernel member a large inverse.
        if isinstance(rows, Attached) or not prediction.labels.labeled[rows].all():
            contributions = _influence_of_members(prediction, queries, contributions)

        evidence = {
            name: Evidence(member.scores(queries), prediction.choices["weights"][name])
            for name, member in state.members.items()
            if not member.uses_labels
        }
        return super().explain(prediction, rows, contributions)._replace(evidence=evidence)

    def columns(self, prediction: Prediction) -> dict[str, np.ndarray]:
        return {} if prediction.state is None else prediction.state.columns


def _influence_of_members(
    prediction: Prediction, queries: Queries, along_edges: np.ndarray
) -> np.ndarray:
    """The labels' weights in each member's scores, summed by the members' own weights."""
    labeled = np.flatnonzero(prediction.labels.labeled)
    total = np.zeros(along_edges.shape)
    for name, member in prediction.state.members.items():
        if not member.uses_labels:
            continue
        with one_blas_thread():
            nodes, weights = member.influence(queries) or (labeled, along_edges)
        shares = np.maximum(weights, 0, dtype=np.float64)
        shares /= shares.sum(axis=1, keepdims=True) + 1e-300
        total[:, np.searchsorted(labeled, nodes)] += prediction.choices["weights"][name] * shares
    return np.where(total.any(axis=1, keepdims=True), total, along_edges)
