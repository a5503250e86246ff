"""The default beside the supervised learners that people would otherwise fit, on the same draws."""

import argparse
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import r2_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale
from sklearn.svm import SVC

import manifoldgraphs as mg

from . import suites
from .generated import network, rare_class
from .protocol import draw_exactly, draw_labels, error, print_table, row_order
from .supervised import EmbeddingPeers, TablePeers

SURE = 0.95


def fit_draws(X: Any, draws: Iterable[np.ndarray]) -> Iterable[mg.GraphClassifier]:
    """The default, fitted to each draw in turn on one graph."""
    model = None
    for given in draws:
        model = mg.GraphClassifier().fit(X, given) if model is None else model.refit(given)
        yield model


def measure(cases: Iterable[suites.Case], kind: Any, n_draws: int) -> pd.DataFrame:
    """One row a case: the errors, the accuracy that was claimed, and the rows that were sure."""
    warnings.simplefilter("ignore")
    rows = []
    for name, X, y, counts in cases:
        peers, names = kind(X), [f"{name} {count}" for count in counts for _ in range(n_draws)]
        draws = [suites.draw(y, count, seed) for count in counts for seed in range(n_draws)]
        for case, given, model in zip(names, draws, fit_draws(X, draws), strict=True):
            right = (model.transduction_ == y)[given < 0]
            sure = model.label_distributions_[given < 0].max(axis=1) >= SURE
            hope = 100 * (model.choices_["expected_accuracy"] - right.mean())
            alone = mg.propagate(model, method="balanced").labels
            rows.append(
                {"case": case, "Ours": error(model.transduction_, y, given)}
                | {peer: error(peers.predict(peer, given), y, given) for peer in peers.names}
                | {"Graph alone": error(alone, y, given), "Too hopeful by": hope}
                | {"miss": abs(hope), "sure": sure.mean(), "sure_right": (sure & right).mean()}
            )
    return pd.DataFrame(rows).groupby("case", sort=False).mean()


def compare(cases: Iterable[suites.Case], kind: Any, n_draws: int) -> None:
    """Print each case, and how the whole stands to the peers and to its own claims."""
    found = pd.concat(Parallel(-1)(delayed(measure)([case], kind, n_draws) for case in cases))
    mean, peers, hope = found.mean(), list(kind.names), found["Too hopeful by"]
    shown = ["Ours", *peers, "Graph alone", "Too hopeful by"]
    print_table(
        ["Set, labels a class", *shown], [*found[shown].itertuples(), ["Mean", *mean[shown]]]
    )
    close = (found["Ours"] <= found[peers].min(axis=1) + 1).sum()
    print(f"{mean['Ours'] / mean[peers].min():.3f} of the better peer's mean;", end=" ")
    print(f"within a point of the better peer in {close} of {len(found)} cases")
    print(f"expected_accuracy misses a case's mean by {hope.abs().mean():.1f},", end=" ")
    print(f"a draw by {mean['miss']:.1f}, and is at most {hope.max():.1f} too hopeful")
    print(f"{mean['sure']:.1%} of the rows are sure, and", end=" ")
    print(f"{mean['sure_right'] / mean['sure']:.1%} of those are right\n")


def tables(data: Path, n_draws: int) -> None:
    compare(suites.tables(data / "tables"), TablePeers, n_draws)


def embeddings(data: Path, n_draws: int) -> None:
    compare(suites.embeddings(data / "text"), EmbeddingPeers, n_draws)


def other_tables(_: Path, n_draws: int) -> None:
    compare(suites.other_tables(), TablePeers, n_draws)


def paper(data: Path, n_draws: int) -> None:
    compare(suites.twelve_cases(data), TablePeers, n_draws)


def networks(data: Path, n_draws: int) -> None:
    with np.load(data / "networks" / "cora.npz") as cora:
        X, y, test, given = cora["X"], cora["y"], cora["test"], np.full(len(cora["y"]), -1)
        given[cora["train"]] = y[cora["train"]]
        links = sparse.csr_array((np.ones(len(cora["edges"])), cora["edges"].T), (len(y), len(y)))
    order = row_order(len(y))
    links = 1.0 * (links + links.T > 0)[order][:, order]
    test = np.argsort(order)[test]
    rows = [["Cora", *_network_accuracies(links, X[order], y[order], given[order], test)]]
    for homophily, signal in (0.8, 0), (0.8, 1.5), (0.5, 1.5), (0.25, 2.5), (0.05, 2.5):
        links, X, y = network(homophily, signal)
        draws = (draw_labels(y, 20, seed) for seed in range(n_draws))
        found = [_network_accuracies(links, X, y, given, given < 0) for given in draws]
        rows.append([f"{homophily:.0%} within classes, signal {signal}", *np.mean(found, axis=0)])
    print_table(["Network", "Ours", "Links alone", "Logistic, features alone"], rows)


def _network_accuracies(links: Any, X: Any, y: Any, given: Any, test: Any) -> list[float]:
    answers = [mg.propagate(links, given, features=rows).labels for rows in (X, None)]
    answers.append(TablePeers(X).predict("Logistic", given))
    return [100 * float(np.mean(answer[test] == y[test])) for answer in answers]


def regression(_: Path, n_draws: int) -> None:
    rows = []
    for name, X, y in suites.regressions():
        found, scaled = [], scale(X)
        for seed in range(n_draws):
            known = np.random.default_rng(seed).permutation(len(y)) < 50
            answers = [mg.GraphRegressor().fit(X, np.where(known, y, np.nan)).transduction_]
            for peer in RidgeCV(), RandomForestRegressor(random_state=0):
                answers.append(peer.fit(scaled[known], y[known]).predict(scaled))
            found.append([r2_score(y[~known], answer[~known]) for answer in answers])
        rows.append([name, *(f"{score:.3f}" for score in np.mean(found, axis=0))])
    print_table(["R² from 50 targets", "Ours", "Ridge", "Forest"], rows)


def rare(*_: Any) -> None:
    rows = []
    for n_columns in 2, 5, 10, 30:
        sets = [rare_class(seed, n_columns) for seed in range(10)]
        fits = (mg.GraphClassifier().fit(X, draw_exactly(y, 5, s)) for s, (X, y) in enumerate(sets))
        called = np.array([model.transduction_ == 1 for model in fits])
        counts, found = called.sum(axis=1), called[:, sets[0][1] == 1].sum(axis=1)
        rows.append([n_columns, f"{counts.min()} to {counts.max()}", found.min()])
    print_table(["Columns", "Rows called rare, on 10 seeds", "Fewest found of the 20"], rows)


def many_labels(data: Path, _: int) -> None:
    """From 500 labels to half of the rows, beside the best of three supervised learners."""
    cases = (c for suite, c in suites.every_case(data, 10_000) if suite != "Generated")
    parts = Parallel(-1, batch_size=1)(delayed(_with_many)(*case[:3]) for case in cases)
    rows = [row for part in parts for row in part]
    rows.append(["Mean", *np.mean([row[1:] for row in rows], axis=0)])
    print_table(["Set, labels", "Ours", "The best peer"], rows)


def _with_many(name: str, X: Any, y: np.ndarray) -> list[list]:
    warnings.simplefilter("ignore")
    counts = sorted({500, len(y) // 2}) if len(y) >= 1000 else []
    draws, rows = [suites.draw_rows(y, count, 0) for count in counts], []
    wide = X.shape[1] > 200 and name != "mfeat"  # Pixels and embeddings are in one unit already.
    points = np.float32(X / np.abs(X).max()) if wide else TablePeers(X).X
    for count, given, model in zip(counts, draws, fit_draws(X, draws), strict=True):
        known = given >= 0
        gram = rbf_kernel(points, points[known], gamma=1 / (points.shape[1] * points.var()))
        peers = [(SVC(C=C, kernel="precomputed"), gram) for C in (1, 10)]
        peers.append((LogisticRegression(), points))
        if not wide:  # On wide rows a forest is slow, and far behind.
            peers.append((RandomForestClassifier(random_state=0), points))
        errors = [error(peer.fit(Z[known], y[known]).predict(Z), y, given) for peer, Z in peers]
        rows.append([f"{name} {count:,}", error(model.transduction_, y, given), min(errors)])
    return rows


def new_rows(data: Path, n_draws: int) -> None:
    """The error on a fifth of the rows, when they are in the fit and when they are held back."""
    rows = []
    for name, X, y, counts in *suites.tables(data / "tables"), *suites.embeddings(data / "text"):
        new = np.random.default_rng(0).random(len(y)) < 0.2
        codes = np.unique(y[~new], return_inverse=True)[1]
        draws = np.full((n_draws, len(y)), -1)
        for seed, given in enumerate(draws):
            given[~new] = np.where(suites.draw(codes, counts[-1], seed) < 0, -1, y[~new])
        inside = [np.mean(model.transduction_[new] != y[new]) for model in fit_draws(X, draws)]
        outside = [1 - model.score(X[new], y[new]) for model in fit_draws(X[~new], draws[:, ~new])]
        rows.append([name, 100 * np.mean(inside), 100 * np.mean(outside)])
    rows.append(["Mean", *np.mean([row[1:] for row in rows], axis=0)])
    print_table(["Set", "Error, in the fit", "Error, by `predict`"], rows)


def main() -> None:
    every = (
        tables,
        other_tables,
        embeddings,
        paper,
        networks,
        regression,
        rare,
        new_rows,
        many_labels,
    )
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data folder")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--draws", type=int, default=10)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", ".*unreached")
    for name in arguments.only:
        parts[name](arguments.data, arguments.draws)


if __name__ == "__main__":
    main()
