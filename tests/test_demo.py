import re
from pathlib import Path

import pytest

import manifoldgraphs as mg
from benchmarks import demo

ROOT = Path(__file__).parents[1]


def test_the_default_wins_the_demo(tmp_path):
    errors = demo.main(tmp_path)
    assert errors["Default graph and method"] == min(errors.values()) < 10
    assert (tmp_path / "digits.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "digits.html").stat().st_size > 10**5
    assert len(mg.read_graphml(tmp_path / "digits.graphml")) == 1797


# Each page's examples, with what its text promises of them.
CLAIMS = {
    "README": "len(accepted) > 1000 and model.reached_.all()",
    "docs/start": "model.score(X, y) > 0.93",
    "docs/tables": "(wines['grape'] == truth.map(dict(enumerate('ABC')))).mean() > 0.9",
    "docs/embeddings": "model.transduction_[100] == f'digit {digits.target[100]}'",
    "docs/checking": "suspects == [5, 10, 69] and (y[novel.index] == 6).mean() > 0.5",
    "docs/networks": "why.label == 'fraud'",
    "docs/scaling": "model.score(X[-2000:], y[-2000:]) > 0.95 and model.choices_['groups']",
    "docs/tags": "(model.transduction_ == (y % 2 == 0)).mean() > 0.9",
    "docs/ranking": "(y[top[:100]] == 8).mean() > 0.8",
    "docs/drawing": "(result.labels == y).mean() > 0.9",
    "docs/explorer": "'Least sure' in Path('map.html').read_text('utf-8')",
    "docs/choosing": "model.reached_.all()",
    "docs/inputs": "model.reached_.all()",
    "docs/crossing-method": "poster.n_sets_ == 3",
}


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
