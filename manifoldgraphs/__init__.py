"""Graphs that follow the data's manifolds, and semi-supervised learning on them."""

from ._affinities.adaptive import AdaptiveAffinity
from ._affinities.convex import NeighborhoodFittedAffinity, SparsityInducedAffinity
from ._affinities.knn import KNNAffinity
from ._affinities.manifold_fitted import ManifoldFittedAffinity
from ._estimators.graph_classifier import GraphClassifier
from ._exports_crossing import *  # noqa: F403
from ._exports_seeing import *  # noqa: F403
from ._graphs.builders import (
    adaptive_graph,
    knn_graph,
    manifold_fitted_graph,
    neighborhood_fitted_graph,
    sparsity_induced_graph,
)
from ._graphs.convert import adjacency
from ._graphs.propagate import PropagationResult, propagate

__version__ = "0.1.0"

__all__ = [
    "AdaptiveAffinity",
    "GraphClassifier",
    "KNNAffinity",
    "ManifoldFittedAffinity",
    "NeighborhoodFittedAffinity",
    "PropagationResult",
    "SparsityInducedAffinity",
    "adaptive_graph",
    "adjacency",
    "knn_graph",
    "manifold_fitted_graph",
    "neighborhood_fitted_graph",
    "propagate",
    "sparsity_induced_graph",
]
