"""The people who answer the benchmarks' campaigns: simulated ones, and real ones on cifar10h."""

import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from joblib import Memory
from scipy.stats import rankdata
from sklearn.model_selection import KFold

import manifoldgraphs as mg

from .peers import peer_learner, review_words
from .protocol import Rows, load_column, load_table, read

REAL = "cifar10h"
REVIEWS = "reviews"
MEMORY = Memory(Path("build") / "benchmarks", verbose=0)


class Data(NamedTuple):
    """Rows, their classes, the peer's out-of-fold probabilities, and real people's counts."""

    X: Rows
    y: np.ndarray
    chances: np.ndarray
    counts: np.ndarray | None = None

    def is_right(self, labels: np.ndarray) -> np.ndarray:
        """With real people, a label is right if no class has more answers."""
        if self.counts is None:
            return labels == self.y
        return self.counts[np.arange(len(labels)), labels] == self.counts.max(axis=1)


def load_data(folder: Path, name: str) -> Data:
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
    return Data(X, y, out_of_fold(X, y, is_text=name.startswith(REVIEWS)), counts)


@MEMORY.cache
def out_of_fold(X: Rows, y: np.ndarray, is_text: bool = False) -> np.ndarray:
    """The peer's probabilities for each row, from the labels of two other folds."""
    features, learner = peer_learner(review_words(X, longest=1) if is_text else X)
    chances = np.zeros((len(y), y.max() + 1))
    with warnings.catch_warnings(action="ignore"):
        for train, test in KFold(3, shuffle=True, random_state=0).split(y):
            learner.fit(features[train], y[train])
            chances[np.ix_(test, learner.classes_)] = learner.predict_proba(features[test])
    return chances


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


def draw_answers(chances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One answer for each line of chances."""
    totals = chances.cumsum(axis=1)
    return (totals > rng.random((len(chances), 1)) * totals[:, -1:]).argmax(axis=1)


def work(
    campaign: mg.Campaign, person: np.ndarray, rng: np.random.Generator, is_stubborn: bool = False
) -> int:
    """Answer by a person's `answer_chances` until nothing is asked, and count the answers.

    A stubborn person repeats their last answer to a row half of the time.
    """
    n_answers = 0
    earlier: dict[int, int] = {}
    while rows := campaign.ask(20):
        answers = dict(zip(rows, draw_answers(person[rows], rng).tolist(), strict=True))
        if is_stubborn:
            answers |= {r: earlier[r] for r in rows if r in earlier and rng.random() < 0.5}
            earlier |= answers
        campaign.label(answers)
        n_answers += len(rows)
    return n_answers


def answer_truly(campaign: mg.Campaign, y: np.ndarray) -> list[int]:
    """Answer with the true classes until nothing is asked, and return the rows as they came."""
    asked = []
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        while rows := campaign.ask(20):
            campaign.label({row: y[row] for row in rows})
            asked.extend(rows)
    return asked
