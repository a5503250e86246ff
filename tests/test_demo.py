import re
from pathlib import Path

import pandas as pd
import pytest
from sklearn.datasets import load_digits

import manifoldgraphs as mg
from benchmarks import demo

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_the_demo_finishes_the_digits_with_fewer_answers_than_the_peer(tmp_path, capsys):
    ours, peer = demo.main(tmp_path)
    assert ours < peer
    assert {f"{ours:,}", f"{peer:,}"} <= set(capsys.readouterr().out.split())
    result = pd.read_csv(tmp_path / "digits.csv")
    assert (result["source"] == "given").sum() == ours
    assert (result["label"] == load_digits().target).mean() >= demo.TARGET
    assert (tmp_path / "digits.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "digits.html").stat().st_size > 10**5
    assert len(mg.read_graphml(tmp_path / "digits.graphml")) == 1797


# Each page's examples, with what its text promises of them.
CLAIMS = {
    "README": "campaign.done and len(mg.read_graphml('digits.graphml')) == len(X)",
    "docs/start": "model.score(X, y) > 0.93 and campaign.guarantee().low >= 0.95",
    "docs/tables": "(wines['grape'] == truth.map(dict(enumerate('ABC')))).mean() > 0.9",
    "docs/embeddings": "model.transduction_[100] == f'digit {digits.target[100]}'",
    "docs/checking": "suspects == [5, 10, 69] and (y[novel.index] == 6).mean() > 0.5",
    "docs/networks": "why.label == 'fraud'",
    "docs/scaling": "model.score(X[-2000:], y[-2000:]) > 0.95 and model.choices_['groups']",
    "docs/other-tasks": "(model.transduction_ == (y % 2 == 0)).mean() > 0.9 "
    "and (y[top[:100]] == 8).mean() > 0.8",
    "docs/drawing": "(result.labels == y).mean() > 0.9",
    "docs/explorer": "'Least sure' in Path('map.html').read_text('utf-8')",
    "docs/methods": "model.reached_.all()",
    "docs/inputs": "model.reached_.all()",
}


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("page", CLAIMS)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = (ROOT / f"{page}.md").read_text(encoding="utf-8"), {"Path": Path}
    for block in re.findall(r"```python\n(.*?)```", text, re.S):
        exec(block, names)
    assert eval(CLAIMS[page], names)


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_readme_lists_every_page():
    pages = {page.name for page in ROOT.glob("docs/*.md") if "benchmarks-" not in page.name}
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert pages <= set(re.findall(r"\(docs/([^)#]+)", readme))
