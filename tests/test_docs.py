"""The manual's examples run as they are printed, and its links hold."""

import re
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]

# Each page's examples, with what its text promises of them.
CLAIMS = {
    "README": "campaign.done and parts.dimensions_.tolist() == [2, 2] "
    "and len(mg.read_graphml('parts.graphml')) == len(points) "
    "and regressor.score(points, targets) > 0.9",
    "docs/start": "model.score(X, y) > 0.93 and campaign.guarantee().low >= 0.95",
    "docs/after": "(campaign.result()['label'] == y).mean() > 0.85 "
    "and [batch.low >= 0.9 for batch in campaign.guarantee().batches] == [True, True] "
    "and 'Confusions' in Path('report.html').read_text('utf-8')",
    "docs/storage": "(opened.predict(X) == model.predict(X)).all()",
    "docs/tables": "(wines['grape'] == truth.map(dict(enumerate('ABC')))).mean() > 0.9",
    "docs/embeddings": "model.transduction_[100] == f'digit {digits.target[100]}'",
    "docs/checking": "suspects == [5, 10, 69] and (y[novel.index] == 6).mean() > 0.5",
    "docs/scaling": "model.score(X[-2000:], y[-2000:]) > 0.95 and model.choices_['groups']",
    "docs/other-tasks": "(model.transduction_ == (y % 2 == 0)).mean() > 0.9 "
    "and (y[top[:100]] == 8).mean() > 0.8 and why.label == 'fraud'",
    "docs/explorer": "'Least sure' in Path('map.html').read_text('utf-8') "
    "and (result.labels == y).mean() > 0.9",
    "docs/default": "model.reached_.all()",
    "docs/inputs": "model.reached_.all()",
}


def examples_of(page):
    text = (ROOT / f"{page}.md").read_text(encoding="utf-8")
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


def run(examples):
    """Run some examples one after another, and return their variables."""
    names = {}
    for code in examples:
        exec(code, names)
    return names


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("page", CLAIMS)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run(examples_of(page))
    assert eval(CLAIMS[page], names | {"Path": Path})


@pytest.mark.slow
def test_the_examples_of_crossing_manifolds_run():
    names = run(examples_of("docs/crossing-manifolds"))
    assert names["default"].score(names["X"], names["truth"]) > 0.95
    assert names["model"].score(names["X"], names["truth"]) > 0.95
    assert names["parts"].dimensions_.tolist() == [2, 2]
    assert np.bincount(names["balanced"]).tolist() == [1000] * 4
    assert names["poster"].n_sets_ == 3


@pytest.mark.filterwarnings("error")
def test_the_examples_of_graphs_run_and_their_own_affinity_learns():
    opening, subspaces, own_affinity, *rest = examples_of("docs/graphs")
    edges = run([opening, subspaces])["G"].edges
    assert np.mean([u // 100 == v // 100 for u, v in edges]) > 0.95
    assert len(own_affinity.splitlines()) <= 20
    names = run([own_affinity])
    assert names["model"].score(names["X"], names["y"]) > 0.85
    for code in rest:
        exec(code, names)
    assert names["model"].transduction_[:50].tolist() == [0] * 50


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_readme_lists_every_page():
    pages = {page.name for page in ROOT.glob("docs/*.md") if "benchmarks-" not in page.name}
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert pages <= set(re.findall(r"\(docs/([^)#]+)", readme))
