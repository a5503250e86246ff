"""The modules that old pickles name, and that are gone. Providing them imports nothing else."""

import sys
from functools import partial
from importlib import import_module
from types import ModuleType

# Each such module of 0.1.0, with those of its classes that are not frozen.
_MODULES = {
    "_affinities.adaptive": "",
    "_affinities.convex": "",
    "_affinities.hellinger": "",
    "_affinities.knn": "",
    "_affinities.manifold_fitted": "",
    "_estimators.chart": "GeodesicChart",
    "_estimators.kernel_ridge": "GaussianKernel TunedKernelClassifier TunedKernelRegressor",
    "_estimators.set_learners": "Task",
    "_geometry.manifold_fit": "ManifoldFit",
    "_graphs.annotations": "",
    "_graphs.covariance": "",
    "_graphs.propagate": "",
    "_inputs.blocks": "Runner",
    "_inspection.compare": "",
    "_propagation.spread": "Recipe",
    "_search.cells": "Cells Router",
    "_search.dask_store": "DaskStore",
    "_search.index": "Index",
    "_search.space": "Space",
    "_search.stores": "LocalStore",
}

_FOLDERS = ("_affinities", "_explain", "_geometry", "_graphs", "_propagation", "_search")


def provide_old_modules() -> None:
    """Let pickle find each class under the module that it had."""
    for name in _FOLDERS:
        _add_module(name).__path__ = []
    for name, private_classes in _MODULES.items():
        vars(_add_module(name))["__getattr__"] = partial(_old_class, private_classes.split())

    # Up to 0.3.0, the list that ``explain(new=...)`` gives was also pickled with its module.
    vars(_add_module("_explain.explanation"))["Explanations"] = list


def _add_module(name: str) -> ModuleType:
    module = ModuleType(f"manifoldgraphs.{name}")
    sys.modules[module.__name__] = module
    return module


def _old_class(private_classes: list[str], name: str) -> type:
    # Tools such as `inspect` ask every module for its __file__, which must import nothing.
    if name[:1].isupper():
        import_module("manifoldgraphs._api")
        from .._utils.stored import FROZEN, OldFields

        if name in private_classes:
            return OldFields
        if name in FROZEN:
            return FROZEN[name]
    raise AttributeError(f"The module has no attribute {name!r}.")
