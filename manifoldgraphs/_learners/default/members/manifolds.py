"""The member for manifolds that cross or touch. On other data it is left out."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...manifolds.patches import AtlasProcess, find_atlas
from ..member import Fit, Member, Queries, Training

_LEAD = 0.98  # A crossing misleads all the other members alike.


@dataclass(frozen=True, eq=False)
class ManifoldMember(Member):
    """Learns along each manifold, so that no label leaks through a crossing."""

    process: AtlasProcess

    @classmethod
    def fit(cls, training: Training) -> Iterator[Fit]:
        atlas = training.graph.derived(find_atlas)
        if atlas is None:
            return
        member = cls(AtlasProcess.fit(atlas, training.labeled, training.targets))
        scores = member.scores(training.queries)
        held_out = member.process.held_out(scores)[training.held]
        choices = {"decision_sets": int(atlas.decision_sets.max()) + 1}
        lead = _LEAD if member.process.follows_manifolds else 0.0
        yield Fit("manifolds", member, scores, held_out, 1.0, choices, lead)

    def scores(self, queries: Queries) -> np.ndarray:
        return self._predict(queries, self.process.targets)

    def influence(self, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
        return self.process.rows, self._predict(queries, np.eye(len(self.process.rows)))

    def columns(self) -> dict[str, np.ndarray]:
        return {"decision_set": self.process.atlas.decision_sets}

    def _predict(self, queries: Queries, targets: np.ndarray) -> np.ndarray:
        atlas, nodes = self.process.atlas, queries.nodes
        if nodes is None:
            assert queries.view is not None
            return self.process.predict(*atlas.locate(queries.view.rows), targets)
        return self.process.predict(atlas.points[nodes], [s[nodes] for s in atlas.shares], targets)
