"""Whole campaigns: the labels they need, a round's time, the guarantee, and wrong labels.

python -m benchmarks.campaign DATA_FOLDER [--part PART]

The parts are labels, guarantee, suspects, speed, resume, status and million.
"""

import argparse
import copy
import re
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import scale

import manifoldgraphs as mg

from .protocol import error, load, load_table, print_table

SETS = ("usps_test", "letter", "vehicle", "tweets", "stackoverflow", "banking77")
OTHER_SETS = ("segm", "mfeat", "wave", "agnews", "chess", "pima")
TEXTS = ("tweets", "stackoverflow", "banking77", "agnews")
ROUNDS = 8


def read(folder: Path, name: str, most: int | None = None) -> tuple[Any, np.ndarray]:
    """A set's first rows, and their classes from 0."""
    if (table := folder / "tables" / f"{name}.csv").exists():
        X = load_table(table)
        y = X.pop("label").to_numpy()
    else:
        X, y = load(folder / "text" if name in TEXTS else folder, name)
        X = X.astype(np.float32)
    return X[:most], np.unique(y[:most], return_inverse=True)[1]


def for_peers(name: str, X: Any) -> tuple[np.ndarray, LogisticRegression]:
    """The rows and the learner that the peers get."""
    if name in TEXTS:
        return X, LogisticRegression(C=100, max_iter=300)
    return scale(pd.get_dummies(pd.DataFrame(X)).astype(float)), LogisticRegression(max_iter=300)


def answer(campaign: mg.Campaign, rows: Any, y: np.ndarray) -> None:
    """The true classes stand in for the person."""
    campaign.label({row: y[row] for row in rows})


def error_of(campaign: mg.Campaign, y: np.ndarray) -> float:
    """The percentage of unlabelled rows that are wrong."""
    frame = campaign.to_frame()
    return error(frame["prediction"].to_numpy(), y, np.where(frame["labeled"], y, -1))


def errors_by_round(campaign: mg.Campaign, y: np.ndarray, ask: Callable[[], Any]) -> list[float]:
    """The error after each batch."""
    errors = []
    for _ in range(ROUNDS):
        answer(campaign, ask(), y)
        errors.append(error_of(campaign, y))
    return errors


def labels(folder: Path, options: argparse.Namespace) -> None:
    """Print the errors with suggested rounds, with one batch as large, and with random rows."""
    for names in SETS, OTHER_SETS:
        found = [_strategies(*read(folder, name, 4000), options.seeds) for name in names]
        rows = [[name, *row] for name, row in zip(names, found, strict=True)]
        header = ["Set", "Mean", "Last", "One batch", "Random, mean", "Random, last"]
        print_table(header, [*rows, ["Sum", *np.sum(found, axis=0)]])


def _strategies(X: Any, y: np.ndarray, n_seeds: int) -> np.ndarray:
    affinity, size, found = mg.AdaptiveAffinity().fit(X), max(y.max() + 1, 10), []
    for seed in range(n_seeds):
        rounds, once, drawn = (mg.Campaign(affinity, random_state=seed) for _ in range(3))
        ours = errors_by_round(rounds, y, lambda rounds=rounds: rounds.suggest(size))
        answer(once, once.suggest(ROUNDS * size), y)
        order = np.random.default_rng(seed).permutation(len(y))[: ROUNDS * size]
        random = errors_by_round(drawn, y, iter(np.split(order, ROUNDS)).__next__)
        found.append([np.mean(ours), ours[-1], error_of(once, y), np.mean(random), random[-1]])
    return np.mean(found, axis=0)


def guarantee(folder: Path, options: argparse.Namespace) -> None:
    """Print how often the promise and the interval hold, and how much is accepted."""
    rows = []
    for name, precision in ("banking77", 0.95), ("usps_test", 0.95), ("letter", 0.9):
        (X, y), found = read(folder, name), []
        affinity = mg.AdaptiveAffinity().fit(X)
        for draw in range(5):
            first = mg.Campaign(affinity, recheck=False, random_state=draw)
            answer(first, np.random.default_rng(draw).permutation(len(y))[:385], y)
            accuracy = 1 - error_of(first, y) / 100
            for seed in range(draw, options.audits, 5):
                # A copy shares the first's prediction, which a new campaign would fit again.
                campaign = copy.copy(first)
                campaign._engine.seed = seed
                answer(campaign, campaign.audit(300), y)
                right = [y[row] == label for row, label in campaign.accept(precision).items()]
                _, low, high = campaign.accuracy()
                holds = sum(right) >= precision * len(right)
                found.append([holds, low <= accuracy <= high, not right, len(right) / len(y)])
        shares = 100 * np.array(found)
        rows.append([name, str(precision), *shares.mean(axis=0), np.median(shares[:, -1])])
    header = ["Set", "Precision", "Promise holds", "Interval covers", "Nothing accepted"]
    print_table([*header, "Accepted, mean", "Median"], rows)


def suspects(folder: Path, options: argparse.Namespace) -> None:
    """Print the precision and the length of the lists, and the harm that wrong labels do."""
    names, found = ("usps_test", "letter", "stackoverflow", "banking77"), []
    for name in names:
        X, y = read(folder, name)
        affinity, peer = mg.AdaptiveAffinity().fit(X), for_peers(name, X)
        draws = [_spoiled(affinity, *peer, y, seed) for seed in range(options.draws)]
        found.append(np.mean(draws, axis=0))
    rows = [
        [name, *(f"{figure:.2f}" for figure in row[:5]), *row[5:]]
        for name, row in zip([*names, "Mean"], [*found, np.mean(found, axis=0)], strict=True)
    ]
    header = ["Set", "Precision", "cleanlab's", "Length", "cleanlab's", "Length if none is wrong"]
    print_table([*header, "Error if none is wrong", "Error"], rows)


def _spoiled(affinity: Any, X: np.ndarray, learner: Any, y: np.ndarray, seed: int) -> list[float]:
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    rng, n_classes = np.random.default_rng(seed), y.max() + 1
    rows = np.concatenate([rng.permutation(np.flatnonzero(y == c))[:15] for c in range(n_classes)])
    count, given = len(rows) // 10, y.copy()
    wrong = rng.choice(rows, count, replace=False)
    given[wrong] = (y[wrong] + rng.integers(1, n_classes, count)) % n_classes
    sound, spoiled = (
        mg.Campaign(affinity, {row: each[row] for row in rows}) for each in (y, given)
    )
    ours = spoiled.suspects().index
    held_out = cross_val_predict(learner, X[rows], given[rows], method="predict_proba")
    theirs = rows[np.argsort(get_label_quality_scores(given[rows], held_out))]
    lengths = len(ours), find_label_issues(given[rows], held_out, n_jobs=1).sum()
    counts = [np.isin(wrong, found[:count]).sum() for found in (ours, theirs)]
    counts += [*lengths, len(sound.suspects())]
    return [*np.divide(counts, count), error_of(sound, y), error_of(spoiled, y)]


def round_times(campaign: mg.Campaign, y: np.ndarray, size: int, count: int) -> list[float]:
    """The time of the first suggestion, and then of each label, to_frame and suggest."""
    times, rows = [], []
    for _ in range(count + 1):
        start = time.perf_counter()
        if rows:
            answer(campaign, rows, y)
            campaign.to_frame()
        rows = campaign.suggest(size)
        times.append(time.perf_counter() - start)
    return times


def speed(folder: Path, options: argparse.Namespace) -> None:
    """Print a round's time on banking77."""
    X, y = read(folder, "banking77")
    first, *ours = round_times(mg.Campaign(X), y, 77, ROUNDS)
    print(f"First suggestion {first:.2f} s; a round {np.mean(ours):.2f} s")


def resume(folder: Path, options: argparse.Namespace) -> None:
    """Print the time to the first question on 100,000 rows, at the start and after 220 answers."""
    X, y = make_blobs(100_000, n_features=64, centers=10, cluster_std=12, random_state=0)
    with tempfile.TemporaryDirectory() as place:
        times = []
        for n_more in 10, 0:
            start = time.perf_counter()
            campaign = mg.Campaign(X, path=Path(place) / "labels.db")
            rows = campaign.ask(20)
            times.append(time.perf_counter() - start)
            answer(campaign, rows, y)
            for _ in range(n_more):
                answer(campaign, campaign.ask(20), y)
        start = time.perf_counter()
        campaign.ask(20)
    print(
        f"Starting {times[0]:.2f} s; resuming {times[1]:.2f} s; ratio {times[1] / times[0]:.2f}; "
        f"the next batch, which builds the graph, {time.perf_counter() - start:.2f} s"
    )


def status(folder: Path, options: argparse.Namespace) -> None:
    """Print the time of `manifoldgraphs status` on 100,000 rows, as a fresh process.

    These jobs run in Python alone, so the command must read the whole file, which is its slow way.
    """
    X, y = make_blobs(100_000, n_features=4, centers=5, cluster_std=1.5, random_state=0)
    table = pd.DataFrame(X.round(4), columns=list("abcd")).astype(str)
    labels = np.array(list("vwxyz"))[y]
    times = []
    with tempfile.TemporaryDirectory() as place:
        for name, start in ("empty", None), ("full", labels):
            file = Path(place) / f"{name}.csv"
            table.assign(label=start).to_csv(file, index=False)
            campaign = mg.Campaign(table, start, path=f"{file}.labels.db", random_state=0)
            timed = set()
            while True:
                rows = campaign.ask(100, by="Ann")
                stage = re.search(r"^- (\w+)", str(campaign), re.MULTILINE)[1]
                if stage not in timed:
                    timed.add(stage)
                    times.append([name, stage, f"{_status_time(file):.2f}"])
                if not rows:
                    break
                campaign.label({row: labels[row] for row in rows}, by="Ann")
    print_table(["Label column", "Stage", "Seconds"], times)


def _status_time(file: Path) -> float:
    start = time.perf_counter()
    command = [sys.executable, "-m", "manifoldgraphs", "status", file]
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def million(folder: Path, options: argparse.Namespace) -> None:
    """Print a round's time on ten blobs, beside the first fit's."""
    X, y = make_blobs(options.rows, n_features=32, centers=10, cluster_std=8, random_state=0)
    X, start = X.astype(np.float32), time.perf_counter()
    campaign = mg.Campaign(X, dict(enumerate(y[:50])))
    campaign.to_frame()
    fit = time.perf_counter() - start
    first, *rounds = round_times(campaign, y, 10, 2)
    print(
        f"First fit {fit:.1f} s; first suggestion {first:.1f} s; a round {np.mean(rounds):.1f} s; "
        f"ratio {np.mean(rounds) / fit:.2f}"
    )


def main() -> None:
    """Run the chosen parts."""
    parts = {
        part.__name__: part
        for part in (labels, guarantee, suspects, speed, resume, status, million)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--part", choices=parts)
    parser.add_argument("--seeds", type=int, default=3, help="campaigns on each set")
    parser.add_argument("--audits", type=int, default=200, help="audits on each set")
    parser.add_argument("--draws", type=int, default=10, help="draws of wrong labels")
    parser.add_argument("--rows", type=int, default=10**6, help="rows of the largest campaign")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "The audit cannot show")  # It counts as nothing accepted.
    for name, part in parts.items():
        if options.part in (None, name):
            part(options.folder, options)


if __name__ == "__main__":
    main()
