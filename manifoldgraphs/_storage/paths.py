"""The pickles of 0.1.0 name modules. Each of those gets its classes back, wherever they are now."""

import sys
from functools import partial
from importlib import import_module
from types import ModuleType, SimpleNamespace

from .._graph.manifold_fitted import ManifoldFit
from .._utils.options import TooLargeError
from .._utils.stored import class_named

MODULES = """
    _affinities.adaptive _affinities.convex _affinities.hellinger _affinities.knn
    _affinities.manifold_fitted _estimators.chart _estimators.clusterers
    _estimators.graph_classifier _estimators.graph_regressor _estimators.kernel_ridge
    _estimators.laplacian_rls _estimators.multi_manifold _estimators.set_learners
    _geometry.manifold_fit _graphs.annotations _graphs.covariance _graphs.propagate _inputs.blocks
    _inputs.labels _inputs.options _inspection _inspection.compare _inspection.explain
    _inspection.summary _propagation.spread _search.cells _search.dask_store _search.index
    _search.space _search.stores
"""
_NOT_STORED = {
    "Recipe": SimpleNamespace,
    "ManifoldFit": ManifoldFit,
    "TooLargeError": TooLargeError,
}


def _find(module: str, name: str) -> type:
    try:
        return _NOT_STORED.get(name) or class_named(name, 0)
    except ValueError:
        raise AttributeError(f"module {module!r} has no attribute {name!r}") from None


for _path in (f"manifoldgraphs.{name}" for name in MODULES.split()):
    try:
        _module = import_module(_path)
    except ModuleNotFoundError:
        _module = sys.modules[_path] = ModuleType(_path)
    vars(_module)["__getattr__"] = partial(_find, _path)
