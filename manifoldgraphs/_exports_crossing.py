"""The public names for manifolds that cross."""

from . import datasets
from ._affinities.hellinger import HellingerAffinity
from ._estimators.clusterers import ConstrainedKMeans, SizeConstrainedSpectralClustering
from ._estimators.graph_regressor import GraphRegressor
from ._estimators.laplacian_rls import LaplacianRLSClassifier, LaplacianRLSRegressor
from ._estimators.multi_manifold import MultiManifoldClassifier, MultiManifoldRegressor
from ._graphs.hellinger import hellinger_graph

__all__ = [
    "ConstrainedKMeans",
    "GraphRegressor",
    "HellingerAffinity",
    "LaplacianRLSClassifier",
    "LaplacianRLSRegressor",
    "MultiManifoldClassifier",
    "MultiManifoldRegressor",
    "SizeConstrainedSpectralClustering",
    "datasets",
    "hellinger_graph",
]
