"""The figures of the pages on crossing manifolds.

python -m benchmarks.crossing_figures docs/images
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

import manifoldgraphs as mg

# Each set's generator, and the elevation and azimuth that show it best.
VIEWS = {
    "dollar sign": (mg.datasets.make_dollar_sign, 8, -82),
    "surface-sphere": (mg.datasets.make_surface_sphere, 14, -60),
    "density change": (mg.datasets.make_density_change, 90, -90),
    "surface-helix": (mg.datasets.make_surface_helix, 22, -60),
    "martini": (mg.datasets.make_martini, 10, -90),
}
STYLES = {
    "Global": ("0.45", "s-"),
    "Poster's recipe": ("tab:orange", "^-"),
    "Multi-manifold": ("tab:blue", "o-"),
    "Clairvoyant": ("tab:green", "x--"),
}
CLASSIFIED = ("surface-helix", "martini")


def draw_errors(errors: dict[tuple[str, int], np.ndarray], learners: list[str], path: Path) -> None:
    """One panel a set: each learner's mean error against the label count."""
    names = list(dict.fromkeys(name for name, _ in errors))
    figure = Figure(figsize=(11, 6), layout="constrained")
    *panels, spare = figure.subplots(2, 3).flat
    for ax, name in zip(panels, names, strict=True):
        counts = [count for case, count in errors if case == name]
        means = np.array([errors[name, count].mean(axis=0) for count in counts])
        for learner, column in zip(learners, means.T, strict=True):
            color, line = STYLES[learner]
            ax.plot(counts, column, line, color=color, label=learner)
        ax.set(title=name, xscale="log", xlabel="labelled rows")
        ax.set_ylabel("error rate" if name in CLASSIFIED else "mean squared error")
        ax.set_xticks(counts, map(str, counts))
        ax.minorticks_off()
        ax.spines[["top", "right"]].set_visible(False)
    spare.legend(*panels[0].get_legend_handles_labels(), loc="center", frameon=False, fontsize=12)
    spare.set_axis_off()
    figure.savefig(path, dpi=90)


def draw_sets(path: Path) -> None:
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
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    draw_sets(parser.parse_args().folder / "crossing-sets.png")
