"""The pickles of 0.3.0, in which every private object was stored with all its fields."""

from copy import copy

from .._campaign.campaign import Campaign
from .._campaign.saved import SavedCampaign
from .._estimators.base import SemiSupervised
from .._estimators.clusterers import SizeConstrainedSpectralClustering
from .._estimators.graph_classifier import GraphClassifier
from .._estimators.saved import SavedFit
from .._graph.affinity import BaseAffinity
from .._graph.saved import SavedGraph
from .._inputs.words import Words
from .._inspection.explanation import Explanation, SideBySide
from .._utils.stored import OldFields, State, with_fields


def read(instance: object, old: State) -> State:
    """Today's attributes of an object. The private objects within `old` are `OldFields`."""
    if isinstance(instance, BaseAffinity):
        return _read_affinity(old)
    if isinstance(instance, SemiSupervised):
        return _read_model(old)
    if isinstance(instance, SizeConstrainedSpectralClustering) and "_graph" in old:
        return _public(old) | {"_saved_graph": _read_graph(old["_graph"])}
    if isinstance(instance, Campaign):
        return {"_saved": _read_campaign(old["_desk"])}
    if isinstance(instance, Explanation) and old.get("_beside") is not None:
        return old | {"_beside": with_fields(SideBySide, vars(old["_beside"]).copy())}
    return old


def _read_graph(old: OldFields) -> SavedGraph:
    """Any kind of fitted graph. A deferred one has no weights, and a grown one has a base."""
    affinity = getattr(getattr(old, "base", old), "affinity", None)
    return SavedGraph(old.nodes, old.rows, getattr(old, "weights", None), affinity)


def _public(old: State) -> State:
    """The parameters, the fitted attributes, and the encoder."""
    kept = "_encoder", "_metadata_request"
    return {name: value for name, value in old.items() if name[0] != "_" or name in kept}


def _read_affinity(old: State) -> State:
    if "adjacency_" not in old:
        return old
    record = _public(old)
    for name in "_data", "_empty", "_fingerprints", "_texts", "_images":
        record[name] = old.get(name)
    if record["_texts"] is not None:
        record["_words"] = Words(record["_texts"])
    record["_annotations"] = _read_annotations(old)
    return record | {"_keeps_raw_cells": True, "_lacks_cache": True}


def _read_annotations(old: State) -> State:
    index, space = old["_index"], old.get("_metric_space")
    points = {"first": index.first, "inverse": index.inverse}
    if "_chosen" in old:
        return points | {name: old[f"_{name}"] for name in ("chosen", "coefficients", "candidates")}
    if "_hellinger" in old:
        assert space is not None
        ridge = float(old["_ridge"] / space.scale / space.scale)
        gaussians = {name: old[f"_{name}"] for name in ("members", "node_of", "hellinger")}
        return points | gaussians | {"ridge": ridge}
    return {}


def _read_model(old: State) -> State:
    if "_prediction" not in old:
        return old
    record = _public(old)
    prediction = old["_prediction"]
    fit: State = {"values": getattr(prediction, "values", None)}
    learner = prediction.learner

    if hasattr(prediction, "positions"):
        fit["sample"] = _read_graph(prediction.small.graph)
        fit["sample_positions"] = prediction.positions
        learner = prediction.small.learner

    columns = {"reached": old["reached_"]}
    if old["transduction_"].ndim == 1:
        columns["prediction"] = old["transduction_"]
    if getattr(prediction, "known_novelty", None) is not None:
        columns["novelty"] = prediction.known_novelty.values

    if "estimators_" in old:
        models = record.pop("estimators_")
        columns["decision_set"] = old["decision_sets_"]
        if old["estimator"] is not None:
            fit["table"] = prediction.state.graphs.rows.table
            fit["set_models"] = None if old["geodesic"] else models

    graph = _read_graph(prediction.graph)
    hints = getattr(learner, "hints", {})
    return record | {"_saved": SavedFit(graph, prediction.labels, hints, columns=columns, **fit)}


def _read_campaign(desk: OldFields) -> SavedCampaign:
    pool = desk._pool
    if pool.built is None:
        graph = SavedGraph(pool.nodes, pool.rows.values)
    else:
        graph = _read_graph(pool.built)

    # A campaign that began from a result or a model learnt with the settings that it was lent.
    estimator = copy(pool.estimator)
    learner = getattr(pool.learner, "blend", pool.learner)
    if isinstance(estimator, GraphClassifier) and hasattr(learner, "name"):
        estimator.method = learner.name
        estimator.class_prior = learner.class_prior
        estimator.alpha = getattr(learner, "alpha", None)

    batch, batch_round = desk._batch
    return SavedCampaign(
        steps=list(desk._steps),
        seed=desk.seed,
        path=getattr(desk.store, "path", None),
        batch=batch,
        batch_round=batch_round,
        graph=graph,
        estimator=estimator,
        reader=pool.reader,
        hints=getattr(learner, "hints", {}),
        unlabeled=pool.unlabeled,
        fingerprints=pool.fingerprints,
        empty=getattr(pool.rows, "empty", None),
        copies=getattr(pool.built, "groups", None),
        data=pool.data,
    )
