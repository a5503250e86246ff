"""Draw the README's pictures from its own examples: python docs/readme_pictures.py"""

import re
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from matplotlib.figure import Figure

import manifoldgraphs as mg

DOCS = Path(__file__).resolve().parent
IMAGES = DOCS / "images"
SIZE = (9, 3.2)  # Wide and low, so that both pictures fit on the first two screens.


def run_examples() -> dict:
    """Run the README's Python examples, and return their variables."""
    readme = (DOCS.parent / "README.md").read_text(encoding="utf-8")
    variables: dict = {}
    for code in re.findall(r"```python\n(.*?)```", readme, re.DOTALL):
        exec(code, variables)
    return variables


def draw_campaign(campaign: mg.Campaign) -> None:
    """The answers beside the result, on one layout."""
    result = campaign.result()
    answers = result["label"][result["source"] == "given"].to_dict()
    G = campaign.model.to_graph()
    pos = mg.layout(G)

    figure = Figure(figsize=SIZE, layout="constrained")
    left, right = figure.subplots(1, 2)
    mg.draw(G, answers, pos=pos, ax=left, max_edges=0, legend=False)
    left.set_title(f"A person labels {len(answers)} digits")
    mg.draw(G, result["label"].to_dict(), pos=pos, ax=right, max_edges=0)
    right.set_title(f"All {len(result):,} get a label")
    figure.savefig(IMAGES / "readme-campaign.png", dpi=90)


def draw_manifolds(
    points: np.ndarray,
    parts: mg.ManifoldClustering,
    regressor: mg.MultiManifoldRegressor,
) -> None:
    """The dollar sign from the front, three times."""
    figure = Figure(figsize=SIZE, layout="constrained")
    view = {"projection": "3d", "elev": 8, "azim": -78}
    left, middle, right = figure.subplots(1, 3, subplot_kw=view)
    left.scatter(*points.T, color="0.5", s=4, linewidths=0, depthshade=False)
    left.set_title("Rows on two surfaces")
    mg.draw(parts, ax=middle, max_edges=0, legend=False)
    middle.set_title("Clustered, with no labels")
    right.scatter(*points.T, c=regressor.transduction_, s=4, linewidths=0, depthshade=False)
    right.set_title("Targets predicted on each")
    for ax in (left, middle, right):
        ax.set(xlim=middle.get_xlim(), ylim=middle.get_ylim(), zlim=middle.get_zlim())
        ax.set_box_aspect(np.ptp(points, axis=0), zoom=1.15)
        ax.set_axis_off()
    figure.savefig(IMAGES / "readme-manifolds.png", dpi=90, bbox_inches="tight")


if __name__ == "__main__":
    # The examples write files.
    with TemporaryDirectory() as folder, chdir(folder):
        examples = run_examples()
        draw_campaign(examples["campaign"])
        draw_manifolds(examples["points"], examples["parts"], examples["regressor"])
