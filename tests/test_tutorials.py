import json
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]

# What each tutorial's text promises, as an expression in its own variables.
CLAIMS = {
    "1-label-a-dataframe": "accuracy > 0.9 and model.score(later, truth[later.index]) > 0.85",
    "2-four-graphs": "comparison.summaries['kNN'].cross_class_share > "
    "3 * comparison.summaries['M-fitted'].cross_class_share",
    "3-crossing-manifolds": "model.score(X, truth) > single.score(X, truth) + 0.2 and "
    "comparison.summaries['Hellinger'].cross_class_share < "
    "comparison.summaries['kNN'].cross_class_share",
    "4-mend-a-prediction": "(why.label, truth[10], mistakes(cut, labels)) == ('lower', 'upper', 0) "
    "and mistakes(G, more) < mistakes(G, labels) / 4 and mg.suspect_labels(G, many) == [75]",
    "5-export": "same and adjusted_rand_score(communities, clusters) > 0.6",
    "6-run-a-campaign": "right >= 0.97 and len(accepted) > 1000 and slip in found.index",
}


def outputs_of(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def n_pictures(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs_of(notebook))


@pytest.mark.parametrize("path", sorted(ROOT.glob("tutorials/*.ipynb")), ids=lambda path: path.stem)
def test_a_tutorial_runs_without_warnings_and_shows_what_it_says(path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, 4)
    assert not re.search(r"site-packages|/home/|/tmp/", json.dumps(notebook))
    n_stored = n_pictures(notebook)
    notebook.cells.append(nbformat.v4.new_code_cell(f"assert {CLAIMS[path.stem]}"))

    NotebookClient(notebook, resources={"metadata": {"path": ROOT}}).execute()

    assert n_pictures(notebook) == n_stored > 0
    assert not [output for output in outputs_of(notebook) if "Warning" in output.get("text", "")]
