"""From the states of 0.2.0, which have version 1. Its three blends become one ensemble."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import softmax

from .._graph.inverted_file import InvertedFile
from .._inputs.multi_output import MultiOutput
from .._learners.default.classes import ClassEnsemble, ClassOutput
from .._learners.default.ensemble import Ensemble, FittedEnsemble
from .._learners.default.member import GAIN, Member, Queries
from .._learners.default.members.forest import Forest, ForestsMember
from .._learners.default.members.graph import GraphMember, Readings
from .._learners.default.members.kernel import RidgeMember
from .._learners.default.multi_output import EachColumn, MultiOutputPrediction
from .._learners.default.numbers import NumberEnsemble, NumberOutput
from .._learners.default.tags import TagEnsemble, TagOutput
from .._learners.prediction import Prediction
from .._utils.stored import State, Stored, renamed, upgrades


class OldFields(Stored):
    """Holds the fields of a class that is gone, until the step of its owner reads them."""


@dataclass(frozen=True, eq=False)
class OldClassOutput(ClassOutput):
    """The discriminant's probabilities were mixed in, and a novel row leaned to the graph's."""

    graph: Any = None

    def self_trained(self, pooled: np.ndarray, queries: Queries) -> np.ndarray:
        assert self.discriminant is not None
        second = softmax(queries.in_blocks(self.discriminant.scores), axis=1)
        return np.log(self.weight * second + (1 - self.weight) * softmax(pooled, axis=1) + 1e-30)

    def nearby(self, prediction: Prediction, queries: Queries) -> np.ndarray:
        return softmax(GAIN * self.graph.scores(queries), axis=1)


@dataclass(frozen=True, eq=False)
class OldKernelMember(Member):
    """A sum of kernel machines, the weightiest first."""

    parts: list[RidgeMember]

    def scores(self, queries: Queries) -> np.ndarray:
        return np.sum([part.scores(queries) for part in self.parts], axis=0)

    def influence(self, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
        return self.parts[0].influence(queries)


renamed(1, Several=MultiOutput, SeveralPrediction=MultiOutputPrediction, Cells=InvertedFile)
renamed(1, Blend=ClassEnsemble, BlendRegression=NumberEnsemble, TagBlend=EachColumn)
renamed(1, GraphMember=Readings, ForestMember=OldFields, ForestsMember=OldFields, Members=OldFields)
renamed(1, KernelMember=OldFields)
renamed(1, ClassPool=OldFields, TargetPool=OldFields, TagPool=OldFields, TagGroup=OldFields)


@upgrades(1, Ensemble)
def _no_hints(cls: type, state: State) -> State:
    return state | {"hints": {}}


@upgrades(1, EachColumn)
def _tags(cls: type, state: State) -> State:
    return {
        "learner": TagEnsemble(runner=state["runner"]),
        "together": "learner" not in state,
    } | state


@upgrades(1, Prediction)
def _prediction(cls: type, state: State) -> State:
    old, labels = state.get("state"), state["labels"]
    if not isinstance(old, OldFields):
        return state
    if "small" in state:
        return state | {"state": state["small"].state}
    pool: Any = old
    if hasattr(pool, "groups"):
        return state | {"state": list(_tag_groups(pool, state))}
    coordinates, members = _members(pool.members, labels)
    if hasattr(pool, "span"):
        members["graph"] = GraphMember((pool.harmonic - pool.centre) / pool.span)
        factors, low, high = (
            state["choices"]["weights"],
            np.nanmin(labels.values),
            np.nanmax(labels.values),
        )
        output: Any = NumberOutput(pool.centre, pool.span, low, high)
    else:
        graph = members["graph"] = GraphMember(pool.harmonic, pool.graph_member)
        factors = pool.weights | {"graph": GAIN * pool.weights["graph"]}
        share = 0.25 if coordinates and coordinates.basis.is_table else 0.5
        output = OldClassOutput(pool.discriminant, share, pool.offsets, pool.power, graph)
    return state | {"state": FittedEnsemble(coordinates, members, factors, output)}


def _members(old: Any, labels: Any) -> tuple[Any, dict[str, Member]]:
    members: dict[str, Member] = {}
    for name, learner in (old.learners if old else {}).items():
        if hasattr(learner, "kernels"):
            ridges = np.array(learner.ridges)[learner.weights.argmax(axis=1)]
            parts = zip(learner.kernels, ridges, learner.anchors, learner.coefficients, strict=True)
            members[name] = OldKernelMember([RidgeMember(*part, old.trials) for part in parts])
        else:
            forests = [Forest(f.rows, f.targets) for f in getattr(learner, "forests", [learner])]
            nodes = np.flatnonzero(labels.labeled)
            members[name] = ForestsMember(old.coordinates.basis, forests, nodes)
    return old and old.coordinates, members


def _tag_groups(pool: Any, state: State) -> Any:
    whole = Prediction(**state)
    for group, (columns, targets) in zip(pool.groups, whole.labels.groups(), strict=True):
        coordinates, others = _members(group.members, targets)
        members = {"graph": GraphMember(group.harmonic), **others}
        factors = pool.weights[:, None] / group.spreads[:, 0]
        output = TagOutput(pool.offsets[columns] - (factors * group.centres[:, 0]).sum(axis=0))
        fitted = FittedEnsemble(
            coordinates, members, dict(zip(members, factors, strict=True)), output
        )
        values, learner = whole.values[:, columns], whole.learner.learner
        yield replace(whole, labels=targets, learner=learner, values=values, state=fitted)
