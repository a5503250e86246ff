"""The pickled campaigns of 0.2.0."""

from .._campaign.campaign import Campaign
from .._campaign.desk import Desk
from .._campaign.pool import Pool
from .._estimators.base import Classifier
from .._estimators.graph_classifier import GraphClassifier
from .._utils.stored import State, Stored, bare, upgrades


class Record(Stored):
    """A pool and its steps, which the desk holds now."""


@upgrades(1, Pool)
def _pool(_: type, state: State) -> State:
    graph, reader = state.pop("graph"), state["reader"]
    estimator = reader if isinstance(reader, Classifier) else GraphClassifier()
    if state["fingerprints"] is not None:
        state["fingerprints"] = state["fingerprints"][:, None]
    return state | {"nodes": graph.nodes, "built": graph, "estimator": estimator}


@upgrades(1, Campaign)
def _campaign(_: type, state: State) -> State:
    record = state["_record"]
    kept = {"store": state["_store"], "seed": state["_seed"], "_batch": state["_batch"]}
    return {"_desk": bare(Desk, _pool=record.pool, _steps=list(record.steps), **kept)}
