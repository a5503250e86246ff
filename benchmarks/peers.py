"""What people would otherwise use: other learners, and other ways to finish a data set."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import beta
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances_argmin
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import StandardScaler, normalize, scale
from sklearn.semi_supervised import LabelSpreading
from sklearn.svm import LinearSVC

from .protocol import Rows

PEER_AUDITS = (70, 100, 200, 400, 800)


class TablePeers:
    """scikit-learn's defaults, with numbers standardized and text one-hot encoded."""

    names = ("Logistic", "Forest")

    def __init__(self, X: Rows) -> None:
        frame = pd.DataFrame(X)
        numbers = frame.select_dtypes("number")
        parts = [StandardScaler().fit_transform(numbers)] if numbers.shape[1] else []
        parts += [pd.get_dummies(frame[name]) for name in frame if name not in numbers]
        self.X = np.hstack(parts).astype(np.float64)

    def predict(self, name: str, given: np.ndarray) -> np.ndarray:
        """One peer's class for every row. `given` holds -1 at unlabelled rows."""
        forest = RandomForestClassifier(random_state=0)
        model = forest if name == "Forest" else LogisticRegression(max_iter=1000)
        return model.fit(self.X[given >= 0], given[given >= 0]).predict(self.X)


class EmbeddingPeers:
    """Lightly regularized logistic regression, and the nearest class centroid by cosine."""

    names = ("Logistic", "Centroids")

    def __init__(self, X: np.ndarray) -> None:
        self.X = X

    def predict(self, name: str, given: np.ndarray) -> np.ndarray:
        """One peer's class for every row. `given` holds -1 at unlabelled rows."""
        rows, codes = self.X[given >= 0], given[given >= 0]
        if name == "Logistic":
            return LogisticRegression(C=100, max_iter=1000).fit(rows, codes).predict(self.X)
        centroids = normalize(np.eye(codes.max() + 1)[codes].T @ rows)
        return (self.X @ centroids.T).argmax(axis=1)


class GraphPeers:
    """scikit-learn's and GraphLearning's methods, on graphs of 10 neighbours."""

    names = ("LabelSpreading", "WNLL", "Poisson", "Poisson MBO")

    def __init__(self, X: np.ndarray) -> None:
        from graphlearning import weightmatrix  # The demo runs without this library.

        self.X = np.asarray(X, dtype=np.float64)
        self.weights = weightmatrix.knn(self.X, 10)
        self.connectivity = kneighbors_graph(self.X, 10, include_self=True)

    def predict(self, name: str, given: np.ndarray) -> np.ndarray:
        """One peer's class for every row. `given` holds -1 at unlabelled rows."""
        from graphlearning import ssl

        if name == "LabelSpreading":
            # The kernel is the graph that kernel="knn" would build at every fit.
            model = LabelSpreading(kernel=lambda *_: self.connectivity.copy(), alpha=0.9)
            return model.fit(self.X, given).transduction_
        if name == "WNLL":
            model = ssl.laplace(self.weights, reweighting="wnll")
        elif name == "Poisson":
            # The default solver diverges on a graph of several components.
            model = ssl.poisson(self.weights, solver="gradient_descent")
        else:
            n_classes = given.max() + 1
            even = np.full(n_classes, 1 / n_classes)
            model = ssl.poisson_mbo(self.weights, even, solver="gradient_descent")
        rows = np.flatnonzero(given >= 0)
        return model.fit_predict(rows, given[rows])


def peer_learner(
    X: Rows, seed: int = 0
) -> tuple[np.ndarray, LogisticRegression | RandomForestClassifier]:
    """The rows as numbers, with a random forest for a table and otherwise logistic regression."""
    if isinstance(X, pd.DataFrame):
        return scale(pd.get_dummies(X).astype(float)), RandomForestClassifier(random_state=seed)
    return X, LogisticRegression(C=30, max_iter=300)


class PeerStop(NamedTuple):
    """Where the peer stops learning, and what that costs in all.

    It has the `predictions` of the `free` rows, the surest first, and audits so many of them.
    """

    cost: float
    free: np.ndarray
    predictions: np.ndarray
    n_audited: int


def peer_stop(
    X: Rows, y: np.ndarray, target: float = 0.95, confidence: float = 0.9, seed: int = 0
) -> PeerStop:
    """Margin sampling and PAC labelling, with their best stop and audit in hindsight."""
    X, learner = peer_learner(X, seed)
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


def peer_answers(X: Rows, y: np.ndarray, target: float = 0.95) -> int:
    """The answers that the peer takes."""
    return round(peer_stop(X, y, target).cost)


def peer_result(X: Rows, y: np.ndarray, seed: int) -> np.ndarray:
    """The labels that the peer delivers for a target of 95%, after one of its audits."""
    _, free, predictions, n_audited = peer_stop(X, y, seed=seed)
    rng = np.random.default_rng(seed)
    is_answered = _peer_endings(predictions != y[free], n_audited, 0.05 * len(y), 0.9, rng)[0]
    labels = y.copy()
    labels[free[~is_answered]] = predictions[~is_answered]
    return labels


def peer_reading(words: sparse.csr_matrix, y: np.ndarray, first: list[int]) -> list[int]:
    """The rows in the order in which a linear SVM reads them, until it has found 95%."""
    peer = LinearSVC(C=0.11, class_weight="balanced", random_state=0)
    rows = list(first)
    while y[rows].sum() < 0.95 * y.sum():
        scores = peer.fit(words[rows], y[rows]).decision_function(words)
        scores[rows] = -np.inf
        rows += np.argsort(-scores)[:20].tolist()
    return rows


def review_words(table: pd.DataFrame, longest: int) -> sparse.csr_matrix:
    """The TF-IDF of papers' titles and abstracts, in terms of up to `longest` words."""
    texts = table["title"].fillna("") + " " + table["abstract"].fillna("")
    return TfidfVectorizer(sublinear_tf=True, ngram_range=(1, longest)).fit_transform(texts)
