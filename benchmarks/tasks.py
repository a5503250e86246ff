"""Tags beside one logistic regression a tag, and `rank` beside two simpler rankings.

python -m benchmarks.tasks DATA_FOLDER [--part tags ranking] [--draws 4]
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score
from sklearn.preprocessing import normalize, scale

import manifoldgraphs as mg
from manifoldgraphs._learners.linear import Solver
from manifoldgraphs._learners.systems import degrees_of, laplacian

from .protocol import load, load_table, print_table

WORDS = "card", "transfer", "top", "cash", "payment", "exchange", "charge", "pending", "verify"
N_KNOWN = 50
N_QUERIES = 32
# The settings of `rank` were chosen on the last three.
RANKED = "text/tweets", "text/agnews", "mfeat", "text/stackoverflow", "usps_test", "coil20"


class Tagged(NamedTuple):
    """A set with a column for each tag. The peer treats text embeddings in its own way."""

    name: str
    X: np.ndarray
    tags: np.ndarray
    is_embedding: bool


def tagged_sets(data: Path) -> Iterator[Tagged]:
    """The sets have no tags of their own, so these come from classes or from hidden columns."""
    X, y = load(data, "text/banking77")
    names = np.load(data / "text" / "banking77.npz")["names"]
    class_tags = np.array([[word in name for word in WORDS] for name in names])
    yield Tagged("banking77", X[::3].astype(np.float32), class_tags[y[::3]], True)

    for name in "text/stackoverflow", "usps_test", "segm":
        X, y = load(data, name)
        n_classes = y.max() + 1
        # Each of six tags is had by a random third of the classes.
        orders = np.random.default_rng(0).permuted(np.tile(np.arange(n_classes), (6, 1)), axis=1)
        class_tags = orders.transpose() < n_classes // 3
        yield Tagged(Path(name).name, X.astype(np.float32), class_tags[y], name.startswith("text"))

    for name in "vehicle", "pima", "german":
        # Up to four columns are taken out, and tag the rows in their top quarter.
        table = load_table(data / "tables" / f"{name}.csv").drop(columns="label")
        hidden = table.loc[:, table.nunique() > 10].select_dtypes("number").iloc[:, :4]
        X = pd.get_dummies(table.drop(columns=hidden.columns)).to_numpy(float)
        yield Tagged(name, scale(X), (hidden > hidden.quantile(0.75)).to_numpy(), False)


def draw_tags(tags: np.ndarray, seed: int) -> np.ndarray:
    """The tags, each known on `N_KNOWN` rows, among which it is both present and absent.

    With an even seed all tags are known on the same rows, and otherwise each on its own.
    """
    rng = np.random.default_rng(seed)
    n_samples = 1 if seed % 2 == 0 else tags.shape[1]
    while True:
        keys = rng.random((len(tags), n_samples))
        given = np.where(keys <= np.sort(keys, axis=0)[N_KNOWN - 1], tags, np.nan)
        if (np.nanmin(given, axis=0) < np.nanmax(given, axis=0)).all():
            return given


def logistic(case: Tagged, given: np.ndarray) -> np.ndarray:
    """Each tag's probability, by a logistic regression on the rows where it is known."""
    if case.is_embedding:
        X = case.X
        model = LogisticRegression(C=100, max_iter=1000)
    else:
        X = scale(case.X.astype(float))
        model = LogisticRegression(max_iter=1000)
    columns = [model.fit(X[tag >= 0], tag[tag >= 0]).predict_proba(X)[:, 1] for tag in given.T]
    return np.column_stack(columns)


def tag_scores(probabilities: np.ndarray, tags: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Average precision and F1 in percent, on the unknown values, averaged over the tags."""
    scores = []
    for tag in range(tags.shape[1]):
        unknown = np.isnan(given[:, tag])
        truth = tags[unknown, tag]
        chances = probabilities[unknown, tag]
        scores.append([average_precision_score(truth, chances), f1_score(truth, chances > 0.5)])
    return 100 * np.mean(scores, axis=0)


def print_tags(data: Path, n_draws: int) -> None:
    rows = []
    for case in tagged_sets(data):
        draws = [draw_tags(case.tags, seed) for seed in range(n_draws)]
        model = mg.GraphClassifier().fit(case.X, draws[0][:, 0])
        scores = []
        for given in draws:
            ours = tag_scores(model.refit(given).label_distributions_, case.tags, given)
            theirs = tag_scores(logistic(case, given), case.tags, given)
            scores.append([ours, theirs])
        rows.append([case.name, *np.mean(scores, axis=0).T.ravel()])
    print_table(["Set", "Precision, ours", "Precision, logistic", "F1, ours", "F1, logistic"], rows)


def ranking_scores(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The mean average precision in percent of the centroid, plain manifold ranking and `rank`."""
    affinity = mg.AdaptiveAffinity().fit(X)
    unit_rows = normalize(X)
    solver = Solver(laplacian(affinity.adjacency_, 0.99))
    roots = np.sqrt(degrees_of(affinity.adjacency_))

    rng = np.random.default_rng(0)
    classes = np.flatnonzero(np.bincount(y) >= 10)
    precisions = []
    for wanted in np.resize(classes, max(N_QUERIES, len(classes))):
        positives = rng.choice(np.flatnonzero(y == wanted), 3, replace=False)
        is_given = np.isin(np.arange(len(y)), positives)
        centroid = unit_rows @ unit_rows[positives].mean(axis=0)
        plain = roots * solver.solve(roots * is_given)
        ranking = mg.rank(affinity, positives)
        ours = np.zeros(len(y))
        ours[list(ranking)] = list(ranking.values())

        truth = y[~is_given] == wanted
        precisions.append(
            [
                average_precision_score(truth, scores[~is_given])
                for scores in (centroid, plain, ours)
            ]
        )
    return 100 * np.mean(precisions, axis=0)


def print_ranking(data: Path) -> None:
    rows = []
    for name in RANKED:
        X, y = load(data, name)
        rows.append([Path(name).name, *ranking_scores(X.astype(float), y)])
    print_table(["Set", "Centroid", "Plain", "`rank`"], rows)


def main() -> None:
    parts = ["tags", "ranking"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--part", nargs="+", choices=parts, default=parts)
    parser.add_argument("--draws", type=int, default=4, help="draws of the known tags")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", ".*unreached")

    if "tags" in options.part:
        print_tags(options.data, options.draws)
    if "ranking" in options.part:
        print_ranking(options.data)


if __name__ == "__main__":
    main()
