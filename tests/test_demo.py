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
    assert len(mg.read_graphml(tmp_path / "digits.graphml")) == 1797


@pytest.mark.parametrize("page", ["README.md", "docs/choosing.md", "docs/inputs.md"])
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)
    names = {}
    for block in blocks:
        exec(block, names)
    assert names["model"].reached_.all()


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
