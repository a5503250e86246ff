"""The pickles of 0.1.0, which have no format number, and name the modules of their classes."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from .._estimators.base import SemiSupervised
from .._estimators.clusterers import SizeConstrainedSpectralClustering
from .._estimators.saved import SavedFit
from .._graph.affinity import BaseAffinity
from .._graph.saved import SavedGraph
from .._inputs.labels import UNLABELED, Labels, Targets
from .._utils.stored import State
from . import format_2


def read(instance: object, old: State) -> State:
    """Today's attributes of an object."""
    if isinstance(instance, BaseAffinity):
        if "_fit" in old:
            old["_chosen"], old["_coefficients"] = old["_fit"].tuple_values[:2]
        return format_2.read(instance, old)
    if isinstance(instance, SemiSupervised) and "transduction_" in old:
        return _read_model(old)
    # A clusterer that was fitted on a graph kept no edges, so it cannot be inspected.
    if isinstance(instance, SizeConstrainedSpectralClustering) and old.get("affinity_") is not None:
        return old | {"_saved_graph": _graph_of(old["affinity_"])}
    return old


def _graph_of(affinity: BaseAffinity) -> SavedGraph:
    weights = affinity.adjacency_
    return SavedGraph(getattr(affinity, "nodes_", range(weights.shape[0])), None, weights, affinity)


def _read_model(old: State) -> State:
    record = {name: value for name, value in old.items() if not name.startswith("_")}
    graph = _graph_of(record.pop("affinity_"))
    if "classes_" in old:
        values = record.pop("label_distributions_")
    else:
        values = old["transduction_"][:, None]
    labels = old.get("_labels") or _answers_as_labels(old, values)

    components = connected_components(graph.weights, directed=False)[1]
    record.setdefault("reached_", np.isin(components, components[labels.labeled]))
    record.setdefault("choices_", {})
    columns = {"prediction": old["transduction_"], "reached": record["reached_"]}

    set_models = None
    if "estimators_" in old:
        columns["decision_set"] = old["decision_sets_"]
        del record["estimators_"]
        if old["estimator"] is not None and not old["geodesic"]:
            set_models = old["estimators_"]
    saved = SavedFit(graph, labels, values=values, columns=columns, set_models=set_models)
    return record | {"_saved": saved}


def _answers_as_labels(old: State, values: np.ndarray) -> Labels | Targets:
    """Most models kept only which rows had a label, so their answers there stand for the labels."""
    if "classes_" in old:
        return Labels(old["classes_"], np.where(old["_labeled"], values.argmax(axis=1), UNLABELED))
    return Targets(np.where(old["_labeled"][:, None], values, np.nan))
