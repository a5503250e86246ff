import os
import shutil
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
CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--enable-unsafe-swiftshader",  # WebGL without a graphics card.
]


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


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("no browser: install chromium, or set CHROMIUM to its path")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def sampling(monkeypatch):
    """Have over 1,000 rows count as many. Of narrow rows, the default then draws 600."""
    monkeypatch.setattr("manifoldgraphs._learners.default.sample.WHOLE_ROWS", 1000)
    monkeypatch.setattr("manifoldgraphs._learners.default.sample.SAMPLE_ROWS", 600)
