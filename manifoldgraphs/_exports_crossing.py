"""The public names for manifolds that cross."""

from . import datasets
from ._affinities.hellinger import HellingerAffinity
from ._graphs.hellinger import hellinger_graph

__all__ = ["HellingerAffinity", "datasets", "hellinger_graph"]
