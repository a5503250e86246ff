import pandas as pd
import pytest
from sklearn.datasets import load_digits

import manifoldgraphs as mg
from benchmarks import crossing, crossing_figures, demo


@pytest.mark.slow
def test_the_demo_finishes_the_digits_with_fewer_answers_than_the_peer(tmp_path, capsys):
    ours, trusting, peer = demo.main(tmp_path)
    assert trusting < peer  # Like for like: the peer trusts every answer too.
    assert {f"{ours:,}", f"{trusting:,}", f"{peer:,}"} <= set(capsys.readouterr().out.split())
    result = pd.read_csv(tmp_path / "digits.csv")
    assert result["answers"].sum() == ours
    assert (result["label"] == load_digits().target).mean() >= demo.TARGET
    assert (tmp_path / "digits.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "digits.html").stat().st_size > 10**5
    assert len(mg.read_graphml(tmp_path / "digits.graphml")) == 1797


def test_the_crossing_benchmark_measures_and_draws(tmp_path):
    problem = crossing.synthetic("surface-helix", seed=0, n_unlabeled=300)
    errors = crossing.compare({"helix": lambda seed: problem}, crossing.ALL, [0])["helix"]
    assert errors[0, -1] == 0 < errors[0, 0]
    cases = {(name, n): errors for name in crossing.SETS for n in (20, 80)}
    crossing_figures.draw_errors(cases, list(crossing.ALL), tmp_path / "errors.png")
    assert (tmp_path / "errors.png").read_bytes().startswith(b"\x89PNG")
