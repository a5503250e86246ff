"""The member for manifolds that cross or touch. On other data it is left out."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...manifolds.gaussian_process import ManifoldProcess
from ...manifolds.patches import find_patches
from ..member import Fit, Influence, Member, Queries, Training

_LEAD = 0.98  # A crossing misleads all the other members alike.


@dataclass(frozen=True, eq=False)
class ManifoldMember(Member):
    """Learns along each manifold, so that no label leaks through a crossing."""

    process: ManifoldProcess

    order = 4

    @classmethod
    def fit(cls, training: Training) -> Iterator[Fit]:
        patches = training.graph.derived(find_patches)
        if patches is None:
            return
        member = cls(ManifoldProcess.fit(patches, training.labeled, training.targets))
        scores = member.scores(training.queries)
        yield Fit(
            "manifolds",
            member,
            scores,
            member.process.held_out(scores)[training.held],
            weight=1.0,
            choices={"decision_sets": int(patches.decision_sets.max()) + 1},
            columns={"decision_set": patches.decision_sets},
            lead=_LEAD if member.process.follows_manifolds else 0.0,
        )

    def scores(self, queries: Queries) -> np.ndarray:
        return self._predict(queries, self.process.targets)

    def influence(self, queries: Queries) -> Influence:
        nodes = self.process.rows
        return Influence(nodes, self._predict(queries, np.eye(len(nodes))))

    def _predict(self, queries: Queries, targets: np.ndarray) -> np.ndarray:
        patches = self.process.patches
        if queries.attached is not None:
            located = patches.locate(queries.attached.rows.values)
        else:
            assert queries.nodes is not None
            located = patches.fitted_rows.take(queries.nodes)
        return self.process.predict(located, targets)
