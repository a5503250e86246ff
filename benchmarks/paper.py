"""The tables and figures of "Semi-Supervised Learning with Manifold Fitted Graphs".

python -m benchmarks.paper DATA_FOLDER [--part tables variants figures] [--draws 10]
"""

import argparse
import warnings
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.datasets import make_moons
from sklearn.preprocessing import scale

import manifoldgraphs as mg

from .protocol import CASES, draw_labels, error, load, print_table, row_order

# Each method's name in the paper, with its name and class prior in `propagate`.
METHODS = {
    "LGC": ("lgc", None),
    "LNP": ("lnp", None),
    "GFHF": ("gfhf", None),
    "GFHF+CMN": ("gfhf", "uniform"),
}

# The paper's errors: a row for each method and graph, a column for each set and label count.
PUBLISHED = np.array(
    [
        [29.96, 20.89, 9.65, 4.91, 39.11, 31.12, 25.50, 16.70, 21.01, 17.50, 34.12, 30.67],
        [31.29, 22.28, 9.04, 4.45, 38.58, 30.97, 27.53, 18.20, 26.48, 22.86, 32.59, 28.59],
        [31.19, 22.42, 8.18, 5.89, 37.13, 29.30, 25.26, 16.98, 25.37, 20.80, 33.27, 29.69],
        [29.80, 21.20, 5.69, 2.88, 36.33, 28.81, 24.31, 16.45, 18.93, 13.77, 32.30, 28.27],
        [24.53, 17.96, 6.68, 3.22, 33.11, 27.36, 18.01, 11.72, 32.96, 28.02, 41.69, 33.21],
        [22.35, 16.63, 4.96, 4.19, 37.26, 28.17, 19.13, 12.37, 36.69, 29.77, 39.64, 31.60],
        [20.71, 16.51, 9.25, 3.28, 31.62, 26.10, 17.78, 11.61, 30.07, 26.32, 34.75, 29.38],
        [20.71, 16.16, 4.68, 2.91, 30.66, 25.55, 16.99, 11.53, 19.91, 15.56, 32.62, 29.21],
        [38.05, 25.02, 8.18, 3.97, 36.31, 28.71, 26.97, 15.00, 28.12, 23.02, 63.17, 53.87],
        [38.65, 22.77, 5.08, 2.25, 38.55, 28.66, 31.42, 17.28, 28.81, 26.27, 63.41, 56.37],
        [45.50, 28.72, 4.85, 2.62, 37.53, 28.48, 31.72, 17.16, 25.24, 25.08, 64.76, 57.93],
        [29.50, 19.13, 3.77, 1.97, 36.21, 27.76, 26.77, 13.88, 20.97, 15.64, 59.32, 49.48],
        [20.19, 14.58, 6.13, 3.10, 31.28, 25.96, 17.93, 11.87, 46.12, 33.84, 30.12, 27.28],
        [19.97, 14.07, 3.61, 1.90, 31.01, 25.38, 19.76, 13.37, 52.53, 41.37, 30.18, 27.11],
        [22.15, 14.35, 3.59, 2.19, 31.41, 25.33, 19.05, 13.00, 40.83, 27.76, 29.96, 27.52],
        [17.12, 12.69, 2.89, 1.61, 30.30, 24.38, 17.25, 11.16, 38.23, 25.38, 29.67, 26.69],
    ]
)
GRAPHS = ("kNN", "N-fitted", "SIS", "M-fitted")
COLUMNS = [f"{name} {count}" for name, counts in CASES.items() for count in counts]
BLUE = "#0072B2"
ORANGE = "#D55E00"
GREY = "#999999"
STYLES = {
    "kNN": (BLUE, "o"),
    "N-fitted": ("#009E73", "s"),
    "SIS": ("#CC79A7", "^"),
    "M-fitted": (ORANGE, "D"),
}


def paper_candidates(y: np.ndarray) -> int:
    """The paper's m: a quarter of the mean class size."""
    return len(y) // (4 * (y.max() + 1))


def paper_graphs(X: np.ndarray, y: np.ndarray) -> dict[str, sparse.csr_array]:
    """The four graphs at the paper's settings."""
    affinities = {
        "kNN": mg.KNNAffinity(6),
        "N-fitted": mg.NeighborhoodFittedAffinity(6),
        "SIS": mg.SparsityInducedAffinity(paper_candidates(y)),
        "M-fitted": mg.ManifoldFittedAffinity(paper_candidates(y), 6),
    }
    return {name: affinity.fit(X).adjacency_ for name, affinity in affinities.items()}


def variant_graphs(X: np.ndarray, y: np.ndarray) -> dict[str, sparse.csr_array]:
    """The kNN and M-fitted graphs, with one setting changed at a time."""
    m = paper_candidates(y)
    affinities = {
        "kNN": mg.KNNAffinity(6),
        'kNN, `weights="unit"`': mg.KNNAffinity(6, weights="unit"),
        'kNN, `symmetrize="soft_mutual"`': mg.KNNAffinity(6, symmetrize="soft_mutual"),
        "M-fitted": mg.ManifoldFittedAffinity(m, 6),
        "M-fitted, `max_iter=0`": mg.ManifoldFittedAffinity(m, 6, max_iter=0),
        "M-fitted, `sparsity=3`": mg.ManifoldFittedAffinity(m, 3),
        'M-fitted, `symmetrize="soft_mutual"`': mg.ManifoldFittedAffinity(
            m, 6, symmetrize="soft_mutual"
        ),
    }
    graphs = {name: affinity.fit(X).adjacency_ for name, affinity in affinities.items()}
    standardized = scale(X.astype(np.float64))
    for name in "kNN", "M-fitted":
        graphs[f"{name}, standardized columns"] = affinities[name].fit(standardized).adjacency_
    return graphs


def mean_error(
    weights: sparse.csr_array, y: np.ndarray, method: str, per_class: int, n_draws: int
) -> float:
    """The error of one of the paper's methods, over seeded draws."""
    name, prior = METHODS[method]
    errors = []
    for seed in range(n_draws):
        given = draw_labels(y, per_class, seed)
        labels = mg.propagate(weights, given, name, class_prior=prior).labels
        errors.append(error(labels, y, given))
    return float(np.mean(errors))


def print_tables(data: Path, n_draws: int) -> None:
    """Tables 1 and 2, with the paper's errors in brackets."""
    errors = defaultdict(list)
    for name, counts in CASES.items():
        X, y = load(data, name)
        graphs = paper_graphs(X, y)
        for method, graph, count in product(METHODS, GRAPHS, counts):
            errors[method, graph].append(mean_error(graphs[graph], y, method, count, n_draws))

    rows = []
    for key, published in zip(product(METHODS, GRAPHS), PUBLISHED, strict=True):
        pairs = [
            *zip(errors[key], published, strict=True),
            (np.mean(errors[key]), published.mean()),
        ]
        rows.append([*key, *(f"{ours:.1f} ({theirs:.1f})" for ours, theirs in pairs)])
    print_table(["Method", "Graph", *COLUMNS, "Mean"], rows)


def print_variants(data: Path, n_draws: int) -> None:
    """The error of GFHF+CMN on each variant, at the lower label count."""
    errors = defaultdict(list)
    for name, (count, _) in CASES.items():
        X, y = load(data, name)
        for variant, weights in variant_graphs(X, y).items():
            errors[variant].append(mean_error(weights, y, "GFHF+CMN", count, n_draws))
    print_table(["Graph", *CASES], [[variant, *row] for variant, row in errors.items()])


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
    print(f"The mean cost falls from {costs[0].mean():.3f} to {costs[-1].mean():.3f}")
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
        for graph, weights in paper_graphs(X, y).items():
            errors = [mean_error(weights, y, "GFHF+CMN", count, n_draws) for count in counts]
            colour, marker = STYLES[graph]
            ax.plot(counts, errors, color=colour, marker=marker, label=graph)
        ax.set(title=name, xlabel="labels a class", ylabel="error, %")
    figure.axes[0].legend()
    return figure


def main() -> None:
    parts = ["tables", "variants", "figures"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--part", nargs="+", choices=parts, default=parts)
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--pictures", type=Path, default=Path("docs/images"))
    options = parser.parse_args()
    # Some of these graphs fall apart. The rows that no label reaches count as errors.
    warnings.filterwarnings("ignore", ".*unreached")

    if "tables" in options.part:
        print_tables(options.data, options.draws)
    if "variants" in options.part:
        print_variants(options.data, options.draws)
    if "figures" in options.part:
        figures = (
            semicircles(),
            convergence(options.data),
            label_counts(options.data, options.draws),
        )
        for number, figure in enumerate(figures, start=2):
            figure.savefig(options.pictures / f"paper-figure-{number}.png", dpi=90)


if __name__ == "__main__":
    main()
