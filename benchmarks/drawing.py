"""Race `layout` with t-SNE and `draw` with `networkx.draw`, or make the drawing page's pictures.

python -m benchmarks.drawing [--data FOLDER] [--pictures FOLDER]
"""

import argparse
import io
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
from matplotlib import pyplot
from scipy.spatial import KDTree
from sklearn.datasets import make_moons

import manifoldgraphs as mg

from .protocol import FASHION, draw_labels, load, load_fashion, print_table

REPEATS = 7


def purity(points: np.ndarray, y: np.ndarray) -> float:
    """The share of each point's ten nearest that are of its class."""
    return float((y[KDTree(points).query(points, 11)[1][:, 1:]] == y[:, None]).mean())


def timed_layout(model: mg.GraphClassifier, y: np.ndarray, method: str) -> tuple[float, float]:
    """A layout's purity and seconds."""
    start = time.perf_counter()
    points = np.array(list(mg.layout(model, method=method).values()))
    seconds = time.perf_counter() - start
    return purity(points, y), seconds


def layouts(data: Path, fashion: Path) -> None:
    """Print the default layout beside t-SNE, and on 70,000 rows beside a fit."""
    rows = []
    for name in "usps_test", "text/tweets", "mfeat", "text/agnews":
        X, y = load(data, name)
        model = mg.GraphClassifier().fit(X.astype(np.float32), draw_labels(y, 2, 0))
        ours, theirs = timed_layout(model, y, "auto"), timed_layout(model, y, "tsne")
        cells = [f"{share:.1%} in {seconds:.1f} s" for share, seconds in (ours, theirs)]
        rows.append([Path(name).name, *cells, *(f"{r:.2f}" for r in np.divide(ours, theirs))])
    print_table(["Set", "`layout`", "t-SNE", "Ratio of shares", "Ratio of times"], rows)
    X, y = load_fashion(fashion)
    start = time.perf_counter()
    model = mg.GraphClassifier().fit(X, draw_labels(y, 5, 0))
    fit = time.perf_counter() - start
    share, seconds = timed_layout(model, y, "auto")
    print(f"Fashion-MNIST: {share:.1%} in {seconds:.1f} s, the time of {seconds / fit:.1f} fits\n")


def seconds_to_png(paint: Callable[..., object]) -> float:
    """From an empty figure to the bytes of a PNG."""
    start = time.perf_counter()
    figure, ax = pyplot.subplots()
    paint(ax=ax)
    figure.savefig(io.BytesIO(), format="png")
    pyplot.close(figure)
    return time.perf_counter() - start


def race() -> None:
    """Print median times on 2,000 nodes, with the same positions, taking turns."""
    X, y = make_moons(2000, noise=0.1, random_state=0)
    rows = []
    for build in mg.knn_graph, mg.adaptive_graph:
        G = build(X)
        pos = mg.layout(G)
        result = mg.propagate(G, dict(enumerate(y[:20])))
        ours = partial(mg.draw, G, result, pos=pos)
        painters = partial(nx.draw, G, pos), ours, partial(ours, max_edges=None)
        times = [[seconds_to_png(paint) for paint in painters] for _ in range(REPEATS + 1)]
        theirs, *both = np.median(times[1:], axis=0)
        cells = (f"{seconds:.2f} s ({seconds / theirs:.2f})" for seconds in both)
        rows.append([f"`{build.__name__}`", f"{G.size():,}", f"{theirs:.2f} s", *cells])
    print_table(["Graph", "Edges", "`networkx.draw`", "`draw` (ratio)", "All edges (ratio)"], rows)


def large_pictures(folder: Path, data: Path, fashion: Path) -> None:
    """70,000 nodes, and 77 classes, with default settings."""
    X, y = load_fashion(fashion)
    model = mg.GraphClassifier().fit(X, draw_labels(y, 5, 0))
    mg.draw(model).figure.savefig(folder / "seeing-large.png", dpi=100)
    X, y = load(data, "text/banking77")
    X = X.astype(np.float32)
    names = np.load(data / "text/banking77.npz")["names"].tolist()
    labels = {row: names[code] for row, code in enumerate(draw_labels(y, 5, 0)) if code >= 0}
    figure = mg.draw(mg.GraphClassifier().fit(X, labels)).figure
    figure.savefig(folder / "seeing-names.png", dpi=100, bbox_inches="tight")


def gallery(folder: Path) -> None:
    """One panel for each kind of picture."""
    X, y = make_moons(300, noise=0.08, random_state=0)
    G, labels = mg.knn_graph(X), {row: ["upper", "lower"][y[row]] for row in range(6)}
    result = mg.propagate(G, labels, "gfhf")
    turns = np.random.default_rng(0).uniform(0, 2 * np.pi, 700)
    eight = np.column_stack([2 * np.cos(turns), np.sin(2 * turns)])
    eight += np.random.default_rng(1).normal(0, 0.015, eight.shape)
    helix, parts = mg.datasets.make_surface_helix(1500, random_state=0)

    figure = pyplot.figure(figsize=(11, 9), layout="constrained")
    axes = [figure.add_subplot(3, 2, n, projection="3d" if n == 6 else None) for n in range(1, 7)]
    mg.draw(G, result, ax=axes[0]).set_title("draw")
    mg.draw(G, result, color="confidence", ax=axes[1]).set_title('draw, color="confidence"')
    doubtful = int(result.probabilities.max(axis=1).argmin())
    mg.draw_explanation(G, mg.explain(G, labels, doubtful, "gfhf"), ax=axes[2])
    axes[2].set_title("draw_explanation")
    mg.draw_directions(mg.manifold_fitted_graph(X, 8, 2), 14, ax=axes[3])
    axes[3].set_title("draw_directions")
    mg.draw_covariances(mg.hellinger_graph(eight), nodes=30, ax=axes[4])
    axes[4].set_title("draw_covariances")
    mg.draw(mg.knn_graph(helix), parts, ax=axes[5]).set_title("draw, dim=3")
    figure.savefig(folder / "seeing-gallery.png", dpi=80)


def main() -> None:
    """Run the race, or make the pictures."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", type=Path, help="write the pictures into this folder")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--fashion", type=Path, default=FASHION, help="Fashion-MNIST's folder")
    arguments = parser.parse_args()
    pyplot.switch_backend("Agg")
    if arguments.pictures is None:
        layouts(arguments.data, arguments.fashion)
        race()
    else:
        arguments.pictures.mkdir(parents=True, exist_ok=True)
        gallery(arguments.pictures)
        large_pictures(arguments.pictures, arguments.data, arguments.fashion)


if __name__ == "__main__":
    main()
