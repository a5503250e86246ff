import ast
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import manifoldgraphs as mg

PACKAGE = Path(mg.__file__).parent
# A folder imports only from itself and from those before it.
LAYERS = [
    "_utils",
    "_inputs",
    "datasets",
    "_graph",
    "_learners",
    "_networkx",
    "_estimators",
    "_inspection",
    "_campaign",
    "_visualization",
    "_cli",
    "_storage",
]


def imported(path):
    """The dotted names that a module imports, relative ones resolved."""
    home = path.relative_to(PACKAGE.parent).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = home[: len(home) - node.level + 1] if node.level else ()
            for alias in node.names:
                yield [*base, *filter(None, (node.module or "").split(".")), alias.name]


def test_imports_run_one_way():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} <= set(LAYERS)
    for path in PACKAGE.glob("*/**/*.py"):
        allowed = LAYERS[: LAYERS.index(path.relative_to(PACKAGE).parts[0]) + 1]
        for name in imported(path):
            assert name[0] != "manifoldgraphs" or name[1] in allowed, f"{path} imports {name}"
            assert name[0] != "networkx" or "_networkx" in allowed, f"{path} imports networkx"


@pytest.mark.slow
def test_import_leaves_optional_libraries_alone():
    code = (
        "import sys, manifoldgraphs as mg; print(sorted({'numpy'} & set(sys.modules)), end='');"
        "assert 'Campaign' in dir(mg); from manifoldgraphs import *; datasets, Campaign;"
        "print(sorted({'matplotlib', 'dask'} & set(sys.modules)))"
    )
    run = subprocess.run([sys.executable, "-c", code], cwd=PACKAGE.parent, capture_output=True)
    assert run.stdout.strip() == b"[][]"


@pytest.mark.parametrize("name", [name for name in mg.__all__ if name != "datasets"])
def test_public_name_has_an_example_and_is_in_the_manual(name):
    assert ">>>" in inspect.getdoc(getattr(mg, name))
    assert name in (PACKAGE.parent / "docs" / "reference.rst").read_text(encoding="utf-8").split()
