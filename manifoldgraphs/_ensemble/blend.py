"""The default method: the graph and learners on the rows, weighted by held-out labels.

docs/default.md gives the reasons.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import softmax

from .._affinities.fitted import FittedGraph
from .._base.blocks import one_blas_thread
from .._inputs.features import Rows
from .._inputs.labels import Labels
from .._model.attached import Attached
from .._model.coordinates import coordinates_of
from .._model.held_out import conductances
from .._model.learner import Problem
from .._model.novelty import Novelty
from .._model.prediction import Prediction
from .._model.systems import harmonic
from .._model.walk import crossing, walk_of
from .._propagation.gfhf import GFHF
from .._propagation.priors import class_shares, is_estimated, label_trust
from .._search.space import sample_rows
from .blend_parts import BlendParts
from .confidence import expected_accuracy, guess_accuracy, power_for
from .discriminant import Discriminant
from .graph_member import GraphMember, class_offsets
from .members import Members, choose_trials, coarse_groups, nearest_reached
from .pool import ClassPool
from .weighting import class_weights, prior_weights

# Of the harmonic solve, with up to ten classes and with seventy or more. Among many classes the
# scores differ widely, and each class costs a solve.
_TOLERANCES = (10, 70), (2e-3, 5e-3)
_SAMPLE_ROWS = 4000  # Gives a mean over the rows to under a point.
_CLASS_ROWS = 20_000  # Enough for a mean over each class.
_GIVEN_TRUST = 0.95  # In class shares that the user gives.


@dataclass(frozen=True, eq=False, kw_only=True)
class Blend(BlendParts, GFHF):
    """It uses the graph's rows if it has any in memory, and else the graph alone."""

    def fit(self, graph: FittedGraph, labels: Labels) -> Prediction:
        if len(labels.classes) == 1:
            return super().fit(graph, labels)
        with one_blas_thread():
            return _Fit(self, graph, labels).prediction()

    def predict(self, prediction: Prediction, new: Rows) -> np.ndarray:
        if prediction.state is None or prediction.state.members is None:
            return super().predict(prediction, new)
        return self.predict_attached(prediction, new, Attached.of(prediction.graph, new))

    def predict_attached(self, prediction: Prediction, new: Rows, attached: Attached) -> np.ndarray:
        """`predict`, for rows whose edges are found already."""
        pool = prediction.state
        if pool is None or pool.members is None:
            return attached.means(prediction.pooled)
        view = pool.members.coordinates.of_new(new.values, attached.edges)
        logits = pool.members.scores(view, self.runner)
        logits["graph"] = pool.graph_member.logits(attached.means(pool.harmonic))
        final = pool.self_trained(pool.pooled(logits), view, self.runner)
        values = pool.probabilities(
            final, logits["graph"], prediction.novelty_model.predict(attached)
        )
        return attached.settled(values, prediction.pooled)


class _Fit:
    """The steps of one fit. Each member has `logits` at all nodes, and `held_out` at the trials."""

    def __init__(self, method: Blend, graph: FittedGraph, labels: Labels) -> None:
        self.method, self.graph, self.labels, self.runner = method, graph, labels, method.runner
        self.counts = np.bincount(labels.codes[labels.labeled])
        self.estimates = is_estimated(method.class_prior)
        self.shares = class_shares("auto" if self.estimates else method.class_prior, labels)
        self.trust = label_trust(labels) if self.estimates else _GIVEN_TRUST
        self.trials = choose_trials(labels)
        self.codes = labels.codes[self.trials]
        self.tried = self.counts[self.codes] > 1
        self.known, self.given = graph.given(labels)
        self.logits: dict[str, np.ndarray] = {}
        self.held_out: dict[str, np.ndarray] = {}

    def prediction(self) -> Prediction:
        graph, labels = self.graph, self.labels
        members = self._members()
        scores, reached, follows = self._harmonic()
        answered = reached | self.known | (bool(members or follows) & ~graph.blank)
        free = np.flatnonzero(
            answered & ~self.known if (answered & ~self.known).any() else answered
        )
        sample = free[sample_rows(len(free), _SAMPLE_ROWS)]

        graph_member, crossed = self._graph_member(scores, reached)
        prior = prior_weights(list(self.logits), crossed, self.counts.mean())
        held_out = {name: part[self.tried] for name, part in self.held_out.items()}
        weights, shares = class_weights(prior, held_out, self.codes[self.tried])
        pool = ClassPool(graph.copy_means(scores), graph_member, members, weights)
        final = pooled = pool.pooled(self.logits)
        if members:
            pool = replace(pool, discriminant=self._discriminant(pool, pooled, sample))
            final = pool.self_trained(pooled, members.coordinates.fitted, self.runner)
        if not self.estimates:
            pool = replace(pool, offsets=class_offsets(final[sample], self.shares, self.trust))
        power = power_for(pooled[sample], self._accuracy(pool, pooled, sample, crossed))
        accuracy = softmax(power * pooled[sample], axis=1).max(axis=1).mean()
        pool = replace(pool, power=power_for(final[sample] + pool.offsets, accuracy))

        novelty = Novelty.fit(graph, labels)
        values = graph.copy_means(pool.probabilities(final, self.logits["graph"], novelty.values))
        values[~answered] = 1 / len(self.counts)
        values[self.known] = self.given
        sizes = np.bincount(values[answered].argmax(axis=1), minlength=len(self.counts))
        choices: dict[str, Any] = {
            "method": self.method.name,
            "weights": shares,
            "smoothed": False,  # As "balanced" reports it: no walk is run over the answers.
            "balance": graph_member.balance,
            "class_shares": dict(
                zip(
                    labels.classes.tolist(),
                    (sizes / sizes.sum() if self.estimates else self.shares).tolist(),
                    strict=True,
                )
            ),
            "expected_accuracy": float(values[sample].max(axis=1).mean()),
        }
        held = np.where(
            self.tried[:, None], softmax(power * pool.pooled(self.held_out), axis=1), np.nan
        )
        return Prediction(
            graph,
            labels,
            self.method,
            values,
            reached,
            answered,
            choices,
            scores=None if answered.all() else values * answered[:, None],
            follows=follows,
            state=pool,
            known_novelty=novelty,
            known_held_out=held if len(held) == self.counts.sum() else None,
        )

    def _members(self) -> Members | None:
        coordinates = self.graph.derived(coordinates_of)
        if coordinates is None:
            return None
        members, held_out = Members.fit(coordinates, self.labels, self.trials, 1 / len(self.counts))
        self.held_out |= held_out
        self.logits |= members.scores(coordinates.fitted, self.runner)
        return members

    def _harmonic(self) -> tuple[np.ndarray, np.ndarray, dict[int, int]]:
        """Each node's scores, the mask of the reached nodes, and whom the others follow."""
        labeled = self.labels.labeled
        problem, reached = Problem.of(self.graph, self.labels, self.runner)
        scores = np.full((len(labeled), len(self.counts)), 1 / len(self.counts))
        given = self.labels.subset(labeled).as_matrix()
        tolerance = float(np.interp(len(self.counts), *_TOLERANCES))
        scores[reached] = harmonic(problem.weights, labeled[reached], given, self.runner, tolerance)
        follows = nearest_reached(self.graph, reached)
        scores[list(follows)] = scores[list(follows.values())]
        return scores, reached, follows

    def _graph_member(self, scores: np.ndarray, reached: np.ndarray) -> tuple[GraphMember, float]:
        """The member, and how often the edges cross its classes."""
        counted, walk = reached & ~self.labels.labeled, self.graph.derived(walk_of)
        if self.estimates:  # A part that only one class can enter must not count against it.
            counted &= np.count_nonzero(scores, axis=1) > 1
        rows = np.flatnonzero(counted if counted.any() else reached)
        member = GraphMember.fit(
            scores[rows[sample_rows(len(rows), _CLASS_ROWS)]], self.shares, self.trust
        )
        if self.estimates:
            opinion = self.logits["neighborhood"].argmax(axis=1) if self.logits else None
            member = (
                member.judged(scores, walk, opinion)
                if counted.any()
                else replace(member, balance=0.0)
            )
        logits = self.logits["graph"] = member.logits(scores)
        if self.graph.index is None:
            logits[~reached] = 0
        groups = self.graph.derived(coarse_groups)
        conductance, masses = conductances(
            self.graph.adjacency,
            groups,
            self.trials,
            self.labels.codes,
            self.runner,
            counted,
        )
        self.held_out["graph"] = member.held_out(conductance, masses, self.codes)
        return member, crossing(walk, logits.argmax(axis=1))[0]

    def _discriminant(
        self, pool: ClassPool, pooled: np.ndarray, sample: np.ndarray
    ) -> Discriminant:
        assert pool.members is not None
        values = softmax(pooled, axis=1)
        values[self.known] = self.given
        balance = pool.graph_member.balance
        shares = balance * self.shares + (1 - balance) * values.mean(axis=0)
        # Rows count for more than their neighbourhoods as far as they give the pool's answers.
        own, around = (
            (
                np.mean(self.logits[name][sample].argmax(axis=1) != pooled[sample].argmax(axis=1))
                + 0.01
            )
            ** 2
            for name in ("kernel", "neighborhood")
        )
        rows = np.union1d(sample_rows(len(values), _CLASS_ROWS), self.trials)
        coordinates = pool.members.coordinates
        view, unit = coordinates.fitted[rows], not coordinates.basis.is_table
        return Discriminant.fit(
            view, values[rows], shares, self.trust, float(own / (own + around)), unit
        )

    def _accuracy(
        self, pool: ClassPool, pooled: np.ndarray, sample: np.ndarray, crossed: float
    ) -> float:
        agreement = None
        if pool.members:
            first, second = (self.logits[name][sample] for name in ("graph", "neighborhood"))
            agreement = float(np.mean(first.argmax(axis=1) == second.argmax(axis=1)))
        guess = guess_accuracy(crossed, agreement, len(self.counts))
        held_out = pool.pooled(self.held_out)[self.tried]
        return expected_accuracy(pooled[sample], held_out, self.codes[self.tried], guess)
