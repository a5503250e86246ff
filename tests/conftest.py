from pathlib import Path

import matplotlib
import numpy as np
import pytest
from hypothesis import settings
from sklearn.datasets import load_digits

matplotlib.use("Agg")
settings.register_profile("repeatable", derandomize=True, deadline=None, max_examples=30)
settings.load_profile("repeatable")

DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def load_set():
    """Load a benchmark set as (X, y), or skip the test."""

    def load(name):
        path = DATA / f"{name}.npz"
        if not path.exists():
            pytest.skip(f"the benchmark set {name} is not beside this checkout")
        with np.load(path) as arrays:
            return arrays["X"], arrays["y"]

    return load


@pytest.fixture(scope="session")
def digits():
    X, y = load_digits(return_X_y=True)
    X.flags.writeable = y.flags.writeable = False
    return X, y
