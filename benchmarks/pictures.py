"""Make the manual's pictures of `draw`, of decision sets and of the explorer.

python -m benchmarks.pictures DATA_FOLDER [--part gallery large sets explorer]
"""

import argparse
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from matplotlib import colormaps, pyplot
from matplotlib.figure import Figure
from playwright.sync_api import Page, sync_playwright
from sklearn.datasets import load_digits, make_moons

import manifoldgraphs as mg
from manifoldgraphs._visualization.explorer import Explorer

from .protocol import FASHION, draw_labels, load, load_fashion, shuffled

# Each set's generator, and the elevation and azimuth that show it best.
VIEWS = {
    "dollar sign": (mg.datasets.make_dollar_sign, 8, -82),
    "surface-sphere": (mg.datasets.make_surface_sphere, 14, -60),
    "density change": (mg.datasets.make_density_change, 90, -90),
    "surface-helix": (mg.datasets.make_surface_helix, 22, -60),
    "martini": (mg.datasets.make_martini, 10, -90),
}
CLASSIFIED = "surface-helix", "martini"
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
PAINTED = "async () => { for (let i = 0; i < 2; i++) await new Promise(requestAnimationFrame) }"


def gallery(folder: Path) -> None:
    """One panel for each kind of picture."""
    X, y = make_moons(300, noise=0.08, random_state=0)
    G = mg.knn_graph(X)
    labels = {row: ["upper", "lower"][y[row]] for row in range(6)}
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


def decision_sets(folder: Path) -> None:
    """The decision sets that the defaults find from 80 labels and 20,000 other rows."""
    figure = Figure(figsize=(13, 3), layout="constrained")
    for position, (name, (make, elevation, azimuth)) in enumerate(VIEWS.items(), start=1):
        X, y = make(20_080, random_state=1000)
        model = mg.MultiManifoldClassifier() if name in CLASSIFIED else mg.MultiManifoldRegressor()
        model.fit(X, np.where(np.arange(len(y)) < 80, y, np.nan))
        shown = np.pad(X[:6000], ((0, 0), (0, 3 - X.shape[1])))
        ax = figure.add_subplot(1, len(VIEWS), position, projection="3d", proj_type="ortho")
        colors = colormaps["tab10"](model.decision_sets_[: len(shown)] % 10)
        ax.scatter(*shown.T, c=colors, s=2, linewidths=0, depthshade=False)
        ax.set_box_aspect(np.ptp(shown, axis=0) + 0.01, zoom=1.25)
        ax.view_init(elevation, azimuth)
        ax.set_title(f"{name}: {model.n_sets_} sets")
        ax.set_axis_off()
    figure.savefig(folder / "crossing-sets.png", dpi=90)


def open_page(page: Page, explorer: Explorer) -> None:
    """Save an explorer, open it, and wait until it is painted."""
    with TemporaryDirectory() as folder:
        path = Path(folder) / "map.html"
        explorer.save(path)
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")
        page.evaluate(PAINTED)


def explorer_pictures(folder: Path) -> None:
    """The digits with one row chosen, and a helix that crosses a surface."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = browser.new_page(offline=True, viewport={"width": 1200, "height": 680})
        X, y = shuffled(*load_digits(return_X_y=True))
        model = mg.GraphClassifier().fit(X, draw_labels(y, 5, 0))
        open_page(page, mg.explore(model, images=X.reshape(-1, 8, 8)))
        left, top = page.evaluate("view.spotOf(703)")
        page.click("#plot", position={"x": left, "y": top})
        page.wait_for_selector("#detail .large")
        page.wait_for_timeout(1000)  # A click zooms in.
        page.click("#fit")
        page.wait_for_timeout(1000)
        page.screenshot(path=folder / "explorer.png")

        X, _ = mg.datasets.make_surface_helix(5000, random_state=0)
        open_page(page, mg.explore(mg.ManifoldClustering(2).fit(X)))
        page.screenshot(path=folder / "explorer-manifolds.png")


def main() -> None:
    parts = ["gallery", "large", "sets", "explorer"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--part", nargs="+", choices=parts, default=parts)
    parser.add_argument("--pictures", type=Path, default=Path("docs/images"))
    parser.add_argument("--fashion", type=Path, default=FASHION, help="Fashion-MNIST's folder")
    options = parser.parse_args()
    pyplot.switch_backend("Agg")

    if "gallery" in options.part:
        gallery(options.pictures)
    if "large" in options.part:
        large_pictures(options.pictures, options.data, options.fashion)
    if "sets" in options.part:
        decision_sets(options.pictures)
    if "explorer" in options.part:
        explorer_pictures(options.pictures)


if __name__ == "__main__":
    main()
