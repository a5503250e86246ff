import json
import os
import re
from pathlib import Path

import nbformat
import pytest
from jupyter_client import KernelManager
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]

# What each tutorial's text promises, as an expression in its own variables.
CLAIMS = {
    "1-texts-to-a-finished-file": "first > 0.6 and right >= resumed.guarantee().low >= 0.95 "
    "and answers < len(mail) / 3 and 'praise' in set(finished['label']) and resumed.done "
    "and people['accuracy']['Ada'] > people['accuracy']['Ben'] + 0.05 "
    "and len(mended) - len(spoilt) > len(wrong) / 2 and 'Ben' in page",
    "2-four-graphs": "comparison.summaries['kNN'].cross_class_share > "
    "3 * comparison.summaries['M-fitted'].cross_class_share",
    "3-crossing-manifolds": "accuracy > 0.95 > 0.8 > plain and fit > 0.9 and "
    "comparison.summaries['Hellinger'].cross_class_share < "
    "comparison.summaries['kNN'].cross_class_share",
    "4-mend-a-prediction": "(why.label, truth[10], mistakes(cut, labels)) == ('lower', 'upper', 0) "
    "and mistakes(G, more) < mistakes(G, labels) / 4 and mg.suspect_labels(G, many) == [75]",
    "5-export": "same and adjusted_rand_score(communities, clusters) > 0.6",
    "6-motions": "parts.dimensions_.tolist() == [3, 3, 3] and agreement > 0.95 > 0.5 > plain "
    "and node['dimension'] == 2 and motions == parts.labels_.tolist()",
}


def outputs_of(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def n_pictures(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs_of(notebook))


@pytest.fixture(scope="module")
def kernel():
    """One kernel for all tutorials, since its start and imports take longer than most of them."""
    # The kernel must choose its own backend, which is the one that shows pictures in a notebook.
    environment = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    manager = KernelManager(client_class="jupyter_client.asynchronous.AsyncKernelClient")
    manager.start_kernel(cwd=ROOT, env=environment)
    yield manager
    manager.shutdown_kernel(now=True)


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("tutorials/*.ipynb")), ids=lambda path: path.stem)
def test_a_tutorial_runs_without_warnings_and_shows_what_it_says(path, kernel):
    notebook = nbformat.read(path, 4)
    assert not re.search(r"site-packages|/home/|/tmp/", json.dumps(notebook))
    n_stored = n_pictures(notebook)
    # No tutorial may lean on the variables that an earlier one left.
    notebook.cells.insert(0, nbformat.v4.new_code_cell("%reset -f"))
    notebook.cells.append(nbformat.v4.new_code_cell(f"assert {CLAIMS[path.stem]}"))

    client = NotebookClient(notebook, km=kernel)
    try:
        client.execute()
    finally:
        client.kc.stop_channels()

    assert n_pictures(notebook) == n_stored > 0
    assert not [output for output in outputs_of(notebook) if "Warning" in output.get("text", "")]
