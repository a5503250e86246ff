"""From the states of 0.1.0, which have no version, to version 1."""

from typing import Any

import numpy as np

from .._estimators.base import SemiSupervised
from .._estimators.spectral_clustering import SizeConstrainedSpectralClustering
from .._graph.fitted import FittedGraph
from .._graph.index import Index
from .._graph.inverted_file import InvertedFile
from .._graph.manifold_fitted import ManifoldFittedAffinity
from .._graph.supplied import SuppliedSearch
from .._inputs.features import Rows
from .._inputs.labels import Labels, Targets
from .._learners.default.method_table import make_method
from .._learners.manifolds.decision_sets import CandidateGraphs
from .._learners.manifolds.set_mixture import FittedSets, Routing
from .._learners.methods.diffusion import HarmonicRegression
from .._learners.prediction import Prediction
from .._learners.systems import reach
from .._utils.stored import State, bare, upgrades


@upgrades(0, ManifoldFittedAffinity)
def _manifold_fitted(cls: type, state: State) -> State:
    if fit := state.pop("_fit", None):
        return state | {"_chosen": fit.chosen, "_coefficients": fit.coefficients}
    return state


@upgrades(0, SizeConstrainedSpectralClustering)
def _spectral(cls: type, state: State) -> State:
    # One that was fitted on a graph kept no edges, so it must be fitted again to be inspected.
    if state.get("affinity_") is None:
        return state
    return state | {"_graph": FittedGraph.of(state["affinity_"])}


@upgrades(0, InvertedFile)
def _inverted_file(cls: type, state: State) -> State:
    state["_both_ways"] = state.pop("_offer")
    return state


@upgrades(0, Index)
def _index(cls: type, state: State) -> State:
    option, transformer, rows = state["_option"], state.pop("_transformer"), state.pop("_rows")
    state["store"], state["cells"] = state.pop("_store"), state.pop("_cells")
    del state["_tree"]
    if isinstance(option, str):
        return state | {"_supplied": None}
    supplied = bare(SuppliedSearch, graph=None, transformer=transformer, rows=rows)
    return state | {"_option": None, "_supplied": supplied}


@upgrades(0, SemiSupervised)
def _model(cls: type, old: State) -> State:
    """The public attributes as they were, and a `Prediction` in place of the private ones."""
    if "transduction_" not in old:
        return old
    kept = {name: value for name, value in old.items() if not name.startswith("_")}
    model, graph = bare(cls, **kept), FittedGraph.of(old["affinity_"])
    classifies = "classes_" in old
    values = old["label_distributions_"] if classifies else old["transduction_"][:, None]
    labels = old.get("_labels") or _labels(old, values)
    reached = reach(graph.adjacency, labels.labeled)[0]
    learner: Any
    state: Any = None

    if "_recipe" in old:
        options = vars(old["_recipe"])
        name, prior = options["method"], options["class_prior"]
        alpha = options["alpha"] if name in ("lgc", "lnp") else None
        name = "balanced" if name == "auto" else name
        learner = make_method(name, model._runner(), class_prior=prior, alpha=alpha)
    elif "_kernel" in old:
        learner = model._learner()
        state = old["_kernel"], old["_coefficients"], old["_offsets"], old["_extremes"]
    elif "_task" in old:
        learner = model._learner()
        routing = bare(Routing, graph=graph, votes=old["_votes"], nearest=old["_nearest"])
        graphs = CandidateGraphs(_rows(graph, old), model.graph, model._run_options())
        state = FittedSets(graphs, old["_task"], routing, old["decision_sets_"], old["estimators_"])
    else:
        learner = HarmonicRegression(runner=model._runner())

    follows = {}
    if not reached.all() and "_task" not in old:
        lost, nearest = np.flatnonzero(~reached).tolist(), graph.nearest(reached).tolist()
        follows = dict(zip(lost, nearest, strict=True))
    answered, choices = np.ones(len(values), bool), old.get("choices_", {})
    prediction = Prediction(
        graph, labels, learner, values, reached, answered, choices, follows=follows, state=state
    )
    kept = {name: kept[name] for name in kept.keys() - {"affinity_", "label_distributions_"}}
    return {"reached_": reached, "choices_": choices, **kept, "_prediction": prediction}


def _labels(old: State, values: np.ndarray) -> Labels | Targets:
    """Most models kept only which rows had a label, so their answers there stand for the labels."""
    if "classes_" in old:
        return Labels(old["classes_"], np.where(old["_labeled"], values.argmax(axis=1), -1))
    return Targets(np.where(old["_labeled"][:, None], values, np.nan))


def _rows(graph: FittedGraph, old: State) -> Rows:
    if isinstance(graph.nodes, range):
        return Rows(graph.rows, graph.rows, graph.nodes)
    import pandas as pd

    table = pd.DataFrame(graph.rows, graph.nodes, old.get("feature_names_in_"))
    return Rows(graph.rows, table, graph.nodes)
