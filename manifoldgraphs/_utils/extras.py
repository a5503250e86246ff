"""Libraries that only some users need."""

from importlib import import_module
from types import ModuleType


def import_extra(name: str, extra: str) -> ModuleType:
    """Import a library, or say which extra of this package brings it."""
    try:
        return import_module(name)
    except ImportError as error:
        raise ImportError(
            f"This needs {name}, which comes with the extra manifoldgraphs[{extra}]. In a clone, "
            f'run: pip install ".[{extra}]"'
        ) from error
