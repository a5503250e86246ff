"""The default beside the learners that people would otherwise fit, on the same draws.

python -m benchmarks.default DATA_FOLDER [--part PART ...] [--draws 3]
"""

import argparse
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import datasets
from sklearn.ensemble import RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.preprocessing import scale

import manifoldgraphs as mg

from .generated import network
from .peers import EmbeddingPeers, GraphPeers, TablePeers
from .protocol import (
    Case,
    draw,
    draw_exactly,
    draw_labels,
    embedding_cases,
    error,
    generated_cases,
    load,
    load_column,
    paper_cases,
    print_table,
    row_order,
    run_parts,
    shuffled,
    table_cases,
)

HINT_COUNTS = (1, 5, 20)


def _errors(case: Case, kind: type, n_draws: int) -> Iterator[dict[str, object]]:
    """Our error and each peer's, for each draw. All draws share one graph."""
    name, X, y, counts = case
    peers = kind(X)
    model = mg.GraphClassifier().fit(X, draw(y, counts[0], 0))
    for count in counts:
        for seed in range(n_draws):
            given = draw(y, count, seed)
            ours = error(model.refit(given).transduction_, y, given)
            line = {"case": f"{name} {count}", "Ours": ours}
            line |= {peer: error(peers.predict(peer, given), y, given) for peer in peers.names}
            yield line


def _compare(cases: Iterable[Case], kind: type, n_draws: int) -> None:
    lines = [line for case in cases for line in _errors(case, kind, n_draws)]
    found = pd.DataFrame(lines).groupby("case", sort=False).mean()
    print_table(["Set, labels a class", *found], [*found.itertuples(), ["Mean", *found.mean()]])


def tables(options: argparse.Namespace) -> None:
    """Print the errors on twelve tables."""
    _compare(table_cases(options.folder), TablePeers, options.draws)


def embeddings(options: argparse.Namespace) -> None:
    """Print the errors on four sets of text embeddings."""
    _compare(embedding_cases(options.folder), EmbeddingPeers, options.draws)


def paper(options: argparse.Namespace) -> None:
    """Print the errors on the sets of the M-fitted paper."""
    _compare(paper_cases(options.folder), TablePeers, options.draws)


def generated(options: argparse.Namespace) -> None:
    """Print the errors on noisy, uneven and overlapping clusters, beside graph libraries."""
    _compare(generated_cases(), GraphPeers, options.draws)


def _hint_errors(model: mg.GraphClassifier, y: np.ndarray, n_draws: int) -> list[float]:
    """The mean error of a fitted model at each count of labels a class."""
    means = []
    for count in HINT_COUNTS:
        draws = (draw_exactly(y, count, seed) for seed in range(n_draws))
        means.append(
            np.mean([error(model.refit(given).transduction_, y, given) for given in draws])
        )
    return means


def _hinted_fits(
    folder: Path, name: str, X: np.ndarray, graph: FrozenEstimator
) -> Iterator[tuple[str, np.ndarray, mg.GraphClassifier]]:
    """A set's hints: the title of each, its own class for each row, and our fit with no label."""
    if name == "stance":
        guesses = load_column(folder, name, "guess")
        noise = np.random.default_rng(0).permutation(guesses)
        for title, source in {"GPT-4o's guesses": guesses, "random guesses": noise}.items():
            yield title, source, mg.GraphClassifier(graph).fit(X, guesses=source)
    else:
        vectors = np.load(folder / "class_names.npz")[f"{name}_vectors"]
        model = mg.GraphClassifier(graph, classes=dict(enumerate(vectors)))
        yield "names", (X @ vectors.T).argmax(axis=1), model.fit(X)


def hints(options: argparse.Namespace) -> None:
    """Print the errors without and with class names, or another model's guesses."""
    folder = options.folder / "text"
    lines = []
    for name in "agnews", "stackoverflow", "banking77", "stance":
        X, y = load(folder, name)
        X = X.astype(np.float32)
        graph = FrozenEstimator(mg.AdaptiveAffinity().fit(X))
        plain = mg.GraphClassifier(graph).fit(X, draw_exactly(y, 1, 0))
        without = _hint_errors(plain, y, options.draws)
        for title, source, model in _hinted_fits(folder, name, X, graph):
            unlabeled = [100 * np.mean(labels != y) for labels in (source, model.transduction_)]
            pairs = zip(without, _hint_errors(model, y, options.draws), strict=True)
            changes = [f"{before:.1f} → {after:.1f}" for before, after in pairs]
            lines.append([f"{name}, {title}", *unlabeled, *changes])
    counts = [f"{count} a class" for count in HINT_COUNTS]
    print_table(["Set and hint", "The hint alone", "Ours, no label", *counts], lines)


def _network_errors(
    links: sparse.csr_array, X: np.ndarray, y: np.ndarray, given: np.ndarray, test: np.ndarray
) -> list[float]:
    answers = [mg.propagate(links, given, features=rows).labels for rows in (X, None)]
    answers.append(TablePeers(X).predict("Logistic", given))
    return [100 * float(np.mean(answer[test] != y[test])) for answer in answers]


def networks(options: argparse.Namespace) -> None:
    """Print the errors on Cora and on generated networks."""
    with np.load(options.folder / "networks" / "cora.npz") as cora:
        X, y, test = cora["X"], cora["y"], cora["test"]
        given = np.full(len(y), -1)
        given[cora["train"]] = y[cora["train"]]
        links = sparse.csr_array((np.ones(len(cora["edges"])), cora["edges"].T), (len(y), len(y)))
    order = row_order(len(y))
    links = 1.0 * (links + links.T > 0)[order][:, order]
    test = np.argsort(order)[test]
    rows = [["Cora", *_network_errors(links, X[order], y[order], given[order], test)]]
    for homophily, signal in (0.8, 0), (0.8, 1.5), (0.5, 1.5), (0.25, 2.5), (0.05, 2.5):
        links, X, y = network(homophily, signal)
        draws = (draw_labels(y, 20, seed) for seed in range(options.draws))
        found = [_network_errors(links, X, y, given, given < 0) for given in draws]
        rows.append([f"{homophily:.0%} within classes, signal {signal}", *np.mean(found, axis=0)])
    print_table(["Network", "Ours", "Links alone", "Logistic, features alone"], rows)


def _regressions() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Sets with real targets, which scikit-learn bundles or generates."""
    yield "friedman1", *datasets.make_friedman1(2000, noise=1, random_state=0)
    yield "friedman2", *datasets.make_friedman2(2000, noise=50, random_state=0)
    yield "friedman3", *datasets.make_friedman3(2000, noise=0.1, random_state=0)
    yield "diabetes", *shuffled(*datasets.load_diabetes(return_X_y=True))
    yield "linear", *datasets.make_regression(2000, 20, n_informative=5, noise=30, random_state=0)
    yield "sparse_uncorrelated", *datasets.make_sparse_uncorrelated(2000, random_state=0)
    yield "swiss_roll", *datasets.make_swiss_roll(2000, noise=0.1, random_state=0)


def regression(options: argparse.Namespace) -> None:
    """Print R² from 50 known targets."""
    rows = []
    for name, X, y in _regressions():
        scaled = scale(X)
        found = []
        for seed in range(options.draws):
            known = np.random.default_rng(seed).permutation(len(y)) < 50
            answers = [mg.GraphRegressor().fit(X, np.where(known, y, np.nan)).transduction_]
            for peer in RidgeCV(), RandomForestRegressor(random_state=0):
                answers.append(peer.fit(scaled[known], y[known]).predict(scaled))
            found.append([r2_score(y[~known], answer[~known]) for answer in answers])
        rows.append([name, *(f"{score:.3f}" for score in np.mean(found, axis=0))])
    print_table(["R² from 50 targets", "Ours", "Ridge", "Forest"], rows)


def main() -> None:
    """Run the chosen parts."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=3)
    warnings.simplefilter("ignore")
    run_parts([tables, embeddings, hints, paper, generated, networks, regression], parser)


if __name__ == "__main__":
    main()
