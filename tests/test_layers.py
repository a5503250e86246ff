import ast
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import manifoldgraphs as mg

PACKAGE = Path(mg.__file__).parent
LAYERS = {
    "_inputs": 1,
    "datasets": 1,
    "_search": 2,
    "_solvers": 2,
    "_geometry": 3,
    "_affinities": 4,
    "_propagation": 5,
    "_clustering": 5,
    "_graphs": 6,
    "_graphml": 7,
    "_estimators": 7,
    "_inspection": 7,
    "_drawing": 8,
}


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
    paths = list(PACKAGE.glob("*/**/*.py"))
    assert paths
    for path in paths:
        layer = LAYERS[path.relative_to(PACKAGE).parts[0]]
        for name in imported(path):
            if name[0] == "manifoldgraphs":
                assert LAYERS[name[1]] <= layer, f"{path} imports {name}"
            assert name[0] != "networkx" or layer >= LAYERS["_graphs"], f"{path} imports networkx"


def test_import_leaves_optional_libraries_alone():
    code = "import sys, manifoldgraphs; print(sorted({'matplotlib', 'dask'} & set(sys.modules)))"
    run = subprocess.run([sys.executable, "-c", code], cwd=PACKAGE.parent, capture_output=True)
    assert run.stdout.strip() == b"[]"


@pytest.mark.parametrize("name", [name for name in mg.__all__ if name != "datasets"])
def test_public_name_has_an_example_and_is_in_the_manual(name):
    assert ">>>" in inspect.getdoc(getattr(mg, name))
    assert f"`{name}" in (PACKAGE.parent / "docs" / "api.md").read_text(encoding="utf-8")
