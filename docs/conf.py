"""The manual's site. Its source is the whole repository, so links work there as in the site."""

from pathlib import Path

import manifoldgraphs

project = "manifoldgraphs"
release = manifoldgraphs.__version__
root_doc = "README"
include_patterns = ["*.md", "docs/*", "docs/generated/*", "tutorials/*.ipynb"]
exclude_patterns = [".*", "build"]
extensions = ["myst_nb", "numpydoc", "sphinx.ext.autosummary"]
# In full, as autosummary would look for a relative path in the source and not here.
templates_path = [str(Path(__file__).parent / "templates")]

default_role = "py:obj"
numpydoc_show_class_members = False
autodoc_typehints = "none"
myst_heading_anchors = 3
nb_execution_mode = "off"  # The notebooks hold their outputs, and the tests run them.

html_theme = "pydata_sphinx_theme"
html_title = f"{project} {release}"
html_show_sourcelink = html_show_copyright = False
html_theme_options = {"navbar_center": []}  # Every page is in the sidebar instead.
html_sidebars = {"**": ["pages"]}

# The pages under each page. They are listed here to keep directives out of the Markdown.
CHILDREN = {
    "README": "docs/start docs/campaign docs/guarantee docs/after docs/labelling docs/tables"
    " docs/embeddings docs/graphs docs/crossing-manifolds docs/explorer"
    " docs/checking docs/default docs/other-tasks docs/scaling docs/storage docs/benchmarks"
    " docs/reference Project<CONTRIBUTING>",
    "CONTRIBUTING": "docs/architecture CHANGELOG",
    "docs/start": "../tutorials/*",
    "docs/benchmarks": "benchmarks-*",
}


def add_children(_: object, page: str, source: list[str]) -> None:
    if page in CHILDREN:
        entries = "\n".join(CHILDREN[page].split())
        source[0] += f"\n```{{toctree}}\n:hidden:\n:glob:\n\n{entries}\n```\n"


def setup(app: object) -> None:
    app.connect("source-read", add_children)
