"""Campaigns with people who err: is the guarantee true, and what does it cost?

python -m benchmarks.people DATA_FOLDER [--people err8 exact ...] [--sets ...] [--seeds 5]
"""

import argparse
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Memory, Parallel, delayed
from scipy.stats import binom, gmean, rankdata
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.preprocessing import scale

import manifoldgraphs as mg

from .campaign import read
from .finishing import SETS, peer_answers
from .protocol import load_column, load_table, print_table

REAL = "cifar10h"
REVIEWS = "reviews"
MEMORY = Memory(Path("build") / "benchmarks", verbose=0)


class Scenario(NamedTuple):
    """Who answers, by each person's mean error rate, and the campaign's options."""

    rates: tuple[float, ...]
    target: float = 0.95
    recheck: bool = True
    is_stubborn: bool = False
    has_old_labels: bool = False


SCENARIOS = {
    "err8": Scenario((0.08,)),
    "err3": Scenario((0.03,)),
    "never": Scenario((0.0,)),
    "exact": Scenario((0.0,), recheck=False),
    "old": Scenario((0.03,), target=0.97, has_old_labels=True),
    "old_ignored": Scenario((0.03,), target=0.97),
    "stubborn": Scenario((0.08,), is_stubborn=True),
    "team": Scenario((0.08, 0.08, 0.35)),
}


class Data(NamedTuple):
    """Rows, their classes, the peer's out-of-fold probabilities, and real people's counts."""

    X: np.ndarray | pd.DataFrame
    y: np.ndarray
    chances: np.ndarray
    counts: np.ndarray | None = None

    def is_right(self, labels: np.ndarray) -> np.ndarray:
        """With real people, a label is right if no class has more answers."""
        if self.counts is None:
            return labels == self.y
        return self.counts[np.arange(len(labels)), labels] == self.counts.max(axis=1)


class Run(NamedTuple):
    """A finished campaign: its answers, what it claimed, and what was so."""

    n_answers: int
    claimed: float
    right: float
    is_true: bool


def load(folder: Path, name: str) -> Data:
    """A set, with the probabilities that simulated people are misled by."""
    counts = None
    if name == REAL:
        X = load_column(folder / "people", REAL, "X").astype(np.float32)
        counts = load_column(folder / "people", REAL, "answers").astype(float)
        y = counts.argmax(axis=1)
    elif name.startswith(REVIEWS):
        X = load_table(folder / f"{name}.csv.gz")
        y = X.pop("label").to_numpy()
    else:
        X, y = read(folder, name)
    y = np.unique(y, return_inverse=True)[1]
    return Data(X, y, out_of_fold(X, y, is_text=name.startswith(REVIEWS)), counts)


@MEMORY.cache
def out_of_fold(X: np.ndarray | pd.DataFrame, y: np.ndarray, is_text: bool = False) -> np.ndarray:
    """The peer's probabilities for each row, from the labels of two other folds."""
    features, learner = X, LogisticRegression(C=30, max_iter=300)
    if is_text:
        texts = X["title"].fillna("") + " " + X["abstract"].fillna("")
        features = TfidfVectorizer(sublinear_tf=True).fit_transform(texts)
    elif isinstance(X, pd.DataFrame):
        features = scale(pd.get_dummies(X).astype(float))
        learner = RandomForestClassifier(random_state=0)
    chances = np.zeros((len(y), y.max() + 1))
    with warnings.catch_warnings(action="ignore"):
        for train, test in KFold(3, shuffle=True, random_state=0).split(y):
            learner.fit(features[train], y[train])
            chances[np.ix_(test, learner.classes_)] = learner.predict_proba(features[test])
    return chances


@MEMORY.cache
def unit(folder: Path, name: str) -> int:
    """The answers of the finishing peer, with people who never err."""
    data = load(folder, name)
    with warnings.catch_warnings(action="ignore"):
        return peer_answers(data.X, data.y)


def answer_chances(data: Data, rate: float) -> np.ndarray:
    """Each row's chance of each answer. People err most on hard rows, and as a model would."""
    rows = np.arange(len(data.y))
    lures = data.chances + 0.001
    lures[rows, data.y] = 0
    hardness = (rankdata(lures.max(axis=1) - data.chances[rows, data.y]) - 1) / (len(rows) - 1)
    slips = np.minimum(rate * (0.25 + 3 * hardness**3), 1)
    chances = lures * (slips / lures.sum(axis=1))[:, None]
    chances[rows, data.y] = 1 - slips
    return chances


def draw(chances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One answer for each line of chances."""
    totals = chances.cumsum(axis=1)
    return (totals > rng.random((len(chances), 1)) * totals[:, -1:]).argmax(axis=1)


def work(
    campaign: mg.Campaign, people: Sequence[np.ndarray], rng: np.random.Generator, stubborn: bool
) -> int:
    """Have the people answer in turn until nothing is asked, and count their answers."""
    n_answers = 0
    earlier: dict[int, int] = {}
    while True:
        n_before = n_answers
        for number, chances in enumerate(people):
            by = f"person {number}" if len(people) > 1 else None
            rows = campaign.ask(20, by=by)
            answers = dict(zip(rows, draw(chances[rows], rng).tolist(), strict=True))
            if stubborn:
                answers |= {r: earlier[r] for r in rows if r in earlier and rng.random() < 0.5}
                earlier |= answers
            campaign.label(answers, by=by)
            n_answers += len(rows)
        if n_answers == n_before:
            return n_answers


def finish(folder: Path, name: str, scenario: Scenario, seed: int) -> Run:
    """Run one campaign. On cifar10h, real people take the place of those who err at 8%."""
    data = load(folder, name)
    rng = np.random.default_rng(seed)
    people = [
        data.counts if name == REAL and rate == 0.08 else answer_chances(data, rate)
        for rate in scenario.rates
    ]
    old = draw(answer_chances(data, 0.1), rng) if scenario.has_old_labels else None
    options = {"target": scenario.target, "recheck": scenario.recheck, "random_state": seed}
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        campaign = mg.Campaign(data.X, old, **options)
        n_answers = work(campaign, people, rng, scenario.is_stubborn)
    right = float(data.is_right(campaign.result()["label"].to_numpy(int)).mean())
    claimed = campaign.guarantee().low
    return Run(n_answers, claimed, right, right >= claimed >= scenario.target - 1e-9)


def search(folder: Path, name: str, seed: int) -> Run:
    """Find 90% of a review's relevant rows, with a person who errs at 3%."""
    data = load(folder, name)
    rng = np.random.default_rng(seed)
    first = {int(rng.choice(np.flatnonzero(data.y == kind))): kind for kind in (0, 1)}
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        campaign = mg.Campaign(data.X, first, find=1, target=0.9, random_state=seed)
        n_answers = work(campaign, [answer_chances(data, 0.03)], rng, stubborn=False)
    result = campaign.result()
    found = (result["label"] == 1) & (result["source"] == "given")
    recall = float(found[data.y == 1].mean())
    claimed = campaign.guarantee().low
    return Run(n_answers, claimed, recall, recall >= claimed >= 0.9 - 1e-9)


def clean(folder: Path, name: str) -> list[object]:
    """The answers until old labels are really 97% right: as a campaign asks, and by cleanlab."""
    from cleanlab.rank import get_label_quality_scores

    data = load(folder, name)
    rng = np.random.default_rng(0)
    old = draw(answer_chances(data, 0.1), rng)
    person = answer_chances(data, 0.03)
    campaign = mg.Campaign(data.X, old, target=0.97, random_state=0)
    ours = 0
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        while np.mean(campaign.result()["label"] == data.y) < 0.97 and (rows := campaign.ask(20)):
            campaign.label(dict(zip(rows, draw(person[rows], rng).tolist(), strict=True)))
            ours += len(rows)
    ranking = np.argsort(get_label_quality_scores(old, out_of_fold(data.X, old)))
    gains = (draw(person, rng) == data.y).astype(int) - (old == data.y)
    is_clean = np.sum(old == data.y) + np.cumsum(gains[ranking]) >= 0.97 * len(old)
    return [name, ours, int(is_clean.argmax()) + 1 if is_clean.any() else "never"]


def report(title: str, runs: dict[str, list[Run]], units: dict[str, float]) -> None:
    """Print a table by set, and the chance of so few true runs if nine in ten were true."""
    lines = []
    ratios = []
    for name, found in runs.items():
        n_answers, claimed, right, is_true = np.mean(found, axis=0)
        ratios.append(n_answers / units[name])
        n_true = f"{round(is_true * len(found))} of {len(found)}"
        figures = f"{ratios[-1]:.2f}", 100 * claimed, 100 * right
        lines.append([name, round(n_answers), round(units[name]), *figures, n_true])
    truths = [run.is_true for found in runs.values() for run in found]
    verdict = f"{sum(truths)} of {len(truths)}, p = {binom.cdf(sum(truths), len(truths), 0.9):.2f}"
    lines.append(["All", "", "", f"{gmean(ratios):.2f}", "", "", verdict])
    print_table([title, "Answers", "Unit", "Ratio", "Claimed", "Right", "True"], lines)


def main() -> None:
    """Run the chosen people on the chosen sets."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--people", nargs="+", default=[*SCENARIOS, "find", "cleanlab"])
    parser.add_argument("--sets", nargs="+", default=[*SETS, REAL])
    parser.add_argument("--seeds", type=int, default=6, help="campaigns on each set")
    parser.add_argument("--large-seeds", type=int, default=1, help="the same past 10,000 rows")
    options = parser.parse_args()
    folder = options.folder
    for title in options.people:
        names = options.sets
        if title == "cleanlab":
            lines = Parallel(-1)(delayed(clean)(folder, name) for name in names)
            print_table(["Set", "Campaign", "cleanlab"], lines)
            continue
        if title == "find":
            paths = sorted((folder / REVIEWS).glob("*.csv.gz"))
            names = [f"{REVIEWS}/{path.name.partition('.')[0]}" for path in paths]
        n_rows = {name: len(load(folder, name).y) for name in names}
        cases = [
            (name, seed)
            for name in sorted(names, key=n_rows.get, reverse=True)
            for seed in range(options.large_seeds if n_rows[name] > 10_000 else options.seeds)
        ]
        if title == "find":
            units = n_rows
            jobs = [delayed(search)(folder, name, seed) for name, seed in cases]
        else:
            figures = Parallel(-1)(delayed(unit)(folder, name) for name in names)
            units = dict(zip(names, figures, strict=True))
            jobs = [delayed(finish)(folder, name, SCENARIOS[title], seed) for name, seed in cases]
        runs: dict[str, list[Run]] = {}
        for (name, _), run in zip(cases, Parallel(-1)(jobs), strict=True):
            runs.setdefault(name, []).append(run)
        report(title, runs, units)


if __name__ == "__main__":
    main()
