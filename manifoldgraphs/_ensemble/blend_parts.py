"""What each label adds to an answer of the default, for classes and real targets alike."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._base.blocks import one_blas_thread
from .._inputs.features import Rows
from .._inputs.labels import Labels
from .._model.learner import Learner, Problem, split_by_class
from .._model.prediction import Prediction


class BlendParts(Learner):
    """Mixes the graph's parts with the members', by their weights."""

    def influence(self, prediction: Prediction, node: int) -> np.ndarray:
        members, labels = getattr(prediction.state, "members", None), prediction.labels
        if members is None:
            return super().influence(prediction, node)
        problem, reached = Problem.of(prediction.graph, labels, self.runner)
        leader = prediction.follows.get(node, node)
        walked = 1.0 * (np.flatnonzero(labels.labeled) == leader)
        if reached[leader] and not walked.any():
            walked = self.contributions(problem, int(reached[:leader].sum()))
        view = members.coordinates.fitted[np.array([node])]
        with one_blas_thread():
            (parts,) = members.parts(view, labels.labeled, prediction.choices["weights"], [walked])
        if not isinstance(labels, Labels):
            return parts
        return split_by_class(prediction.values[node], labels.codes[labels.labeled], parts)

    def new_parts(
        self, prediction: Prediction, new: Rows, walked: Iterable[np.ndarray]
    ) -> Iterable[np.ndarray]:
        if getattr(prediction.state, "members", None) is None:
            return walked
        return self.attached_parts(prediction, new, prediction.graph.extend(new), walked)

    def attached_parts(
        self, prediction: Prediction, new: Rows, edges: Any, walked: Iterable[np.ndarray]
    ) -> Iterable[np.ndarray]:
        """`new_parts`, for rows whose edges are found already."""
        members = prediction.state.members
        view = members.coordinates.of_new(new.values, edges)
        return members.parts(view, prediction.labels.labeled, prediction.choices["weights"], walked)
