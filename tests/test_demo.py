import re

import pandas as pd
import pytest
from sklearn.datasets import load_digits

import manifoldgraphs as mg
from benchmarks import crossing, demo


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


def test_the_crossing_benchmark_measures_every_learner(capsys):
    problem = crossing.synthetic("surface-helix", seed=0, n_unlabeled=300)
    crossing.compare({"helix": lambda seed: problem}, n_draws=1)
    means = map(float, re.findall(r"([\d.]+) ±", capsys.readouterr().out))
    errors = dict(zip(crossing.LEARNERS, means, strict=True))
    assert errors["Clairvoyant"] == 0 < errors["Global"]
