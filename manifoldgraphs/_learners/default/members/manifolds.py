"""The member for manifolds that cross or touch. On other data it is left out."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...manifolds.patches import AtlasProcess, find_atlas
from ..member import Fit, Influence, Member, Queries, Training

_LEAD = 0.98  # A crossing misleads all the other members alike.


@dataclass(frozen=True, eq=False)
class ManifoldMember(Member):
    """Learns along each manifold, so that no label leaks through a crossing."""

    process: AtlasProcess

    order = 4

    @classmethod
    def fit(cls, training: Training) -> Iterator[Fit]:
        atlas = training.graph.derived(find_atlas)
        if atlas is None:
            return
        member = cls(AtlasProcess.fit(atlas, training.labeled, training.targets))
        scores = member.scores(training.queries)
        yield Fit(
            "manifolds",
            member,
            scores,
            member.process.held_out(scores)[training.held],
            weight=1.0,
            choices={"decision_sets": int(atlas.decision_sets.max()) + 1},
            columns={"decision_set": atlas.decision_sets},
            lead=_LEAD if member.process.follows_manifolds else 0.0,
        )

    def scores(self, queries: Queries) -> np.ndarray:
        return self._predict(queries, self.process.targets)

    def influence(self, queries: Queries) -> Influence:
        nodes = self.process.rows
        return Influence(nodes, self._predict(queries, np.eye(len(nodes))))

    def _predict(self, queries: Queries, targets: np.ndarray) -> np.ndarray:
        atlas = self.process.atlas
        if queries.attached is not None:
            points, shares = atlas.locate(queries.attached.rows.values)
        else:
            points = atlas.points[queries.nodes]
            shares = [of_all_nodes[queries.nodes] for of_all_nodes in atlas.shares]
        return self.process.predict(points, shares, targets)
