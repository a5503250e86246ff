"""Figures 2, 3 and 4 of the M-fitted paper."""

import argparse
import warnings
from pathlib import Path

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from sklearn.datasets import make_moons

import manifoldgraphs as mg

from .paper import METHODS, mean_error, paper_candidates, paper_graphs
from .protocol import CASES, error, load, row_order

BLUE, ORANGE, GREEN, PURPLE, GREY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#999999"


def semicircles() -> Figure:
    """Figure 2: three graphs on two sets of semicircles, and GFHF from one label a class."""
    graphs = {
        "kNN, k=3": mg.KNNAffinity(3),
        "SIS, m=25": mg.SparsityInducedAffinity(25),
        "M-fitted, m=6, s=3": mg.ManifoldFittedAffinity(6, 3),
    }
    figure = Figure(figsize=(11, 5.4), layout="constrained")
    for axes, noise in zip(figure.subplots(2, 3), (0.05, 0.1), strict=True):
        X, y = make_moons(200, noise=noise, shuffle=False, random_state=0)
        given = np.full(200, -1)
        given[[99, 199]] = 0, 1
        order = row_order(200)
        X, y, given = X[order], y[order], given[order]
        for ax, (name, affinity) in zip(axes, graphs.items(), strict=True):
            weights = affinity.fit(X).adjacency_
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*unreached")
                labels = mg.propagate(weights, given, "gfhf").labels
            colours = np.array([{0: BLUE, 1: ORANGE, None: GREY}[label] for label in labels])
            ax.add_collection(LineCollection(X[np.transpose(weights.nonzero())], color="k", lw=0.3))
            ax.scatter(*X.T, c=colours, s=12, zorder=2)
            ax.scatter(*X[given >= 0].T, c=colours[given >= 0], marker="X", s=170, ec="k", zorder=3)
            ax.set_title(f"{name}, noise {noise}: error {error(labels, y, given):.0f}%", size=10)
            ax.set(xticks=[], yticks=[], aspect="equal")
    figure.supxlabel(
        "Crosses are the labels. Grey nodes are unreached, and count as errors.", size=10
    )
    return figure


def convergence(data: Path) -> Figure:
    """Figure 3: the cost of Algorithm 1 on USPS by iteration."""
    X, y = load(data, "usps_test")
    m = paper_candidates(y)
    costs = np.array(
        [mg.ManifoldFittedAffinity(m, 6, max_iter=t).fit(X).residuals_ for t in range(8)]
    )
    n_iter = mg.ManifoldFittedAffinity(m, 6).fit(X).n_iter_
    print(f"Algorithm 1 stops within five iterations at {np.mean(n_iter <= 5):.1%} of USPS points")
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    curve, counts = figure.subplots(1, 2)
    curve.plot(costs[:, np.argmax(n_iter == 5)], "s--", color=ORANGE, label="one image")
    curve.plot(costs.mean(axis=1), "o-", color=BLUE, label="mean of all images")
    curve.set(xlabel="iteration", ylabel="cost Q(c)")
    curve.legend(loc="center right")
    counts.bar(*np.unique(n_iter, return_counts=True), color=BLUE)
    counts.set(xlabel="iterations until the stop", ylabel="images")
    return figure


def label_counts(data: Path, n_draws: int) -> Figure:
    """Figure 4: the error of GFHF+CMN against the label count."""
    figure = Figure(figsize=(11, 6), layout="constrained")
    for ax, (name, (fewest, _)) in zip(figure.subplots(2, 3).flat, CASES.items(), strict=True):
        X, y = load(data, name)
        counts = np.array([1, 2, 3, 5, 10]) * fewest // 2
        styles = zip((BLUE, GREEN, PURPLE, ORANGE), "os^D", strict=True)
        for (graph, affinity), (colour, marker) in zip(
            paper_graphs(y).items(), styles, strict=True
        ):
            weights = affinity.fit(X).adjacency_
            errors = [mean_error(weights, y, n, n_draws, **METHODS["GFHF+CMN"]) for n in counts]
            ax.plot(counts, errors, color=colour, marker=marker, label=graph)
        ax.set(title=name, xlabel="labels a class", ylabel="error, %")
    figure.axes[0].legend()
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of .npz sets")
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--output", type=Path, default=Path("docs/images"))
    arguments = parser.parse_args()
    semicircles().savefig(arguments.output / "paper-figure-2.png", dpi=90)
    convergence(arguments.data).savefig(arguments.output / "paper-figure-3.png", dpi=90)
    label_counts(arguments.data, arguments.draws).savefig(
        arguments.output / "paper-figure-4.png", dpi=90
    )


if __name__ == "__main__":
    main()
