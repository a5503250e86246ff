"""The fitted default: the way from its members' scores to probabilities."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from .._base.blocks import Runner
from .._base.stored import Stored
from .._model.coordinates import View
from .discriminant import Discriminant
from .graph_member import GraphMember
from .members import Members, in_blocks

# The discriminant's share, and its share in tables, whose classes are seldom Gaussian.
_SELF_TRAINED, _SELF_TRAINED_IN_TABLES = 0.5, 0.25
_TILT = 0.03  # Enough for a row that is wholly new to take its neighbours' class.
_MOST_DOUBT = 0.9999  # Where the graph says nothing, the features still choose the class.


@dataclass(frozen=True, eq=False)
class ClassPool(Stored):
    """Each node's `harmonic` scores, the members, and the `weights` on their logits.

    `offsets` bring the classes to a given prior, and `power` sets the confidence.
    """

    harmonic: np.ndarray
    graph_member: GraphMember
    members: Members | None
    weights: dict[str, float]
    discriminant: Discriminant | None = None
    offsets: np.ndarray | float = 0.0
    power: float = 1.0

    def pooled(self, logits: dict[str, np.ndarray]) -> np.ndarray:
        """The members' logits, weighted and summed."""
        return sum((self.weights[name] * part for name, part in logits.items()), np.zeros(1))

    def self_trained(self, pooled: np.ndarray, view: View, runner: Runner) -> np.ndarray:
        """The logits of a mean with the discriminant's probabilities."""
        assert self.discriminant is not None and self.members is not None
        is_table = self.members.coordinates.basis.is_table
        share = _SELF_TRAINED_IN_TABLES if is_table else _SELF_TRAINED
        second = softmax(in_blocks(self.discriminant.scores, view, runner), axis=1)
        return np.log(share * second + (1 - share) * softmax(pooled, axis=1) + 1e-30)

    def probabilities(
        self, logits: np.ndarray, graph_logits: np.ndarray, novelty: np.ndarray
    ) -> np.ndarray:
        """Calibrated, and near chance where a row is clearly new."""
        known = softmax(self.power * (logits + self.offsets), axis=1)
        chance = (1 - _TILT) / logits.shape[1] + _TILT * softmax(graph_logits, axis=1)
        # Squared, since calibration has allowed for the rows that are only somewhat remote.
        return known + np.minimum(novelty[:, None] ** 2, _MOST_DOUBT) * (chance - known)
