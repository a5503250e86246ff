import itertools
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


@pytest.fixture(autouse=True)
def repeatable_audits(request, monkeypatch):
    """An unseeded campaign draws its audits from fresh entropy, which no test may leave to luck."""
    if "entropy" in request.keywords:
        return
    seeds = itertools.count(1000)
    audit_seed = property(lambda engine: engine.seed if engine.seeds_audits else next(seeds))
    monkeypatch.setattr("manifoldgraphs._campaign.engine.Engine.audit_seed", audit_seed)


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
    """Have 900 rows count as many. The default then draws 600."""
    monkeypatch.setattr("manifoldgraphs._learners.default.sample.SAMPLE_ROWS", 600)
    monkeypatch.setattr("manifoldgraphs._learners.default.sample.ANCHORS", 600)


@pytest.fixture(scope="session")
def make_subspaces():
    """Make shuffled rows near random flat subspaces, and each row's subspace."""

    def make(dimensions, n_rows, *, n_columns=30, noise=0.01, offset=0):
        rng = np.random.default_rng(0)
        y = rng.permutation(n_rows) % len(dimensions)
        X = rng.normal(0, noise, (n_rows, n_columns))
        for number, dimension in enumerate(dimensions):
            basis, _ = np.linalg.qr(rng.normal(size=(n_columns, dimension)))
            X[y == number] += rng.normal(size=(np.sum(y == number), dimension)) @ basis.T
            X[y == number] += rng.normal(0, offset, n_columns)
        return X, y

    return make
