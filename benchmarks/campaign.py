"""Whole campaigns: the answers that they take, and whether what they claim is true.

python -m benchmarks.campaign DATA_FOLDER [--part PART ...] [--sets ...] [--seeds 3]
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.datasets import make_blobs
from sklearn.metrics import precision_score, recall_score

import manifoldgraphs as mg

from .peers import peer_answers, peer_reading, peer_result, review_words
from .people import REAL, REVIEWS, Data, answer_chances, answer_truly, draw_answers, load_data, work
from .protocol import load_table, print_table, run_parts

SETS = ("banking77", "usps_train", "stackoverflow", "agnews", REAL, "letter", "chess", "tweets")
BATCH_SETS = ("banking77", "stackoverflow", "agnews")
QUALITY_SETS = ("tweets", "letter", *BATCH_SETS)
FIRST = 4000
ADDED = 1000
LARGE = 10_000  # A set of more rows is finished only once.


class Scenario(NamedTuple):
    """The mean error rate of the person who answers, and the campaign's options."""

    rate: float
    target: float = 0.95
    recheck: bool = True
    is_stubborn: bool = False
    has_old_labels: bool = False


SCENARIOS = {
    "exact": Scenario(0.0, recheck=False),
    "never": Scenario(0.0),
    "err8": Scenario(0.08),
    "stubborn": Scenario(0.08, is_stubborn=True),
    "trusted": Scenario(0.08, recheck=False),
    "old": Scenario(0.03, target=0.97, has_old_labels=True),
}


class Run(NamedTuple):
    """A finished campaign: its answers, what it claimed, and what was so."""

    n_answers: int
    claimed: float
    right: float
    is_true: bool


def _finish(data: Data, scenario: Scenario, seed: int) -> Run:
    """Run one campaign. Where there are real people, they replace those who err at 8%."""
    rng = np.random.default_rng(seed)
    person = answer_chances(data, scenario.rate)
    if data.counts is not None and scenario.rate == 0.08:
        person = data.counts
    old = None
    if scenario.has_old_labels:
        old = draw_answers(answer_chances(data, 0.1), rng)
    campaign = mg.Campaign(
        data.X, old, target=scenario.target, recheck=scenario.recheck, random_state=seed
    )
    n_answers = work(campaign, person, rng, scenario.is_stubborn)
    right = float(data.is_right(campaign.result()["label"].to_numpy(int)).mean())
    claimed = campaign.guarantee().low
    return Run(n_answers, claimed, right, right >= claimed >= scenario.target - 1e-9)


def _print_runs(title: str, runs: dict[str, list[Run]], units: dict[str, int], unit: str) -> None:
    """Print each set's means, with its answers as a ratio to a unit of cost."""
    lines = []
    ratios = []
    for name, found in runs.items():
        n_answers, claimed, right, _ = np.mean(found, axis=0)
        ratios.append(n_answers / units[name])
        n_true = f"{sum(run.is_true for run in found)} of {len(found)}"
        figures = f"{ratios[-1]:.2f}", 100 * claimed, 100 * right
        lines.append([name, round(n_answers), units[name], *figures, n_true])
    truths = [run.is_true for found in runs.values() for run in found]
    lines.append(["All", "", "", f"{gmean(ratios):.2f}", "", "", f"{sum(truths)} of {len(truths)}"])
    print_table([title, "Answers", unit, "Ratio", "Claimed", "Right", "True runs"], lines)


def finish(options: argparse.Namespace) -> None:
    """Print the answers that finish each set, for each kind of person, beside the peer's."""
    sets = {name: load_data(options.folder, name) for name in options.sets or SETS}
    peers = {name: peer_answers(data.X, data.y) for name, data in sets.items()}
    for title in options.people:
        runs = {}
        for name, data in sets.items():
            n_seeds = 1 if len(data.y) > LARGE else options.seeds
            runs[name] = [_finish(data, SCENARIOS[title], seed) for seed in range(n_seeds)]
        _print_runs(title, runs, peers, "Peer")


def _reviews(folder: Path) -> list[str]:
    return sorted(path.name.partition(".")[0] for path in (folder / REVIEWS).glob("*.csv.gz"))


def _one_of_each(y: np.ndarray, rng: np.random.Generator) -> dict[int, int]:
    """The labels that a search starts with."""
    return {int(rng.choice(np.flatnonzero(y == kind))): kind for kind in (0, 1)}


def _percent_to_find(y: np.ndarray, asked: list[int]) -> float:
    """The percentage of the rows that are read until 95% of the relevant ones are among them."""
    distinct = list(dict.fromkeys(asked))
    return 100 * (np.searchsorted(np.cumsum(y[distinct]), 0.95 * y.sum()) + 1) / len(y)


def recall(options: argparse.Namespace) -> None:
    """Print the percentage of rows that are read until 95% of a class is found, and shown to be."""
    lines = []
    for name in options.sets or _reviews(options.folder):
        table = load_table(options.folder / REVIEWS / f"{name}.csv.gz")
        y = table.pop("label").to_numpy()
        graph = mg.AdaptiveAffinity().fit(table)  # As a campaign would, but once for all of them.
        words = review_words(table, longest=2)
        found = []
        for seed in range(options.seeds):
            first = _one_of_each(y, np.random.default_rng(seed))
            figures = [_percent_to_find(y, peer_reading(words, y, list(first)))]
            for recheck in False, True:
                campaign = mg.Campaign(graph, first, find=1, recheck=recheck, random_state=seed)
                asked = [*first, *answer_truly(campaign, y)]
                figures += [_percent_to_find(y, asked), 100 * len(asked) / len(y)]
            found.append(figures)
        lines.append([name, *np.mean(found, axis=0)])
    ours = ["`recheck=False`, to find", "To show", "Default, to find", "To show"]
    print_table(["Set", "Peer, to find", *ours], lines)


def _search(data: Data, seed: int) -> Run:
    rng = np.random.default_rng(seed)
    campaign = mg.Campaign(data.X, _one_of_each(data.y, rng), find=1, target=0.9, random_state=seed)
    n_answers = work(campaign, answer_chances(data, 0.03), rng)
    result = campaign.result()
    is_found = (result["label"] == 1) & (result["source"] == "given")
    share = float(is_found[data.y == 1].mean())
    claimed = campaign.guarantee().low
    return Run(n_answers, claimed, share, share >= claimed >= 0.9 - 1e-9)


def search(options: argparse.Namespace) -> None:
    """Print the answers that find 90% of a review's relevant rows, if the reader errs at 3%."""
    runs = {}
    n_rows = {}
    for name in options.sets or _reviews(options.folder):
        data = load_data(options.folder, f"{REVIEWS}/{name}")
        runs[name] = [_search(data, seed) for seed in range(options.seeds)]
        n_rows[name] = len(data.y)
    _print_runs("Set", runs, n_rows, "Rows")


def _add_batch(data: Data, rate: float, seed: int) -> dict[str, float]:
    """Finish the first rows of a shuffled set, and then a batch of more."""
    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(data.y))[: FIRST + ADDED]
    X, y, person = data.X[rows], data.y[rows], answer_chances(data, rate)[rows]
    campaign = mg.Campaign(X[:FIRST], recheck=rate > 0, random_state=seed)
    work(campaign, person, rng)
    delivered = campaign.result()["label"]
    model = campaign.model
    guesses = pd.DataFrame(model.predict_proba(X[FIRST:]), columns=model.classes_)

    campaign.add_rows(X[FIRST:])
    found = {"answers": work(campaign, person, rng)}
    labels = campaign.result()["label"]
    shown = campaign.guarantee()
    found["changed"] = np.sum(labels[:FIRST] != delivered)
    found["batch true"] = np.mean(labels[FIRST:] == y[FIRST:]) >= shown.batches[1].low >= 0.95
    found["all true"] = np.mean(labels == y) >= shown.low
    found["all claimed"] = 100 * shown.low
    if not rate:
        separate = mg.Campaign(X[FIRST:], guesses=guesses, recheck=False, random_state=seed)
        found["separate"] = work(separate, person[FIRST:], rng)
    return found


def batches(options: argparse.Namespace) -> None:
    """Print a new batch's answers. Exact ones stand beside those of a campaign of its own."""
    for rate in options.rates:
        lines = []
        for name in options.sets or BATCH_SETS:
            data = load_data(options.folder, name)
            runs = pd.DataFrame([_add_batch(data, rate, seed) for seed in range(options.seeds)])
            line = runs.mean().to_dict()
            for claim in "batch true", "all true":
                line[claim] = f"{runs[claim].sum()} of {len(runs)}"
            lines.append([name, *line.values()])
        print_table([f"People err at {rate:.0%}", *runs], lines)


def _class_quality(data: Data, rate: float, seed: int) -> list[float]:
    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(data.y))[:FIRST]
    X = data.X.iloc[rows].reset_index(drop=True) if hasattr(data.X, "iloc") else data.X[rows]
    y = data.y[rows]
    campaign = mg.Campaign(X, recheck=rate > 0, random_state=seed)
    work(campaign, answer_chances(data, rate)[rows], rng)
    labels = campaign.result()["label"].to_numpy(int)
    told = campaign.quality()

    scoring = {"labels": told.index.to_numpy(int), "average": None, "zero_division": np.nan}
    precision, recall = precision_score(y, labels, **scoring), recall_score(y, labels, **scoring)
    covers = [
        ~((truth < told[f"{kind}_low"] - 1e-9) | (truth > told[f"{kind}_high"] + 1e-9))
        for kind, truth in [("precision", precision), ("recall", recall)]
    ]
    worst = np.fmin(precision, recall)
    is_named = told["weak"].notna().to_numpy()
    return [
        100 * np.mean(covers),
        100 * np.mean(told["recall_high"] - told["recall_low"]),
        np.sum(worst < 0.7),
        np.sum(is_named & (worst < 0.7)),
        np.sum(is_named & (worst > 0.9)),
        100 * recall_score(y, labels, average="macro"),
    ]


def quality(options: argparse.Namespace) -> None:
    """Print how often the intervals cover the truth, and which weak classes are named."""
    lines = []
    for name in options.sets or QUALITY_SETS:
        data = load_data(options.folder, name)
        for rate in options.rates:
            runs = [_class_quality(data, rate, seed) for seed in range(options.seeds)]
            lines.append([name, f"{rate:.0%}", *np.mean(runs, axis=0)])
    titles = "Covered", "Width of recall", "Under 70%", "Of those, named", "Named, though over 90%"
    print_table(["Set", "People err", *titles, "Mean recall"], lines)
    tweets = load_data(options.folder, "tweets")
    results = (peer_result(tweets.X, tweets.y, seed) for seed in range(8))
    recalls = [recall_score(tweets.y, labels, average="macro") for labels in results]
    print(f"The peer's mean recall on tweets, over eight runs: {100 * np.mean(recalls):.1f}")


def status(_: argparse.Namespace) -> None:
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


def main() -> None:
    """Run the chosen parts."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", help="in place of each part's own")
    parser.add_argument("--seeds", type=int, default=3, help="campaigns on each set")
    parser.add_argument(
        "--people",
        nargs="+",
        choices=SCENARIOS,
        default=list(SCENARIOS),
        help="who answers in `finish`",
    )
    parser.add_argument(
        "--rates",
        nargs="+",
        type=float,
        default=[0.0, 0.08],
        help="of slips, in `batches` and `quality`",
    )
    warnings.simplefilter("ignore", UserWarning)
    run_parts([finish, recall, search, batches, quality, status], parser)


if __name__ == "__main__":
    main()
