"""Several tags or targets on one graph, and the default for tags."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from ..._graph.fitted import FittedGraph
from ..._inputs.labels import Labels, Targets, encode_labels
from ..._inputs.multi_output import MultiOutput
from ..._utils.blocks import one_blas_thread
from ..._utils.options import check_memory
from ..attached import Attached
from ..learner import Learner
from ..methods.method import Method
from ..prediction import Prediction
from .copies import Collapsed
from .ensemble import Ensemble, FittedEnsemble, WeightedSum, fit_members
from .member import Queries, Training

_BYTES_PER_VALUE = 100  # A solve holds about ten arrays of values.

# The members' weights for tags are in logits for each standard deviation of their scores.
_PRIOR_WEIGHT = 2.0  # Of all the members together.
_LEAST_WEIGHT = 0.02  # The rows then keep an order, even if no member seems to predict.
_OFFSET_VARIANCE = 4.0
_LEAST_SPREAD = 1e-6  # Scores that vary less are rounding.


class MultiOutputPrediction(Prediction):
    """Its `values` have one column a target, or for each tag its probability."""

    @property
    def answers(self) -> np.ndarray:
        return decide(self.values) if self.labels.are_tags else self.values

    def columns(self) -> dict[str, np.ndarray]:
        answers = self.answers
        columns = {}
        for place, name in enumerate(self.labels.names):
            columns[f"prediction({name})"] = answers[:, place]
            if self.labels.are_tags:
                columns[f"p({name})"] = self.values[:, place]
        return columns | {"reached": self.reached, "labeled": self.labels.labeled}


def decide(probabilities: np.ndarray) -> np.ndarray:
    """1 for each tag that is likelier than not."""
    return (probabilities > 0.5).astype(int)


class _Part(NamedTuple):
    """The prediction of some columns of y."""

    columns: list[int]
    prediction: Prediction


@dataclass(frozen=True, eq=False, kw_only=True)
class EachColumn(Learner):
    """One `learner` for every column, or `together` for the columns known on the same rows."""

    learner: Learner
    together: bool = False

    def check(self, labels: MultiOutput) -> None:
        check_memory(
            labels.values.size * _BYTES_PER_VALUE,
            f"{len(labels.names):,} columns of y at {len(labels.values):,} nodes",
            "Fit some of them, and refit on the others.",
        )

    def fit(self, graph: FittedGraph, labels: MultiOutput) -> Prediction:
        if self.together:
            groups = labels.groups()
        else:
            groups = [([at], Targets(labels.values[:, [at]])) for at in range(len(labels.names))]
        parts = []
        for columns, targets in groups:
            given: Labels | Targets = targets
            if isinstance(self.learner, Method):
                given = encode_labels(targets.values[:, 0], range(len(targets.values)))
            parts.append(_Part(columns, self.learner.fit(graph, given).completed()))

        reached = np.all([part.prediction.reached for part in parts], axis=0)
        # Where new rows only average their neighbours, the joined values serve all the columns.
        has_state = any(part.prediction.state is not None for part in parts)
        return MultiOutputPrediction(
            graph=graph,
            labels=labels,
            learner=self,
            values=_joined(parts, [part.prediction.values for part in parts]),
            reached=reached,
            answered=np.ones_like(reached),
            choices=self._choices(labels, parts),
            state=parts if has_state else None,
        )

    def predict(self, prediction: Prediction, new: Attached) -> np.ndarray:
        parts: list[_Part] | None = prediction.state
        if parts is None:
            return super().predict(prediction, new)
        return _joined(parts, [self.learner.predict(part.prediction, new) for part in parts])

    def _choices(self, labels: MultiOutput, parts: list[_Part]) -> dict[str, object]:
        by_column = {at: part.prediction.choices for part in parts for at in part.columns}
        if not isinstance(self.learner, TagEnsemble):
            names = labels.names.tolist()
            return {"each": {name: by_column[at] for at, name in enumerate(names)}}
        totals: Counter[str] = Counter()
        for choices in by_column.values():
            totals.update(choices["weights"])
        shares = {name: weight / totals.total() for name, weight in totals.items()}
        return {"method": "auto", "weights": shares}


def _joined(parts: list[_Part], found: list[np.ndarray]) -> np.ndarray:
    """Each target, or each tag's probability of the class 1, from what each part `found`."""
    joined = np.empty((len(found[0]), sum(len(part.columns) for part in parts)))
    for part, values in zip(parts, found, strict=True):
        labels = part.prediction.labels
        if isinstance(labels, Labels):
            values = (values @ labels.classes)[:, None]
        joined[:, part.columns] = values
    return joined


class TagEnsemble(Ensemble):
    """The default for `Targets` that are 0 or 1: stacking, by a logistic regression.

    All the tags share its weights, so one with few examples gains from the others.
    """

    def fit(self, graph: FittedGraph, labels: Targets) -> Prediction:
        n_nodes = len(graph.nodes)
        with one_blas_thread():
            rows = Collapsed.of(graph, labels, has_hints=False)
            training = Training(graph, rows.labels, self.runner)
            fits = fit_members(training)
            if not fits:  # Each tag is present on all labelled rows, or on none.
                values = rows.expand(np.tile(training.centre, (n_nodes, 1)), training.centre)
                return self._prediction(rows, fits, values, np.empty(0), state=None)

            # Each member's scores of each tag are standardized over the unlabelled rows.
            is_free = ~rows.labels.labeled
            free = np.array([fit.scores[is_free] if is_free.any() else fit.scores for fit in fits])
            centres = free.mean(axis=1)
            spreads = free.std(axis=1)
            spreads[spreads < _LEAST_SPREAD] = np.inf
            held_out = np.array([fit.held_out for fit in fits])
            held_out = (held_out - centres[:, None]) / spreads[:, None]
            weights, offsets = _stack(held_out, rows.labels.subset(training.held).as_matrix())

        scores = {fit.name: fit.scores for fit in fits}
        factors = weights[:, None] / spreads
        weighted_sum = WeightedSum(dict(zip(scores, factors, strict=True)))
        output = TagOutput(offsets - (factors * centres).sum(axis=0))
        values = output(weighted_sum(scores, n_nodes), training.queries)
        values = rows.expand(values, unanswered=training.centre)
        state = FittedEnsemble.of(training, fits, weighted_sum, output)
        return self._prediction(rows, fits, values, weights / weights.sum(), state)


@dataclass(frozen=True, eq=False)
class TagOutput:
    """Each tag's probability."""

    offsets: np.ndarray

    def __call__(self, total: np.ndarray, queries: Queries) -> np.ndarray:
        return expit(total + self.offsets)


def _stack(held_out: np.ndarray, truth: np.ndarray) -> list[np.ndarray]:
    """The likeliest weight of each member and offset of each tag, under a Gaussian prior.

    `truth` has a row for each label and a column for each tag. `held_out` has that for each member.
    """
    n_members, n_labels, n_tags = held_out.shape
    inputs = held_out.reshape(n_members, -1)
    rates = (truth.sum(axis=0) + 0.5) / (n_labels + 1)
    prior = np.concatenate([np.full(n_members, _PRIOR_WEIGHT / n_members), logit(rates)])
    variances = np.concatenate([np.ones(n_members), np.full(n_tags, _OFFSET_VARIANCE)])

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights, offsets = np.split(point, [n_members])
        logits = (weights @ inputs).reshape(truth.shape) + offsets
        errors = expit(logits) - truth
        pull = (point - prior) / variances
        loss = (np.logaddexp(0, logits) - truth * logits).sum() + (point - prior) @ pull / 2
        gradient = np.concatenate([inputs @ errors.ravel(), errors.sum(axis=0)]) + pull
        return loss, gradient

    bounds = [(_LEAST_WEIGHT, None)] * n_members + [(None, None)] * n_tags
    best = minimize(loss_and_gradient, prior, jac=True, bounds=bounds).x
    return np.split(best, [n_members])
