import re
from pathlib import Path

import numpy as np
import pytest

from benchmarks import crossing, crossing_figures

PAGE = Path(__file__).parents[1] / "docs" / "crossing-manifolds.md"


@pytest.mark.slow
def test_the_pages_code_runs():
    code = "\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL))
    names = {}
    exec(code, names)
    assert names["model"].score(names["X"], names["truth"]) > 0.95
    assert np.bincount(names["balanced"]).tolist() == [2500] * 4
    assert names["default"].score(names["X"], names["truth"]) > 0.95
    assert names["poster"].n_sets_ == 3


def test_the_benchmark_measures_and_draws(tmp_path):
    problem = crossing.synthetic("surface-helix", seed=0, n_unlabeled=300)
    errors = crossing.compare({"helix": lambda seed: problem}, crossing.ALL, [0])["helix"]
    assert errors[0, -1] == 0 < errors[0, 0]
    cases = {(name, n): errors for name in crossing.SETS for n in (20, 80)}
    crossing_figures.draw_errors(cases, list(crossing.ALL), tmp_path / "errors.png")
    assert (tmp_path / "errors.png").read_bytes().startswith(b"\x89PNG")
