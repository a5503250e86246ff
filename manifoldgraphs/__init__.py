"""Graphs that follow the data's manifolds, and semi-supervised learning on them."""

from . import _legacy, datasets  # noqa: F401
from ._affinities.adaptive import AdaptiveAffinity
from ._affinities.convex import NeighborhoodFittedAffinity, SparsityInducedAffinity
from ._affinities.hellinger import HellingerAffinity
from ._affinities.knn import KNNAffinity
from ._affinities.manifold_fitted import ManifoldFittedAffinity
from ._affinities.radius import RadiusAffinity
from ._affinities.smce import SMCEAffinity
from ._base.stored import _restore  # noqa: F401
from ._campaign.campaign import Campaign
from ._drawing.covariances import draw_covariances
from ._drawing.directions import draw_directions
from ._drawing.explanation import draw_explanation
from ._drawing.layout import layout
from ._drawing.overview import draw
from ._estimators.constrained_kmeans import ConstrainedKMeans
from ._estimators.graph_classifier import GraphClassifier
from ._estimators.graph_regressor import GraphRegressor
from ._estimators.laplacian_rls import LaplacianRLSClassifier, LaplacianRLSRegressor
from ._estimators.multi_manifold import MultiManifoldClassifier, MultiManifoldRegressor
from ._estimators.single_cell import label_anndata
from ._estimators.spectral_clustering import SizeConstrainedSpectralClustering
from ._explain.explain import explain
from ._explain.explanation import Explanation
from ._explorer.explore import explore
from ._graphml.files import read_graphml, write_graphml
from ._graphs.adjacency import adjacency
from ._graphs.builders import (
    adaptive_graph,
    hellinger_graph,
    knn_graph,
    manifold_fitted_graph,
    neighborhood_fitted_graph,
    radius_graph,
    smce_graph,
    sparsity_induced_graph,
)
from ._graphs.propagate import PropagationResult, propagate
from ._selection.rank import rank
from ._selection.suggest import suggest_labels
from ._selection.suspect import suspect_labels
from ._summary.compare import GraphComparison, compare_graphs
from ._summary.summary import GraphSummary, summary

__version__ = "0.3.0"

__all__ = [
    "AdaptiveAffinity",
    "Campaign",
    "ConstrainedKMeans",
    "Explanation",
    "GraphClassifier",
    "GraphComparison",
    "GraphRegressor",
    "GraphSummary",
    "HellingerAffinity",
    "KNNAffinity",
    "LaplacianRLSClassifier",
    "LaplacianRLSRegressor",
    "ManifoldFittedAffinity",
    "MultiManifoldClassifier",
    "MultiManifoldRegressor",
    "NeighborhoodFittedAffinity",
    "PropagationResult",
    "RadiusAffinity",
    "SMCEAffinity",
    "SizeConstrainedSpectralClustering",
    "SparsityInducedAffinity",
    "adaptive_graph",
    "adjacency",
    "compare_graphs",
    "datasets",
    "draw",
    "draw_covariances",
    "draw_directions",
    "draw_explanation",
    "explain",
    "explore",
    "hellinger_graph",
    "knn_graph",
    "label_anndata",
    "layout",
    "manifold_fitted_graph",
    "neighborhood_fitted_graph",
    "propagate",
    "radius_graph",
    "rank",
    "read_graphml",
    "smce_graph",
    "sparsity_induced_graph",
    "suggest_labels",
    "summary",
    "suspect_labels",
    "write_graphml",
]
