"""The answers that it takes to finish a data set, or to find a rare class, beside a peer's.

python -m benchmarks.finishing DATA_FOLDER [--part accuracy|recall|guesses] [--target 0.95]
"""

import argparse
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.stats import beta, gmean
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances_argmin
from sklearn.preprocessing import scale
from sklearn.svm import LinearSVC

import manifoldgraphs as mg

from .campaign import read
from .protocol import load, load_column, load_table, print_table

SETS = ("tweets", "usps_train", "agnews", "chess", "letter", "stackoverflow", "banking77")
PEER_AUDITS = (70, 100, 200, 400, 800)


class Run(NamedTuple):
    """A finished campaign, its rows in the order of asking, and its forecasts of their number."""

    campaign: mg.Campaign
    asked: list[int]
    forecasts: list[int]

    @property
    def forecasts_hold(self) -> bool:
        """Whether, at most moments from halfway on, `remaining` was within a third of the truth."""
        left = len(self.asked) - np.arange(len(self.asked))
        near = abs(np.array(self.forecasts) - left) <= left / 3
        return bool(near[len(near) // 2 :].mean() > 0.5)


def finish(X: Any, y: np.ndarray, labels: Any = None, recheck: bool = False, **options: Any) -> Run:
    """Answer a campaign in batches of 20, with the true classes, until it is done.

    Like the peers, it takes every answer to be right, unless it is told to `recheck`.
    """
    run = Run(
        mg.Campaign(X, labels, recheck=recheck, **options),
        list(labels or ()),
        [0] * len(labels or ()),
    )
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        while rows := run.campaign.ask(20):
            left = run.campaign.remaining()
            run.forecasts.extend(range(left, left - len(rows), -1))
            run.campaign.label({row: y[row] for row in rows})
            run.asked.extend(rows)
    return run


class PeerStop(NamedTuple):
    """Where the peer stops learning, and what that costs in all.

    It has the `predictions` of the `free` rows, the surest first, and audits so many of them.
    """

    cost: float
    free: np.ndarray
    predictions: np.ndarray
    n_audited: int


def peer_stop(
    X: Any, y: np.ndarray, target: float = 0.95, confidence: float = 0.9, seed: int = 0
) -> PeerStop:
    """Margin sampling and PAC labelling, with their best stop and audit in hindsight.

    A table gets a random forest, and anything else logistic regression.
    """
    learner = LogisticRegression(C=30, max_iter=300)
    if isinstance(X, pd.DataFrame):
        X = scale(pd.get_dummies(X).astype(float))
        learner = RandomForestClassifier(random_state=seed)
    rng = np.random.default_rng(seed)
    centres = KMeans(2 * max(10, len(set(y))), n_init=1, random_state=seed).fit(X).cluster_centers_
    labeled = np.zeros(len(y), bool)
    labeled[pairwise_distances_argmin(centres, X)] = True
    best = PeerStop(target * len(y), np.empty(0, int), y[:0], 0)
    while (n_labels := labeled.sum()) + PEER_AUDITS[0] < best.cost:
        free = np.flatnonzero(~labeled)
        chances = learner.fit(X[labeled], y[labeled]).predict_proba(X[free])
        top = np.sort(chances)
        surest_first = np.argsort(-top[:, -1], kind="stable")
        predictions = learner.classes_[chances.argmax(axis=1)][surest_first]
        errors = predictions != y[free[surest_first]]
        for n in (n for n in PEER_AUDITS if n < len(free)):
            endings = _peer_endings(errors, n, (1 - target) * len(y), confidence, rng)
            cost = n_labels + endings.sum(axis=1).mean()
            if cost < best.cost:
                best = PeerStop(cost, free[surest_first], predictions, n)
        labeled[free[np.argsort(top[:, -1] - top[:, -2])[: -(-n_labels // 4)]]] = True
    return best


def _peer_endings(
    errors: np.ndarray, n: int, budget: float, confidence: float, rng: np.random.Generator
) -> np.ndarray:
    """For 100 audits, a mask of the rows that are drawn, or lie past where the bound fails."""
    bounds = len(errors) * beta.ppf(confidence, np.arange(n) + 1, n - np.arange(n))
    too_many = (bounds <= budget).sum()
    drawn = np.zeros((100, len(errors)), bool)
    for line in drawn:
        line[rng.choice(len(errors), n, replace=False)] = True
    return drawn | (np.cumsum(drawn & errors, axis=1) >= too_many)


def peer_answers(X: Any, y: np.ndarray, target: float = 0.95) -> int:
    """The answers that the peer takes."""
    return round(peer_stop(X, y, target).cost)


def peer_result(X: Any, y: np.ndarray, seed: int) -> np.ndarray:
    """The labels that the peer delivers for a target of 95%, after one of its audits."""
    _, free, predictions, n_audited = peer_stop(X, y, seed=seed)
    rng = np.random.default_rng(seed)
    is_answered = _peer_endings(predictions != y[free], n_audited, 0.05 * len(y), 0.9, rng)[0]
    labels = y.copy()
    labels[free[~is_answered]] = predictions[~is_answered]
    return labels


def _ours(folder: Path, name: str, target: float, seed: int) -> tuple[int, bool, bool]:
    X, y = read(folder, name)
    run = finish(X, y, target=target, random_state=seed)
    holds = np.mean(run.campaign.result()["label"] == y) >= run.campaign.guarantee().low
    return len(run.asked), holds, run.forecasts_hold


def accuracy(options: argparse.Namespace) -> None:
    """Print the answers until the target is shown, as means over the seeds."""
    folder, target, seeds = options.folder, options.target, range(options.seeds)
    jobs = (delayed(_ours)(folder, name, target, seed) for name in options.sets for seed in seeds)
    ours = np.reshape(Parallel(-1)(jobs), (len(options.sets), len(seeds), 3))
    peers = Parallel(-1)(delayed(peer_answers)(*read(folder, n), target) for n in options.sets)
    counts, held = ours[..., 0].mean(axis=1), ours[..., 1:].sum(axis=1)
    rows = [
        [name, round(count), peer, f"{count / peer:.2f}", *(f"{k} of {len(seeds)}" for k in holds)]
        for name, count, peer, holds in zip(options.sets, counts, peers, held, strict=True)
    ]
    mean = ["Geometric mean", "", "", f"{gmean(counts / peers):.2f}", "", ""]
    print_table(["Set", "Ours", "Peer", "Ratio", "Guarantee true", "Forecast near"], [*rows, mean])


def _peer_reading(words: Any, y: np.ndarray, first: list[int]) -> list[int]:
    """The rows in the order in which a linear SVM reads them, until it has found 95%."""
    peer = LinearSVC(C=0.11, class_weight="balanced", random_state=0)
    rows = list(first)
    while y[rows].sum() < 0.95 * y.sum():
        scores = peer.fit(words[rows], y[rows]).decision_function(words)
        scores[rows] = -np.inf
        rows += np.argsort(-scores)[:20].tolist()
    return rows


def _percent_to_find(y: np.ndarray, asked: list[int]) -> float:
    """The percentage of the rows that are read until 95% of the relevant ones are among them."""
    distinct = list(dict.fromkeys(asked))
    return 100 * (np.searchsorted(np.cumsum(y[distinct]), 0.95 * y.sum()) + 1) / len(y)


def _screen(path: Path, n_seeds: int) -> np.ndarray:
    """A review's line of `recall`, as means over the seeds."""
    table = load_table(path)
    y = table.pop("label").to_numpy()
    graph = mg.AdaptiveAffinity().fit(table)  # As a campaign would, but once for all of them.
    texts = table["title"].fillna("") + " " + table["abstract"].fillna("")
    words = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2)).fit_transform(texts)
    lines = []
    for seed in range(n_seeds):
        rng = np.random.default_rng(seed)
        first = [int(rng.choice(np.flatnonzero(y == kind))) for kind in (0, 1)]
        labels = {row: y[row] for row in first}
        line = [_percent_to_find(y, _peer_reading(words, y, first))]
        for recheck in False, True:
            asked = finish(graph, y, labels, recheck, find=1, random_state=seed).asked
            line += [_percent_to_find(y, asked), 100 * len(asked) / len(y)]
        lines.append(line)
    return np.mean(lines, axis=0)


def recall(options: argparse.Namespace) -> None:
    """Print the percentage of rows that are read until 95% of a class is found, and shown to be."""
    paths = sorted((options.folder / "reviews").glob("*.csv.gz"))
    figures = Parallel(-1)(delayed(_screen)(path, options.seeds) for path in paths)
    names = [path.name.partition(".")[0] for path in paths]
    rows = [[name, *line] for name, line in zip(names, figures, strict=True)]
    rows.append(["Mean", *np.mean(figures, axis=0)])
    ours = ["Exact, to find", "Exact, to show", "Rechecked, to find", "Rechecked, to show"]
    print_table(["Set", "Peer, to find", *ours], rows)


def _stance(folder: Path, guessed: bool, seed: int) -> int:
    X, y = load(folder, "text/stance")
    guesses = None
    if guessed:
        keys = "guess", "guess_confidence"
        guesses = tuple(load_column(folder, "text/stance", key) for key in keys)
    options = {"guesses": guesses, "target": 0.9, "random_state": seed}
    return len(finish(X.astype(np.float32), y, **options).asked)


def guesses(options: argparse.Namespace) -> None:
    """Print the answers that finish stance to 90%, without and with a language model's guesses."""
    seeds = range(options.seeds)
    jobs = (
        delayed(_stance)(options.folder, guessed, s) for guessed in (False, True) for s in seeds
    )
    plain, guessed = np.reshape(Parallel(-1)(jobs), (2, -1)).mean(axis=1)
    print_table(["Without", "With", "Ratio"], [[plain, guessed, f"{guessed / plain:.2f}"]])


def main() -> None:
    """Run the chosen parts."""
    parts = {part.__name__: part for part in (accuracy, recall, guesses)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--part", choices=parts)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--target", type=float, default=0.95)
    parser.add_argument("--seeds", type=int, default=2, help="campaigns on each set")
    options = parser.parse_args()
    for name, part in parts.items():
        if options.part in (None, name):
            part(options)


if __name__ == "__main__":
    main()
