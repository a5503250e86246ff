import re
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[1] / "docs" / "graphs.md"


@pytest.mark.filterwarnings("error")
def test_the_pages_code_runs_and_its_affinity_learns():
    opening, first, *rest = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    exec(opening, {})
    assert len(first.splitlines()) <= 20
    names = {}
    exec(first, names)
    assert names["model"].score(names["X"], names["y"]) > 0.85
    for code in rest:
        exec(code, names)
    assert names["model"].transduction_[:50].tolist() == [0] * 50
