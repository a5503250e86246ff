"""What the order of the rows does on CAR, and what damping does for Poisson learning."""

import argparse
from pathlib import Path
from unittest import mock

import numpy as np

import manifoldgraphs as mg
from manifoldgraphs._learners.methods import poisson

from .paper import paper_graphs
from .protocol import CASES, draw_labels, error, load, print_table, row_order


def row_orders(data: Path, n_draws: int = 4) -> None:
    """Print the error on CAR in several orders, with the same rows labelled."""
    X, y = load(data, "car")
    as_in_file = np.argsort(row_order(len(y)))
    orders = {
        "The file's order": as_in_file,
        "Reversed": as_in_file[::-1],
        "By class": as_in_file[np.argsort(y[as_in_file], kind="stable")],
        "By class, falling": as_in_file[np.argsort(-y[as_in_file], kind="stable")],
    }
    for seed in range(3):
        orders[f"Shuffle {seed + 1}"] = np.random.default_rng(seed).permutation(len(y))
    models = {"The default": mg.GraphClassifier()}
    for name in "kNN", "M-fitted":
        models[f"GFHF, {name}"] = mg.GraphClassifier(paper_graphs(y)[name], method="gfhf")

    rows = []
    for name, model in models.items():
        means = []
        for order in orders.values():
            draws = [draw_labels(y, 50, seed)[order] for seed in range(n_draws)]
            model.fit(X[order], draws[0])
            errors = [error(model.refit(given).transduction_, y[order], given) for given in draws]
            means.append(np.mean(errors))
        rows.append([name, *means])
    print_table(["Learner", *orders], rows)


def damping(data: Path, n_draws: int = 10) -> None:
    """Print the error of Poisson learning on the default graph, without and with its damping."""
    triggers = {"Never damped": 1, "As it is": poisson._MOST_OVERRULED}
    means: dict[str, list[float]] = {title: [] for title in triggers}
    for name, (count, _) in CASES.items():
        X, y = load(data, name)
        weights = mg.AdaptiveAffinity().fit(X).adjacency_
        draws = [draw_labels(y, count, seed) for seed in range(n_draws)]
        for title, trigger in triggers.items():
            with mock.patch.object(poisson, "_MOST_OVERRULED", trigger):
                errors = [error(mg.propagate(weights, g, "poisson").labels, y, g) for g in draws]
            means[title].append(float(np.mean(errors)))
    print_table(['`"poisson"`', *CASES], [[title, *row] for title, row in means.items()])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of .npz sets")
    folder = parser.parse_args().data
    row_orders(folder)
    damping(folder)
