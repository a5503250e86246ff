"""Graphs that follow the data's manifolds, and semi-supervised learning on them."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from ._storage.old_modules import provide_old_modules as _provide_old_modules

__version__ = "0.4.0"

_provide_old_modules()

if TYPE_CHECKING:
    from ._api import *  # noqa: F403
else:
    # scikit-learn, SciPy and NetworkX take seconds to import, and the command can often do without
    # them. So the public names are all imported when the first one is used.

    def __getattr__(name: str) -> object:
        if not name.startswith("_") or name in ("__all__", "_restore"):
            api = _import_module("._api", __name__)
            if name in ("__all__", "_restore", *getattr(api, "__all__", ())):
                globals()[name] = getattr(api, name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__getattr__("__all__")} - {"TYPE_CHECKING"})
