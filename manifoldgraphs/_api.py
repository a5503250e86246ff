"""The public names. Importing them also defines every class that a pickle may hold."""

from . import datasets
from ._campaign.campaign import Campaign
from ._estimators.clusterers import ConstrainedKMeans, SizeConstrainedSpectralClustering
from ._estimators.graph_classifier import GraphClassifier
from ._estimators.graph_regressor import GraphRegressor
from ._estimators.laplacian_rls import LaplacianRLSClassifier, LaplacianRLSRegressor
from ._estimators.manifold_clustering import ManifoldClustering
from ._estimators.multi_manifold import MultiManifoldClassifier, MultiManifoldRegressor
from ._estimators.single_cell import label_anndata
from ._graph.adaptive import AdaptiveAffinity
from ._graph.convex import NeighborhoodFittedAffinity, SMCEAffinity, SparsityInducedAffinity
from ._graph.distance_graphs import KNNAffinity, RadiusAffinity
from ._graph.hellinger import HellingerAffinity
from ._graph.manifold_fitted import ManifoldFittedAffinity
from ._graph.subspace import SubspaceAffinity
from ._inspection.explain import explain
from ._inspection.explanation import Explanation
from ._inspection.rank import rank
from ._inspection.suggest import suggest_labels
from ._inspection.summary import GraphComparison, GraphSummary, compare_graphs, summary
from ._inspection.suspect import suspect_labels
from ._networkx.builders import (
    adaptive_graph,
    hellinger_graph,
    knn_graph,
    manifold_fitted_graph,
    neighborhood_fitted_graph,
    radius_graph,
    smce_graph,
    sparsity_induced_graph,
    subspace_graph,
)
from ._networkx.graphml import read_graphml, write_graphml
from ._networkx.propagate import PropagationResult, propagate
from ._networkx.source import adjacency
from ._storage import format_0, format_1, format_2
from ._utils.stored import READERS, _restore  # noqa: F401
from ._visualization.draw import draw, draw_explanation
from ._visualization.explorer import explore
from ._visualization.layout import layout
from ._visualization.local_geometry import draw_covariances, draw_directions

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
    "ManifoldClustering",
    "ManifoldFittedAffinity",
    "MultiManifoldClassifier",
    "MultiManifoldRegressor",
    "NeighborhoodFittedAffinity",
    "PropagationResult",
    "RadiusAffinity",
    "SMCEAffinity",
    "SizeConstrainedSpectralClustering",
    "SparsityInducedAffinity",
    "SubspaceAffinity",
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
    "subspace_graph",
    "suggest_labels",
    "summary",
    "suspect_labels",
    "write_graphml",
]

READERS.update({0: format_0.read, 1: format_1.read, 2: format_2.read})
