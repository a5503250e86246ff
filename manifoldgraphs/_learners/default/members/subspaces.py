"""The member for rows that lie near a few flat subspaces. On other data it is left out."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...._inputs.labels import Labels
from ...manifolds.subspaces import Subspaces, promising_search
from ..member import Fit, Influence, Member, Queries, Training

_LEAD = 0.99  # Near rows are often of other subspaces, which misleads all the other members alike.
_MOST_MISFIT = 0.2  # It leads if the subspaces leave at most this share of the targets' variance.
_NO_LABEL = 1e-3  # A subspace with much less than this of a label answers that it knows nothing.


@dataclass(frozen=True, eq=False)
class SubspaceMember(Member):
    """Answers each row by the mean target of its subspace.

    `label_shares` has the chance that each of the labelled `nodes` belongs to each subspace.
    """

    subspaces: Subspaces
    nodes: np.ndarray
    label_shares: np.ndarray
    targets: np.ndarray

    order = 5

    @classmethod
    def fit(cls, training: Training) -> Iterator[Fit]:
        search = promising_search(training.graph)
        if search is None:
            return
        candidates = search.candidates(None)
        if isinstance(training.labels, Labels):
            candidates = search.candidates(len(training.labels.classes)) + candidates
        if not candidates:
            return

        # The labels choose among the candidates. Of those that suit them alike, the first wins.
        rows = training.graph.features[training.labeled]
        members = [
            cls(subspaces, training.labeled, subspaces.shares(rows), training.targets)
            for subspaces in candidates
        ]
        member = min(members, key=cls._misfit)
        subspaces = member.subspaces
        yield Fit(
            "subspaces",
            member,
            member.scores(training.queries),
            member._held_out()[np.searchsorted(training.labeled, training.held)],
            weight=1.0,
            choices={"subspace_dimensions": subspaces.dimensions.tolist()},
            columns={"subspace": subspaces.labels},
            lead=_LEAD if member._misfit() <= _MOST_MISFIT else 0.0,
        )

    def scores(self, queries: Queries) -> np.ndarray:
        return self._shares(queries) @ (self._label_weights().T @ self.targets)

    def influence(self, queries: Queries) -> Influence:
        return Influence(self.nodes, self._shares(queries) @ self._label_weights().T)

    def _shares(self, queries: Queries) -> np.ndarray:
        if queries.attached is None:
            return self.subspaces.fitted_shares[queries.nodes]
        return self.subspaces.shares(queries.attached.rows.values)

    def _label_weights(self) -> np.ndarray:
        """Each label's weight in the mean of each subspace."""
        return self.label_shares / (self.label_shares.sum(axis=0) + _NO_LABEL)

    def _held_out(self) -> np.ndarray:
        """The scores of each labelled node, from the other labels."""
        shares = self.label_shares
        weights = shares / (shares.sum(axis=0) - shares + _NO_LABEL)
        own_weights = (weights * shares).sum(axis=1, keepdims=True)
        return weights @ (shares.T @ self.targets) - own_weights * self.targets

    def _misfit(self) -> float:
        """The share of the targets' variance that is left within the subspaces."""
        clusters = self.label_shares.argmax(axis=1)
        left = 0.0
        for cluster in np.unique(clusters):
            targets = self.targets[clusters == cluster]
            left += len(targets) * targets.var(axis=0).sum()
        # Rounding must not decide between two candidates that are equally good.
        return round(left / (len(clusters) * self.targets.var(axis=0).sum()), 9)
