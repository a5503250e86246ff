"""The main job: label scikit-learn's digits from 3 labels a class."""

import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.manifold import TSNE
from sklearn.neighbors import KNeighborsClassifier
from sklearn.semi_supervised import LabelSpreading

import manifoldgraphs as mg

from .protocol import error


def main(folder: Path = Path("demo-output")) -> dict[str, float]:
    """Print and return each learner's error, and write a picture and a GraphML file."""
    X, y = load_digits(return_X_y=True)
    rng = np.random.default_rng(0)
    rows = np.concatenate([rng.choice(np.flatnonzero(y == c), 3, replace=False) for c in range(10)])
    given = np.full(len(y), -1)
    given[rows] = y[rows]

    model = mg.GraphClassifier().fit(X, given)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*unreached")  # The report below counts them.
        fitted = mg.propagate(mg.manifold_fitted_graph(X), given, "gfhf", class_prior="uniform")
    spreading = LabelSpreading(kernel="knn", n_neighbors=10, alpha=0.9, max_iter=1000)
    predictions = {
        "1-NN": KNeighborsClassifier(1).fit(X[rows], y[rows]).predict(X),
        "LabelSpreading": spreading.fit(X, given).transduction_,
        "M-fitted graph, GFHF+CMN": fitted.labels,
        "Default graph and method": model.transduction_,
    }
    errors = {name: error(predicted, y, given) for name, predicted in predictions.items()}
    print(f"Digits: {len(rows)} labels, {len(y) - len(rows):,} rows to label. Error:")
    for name, percent in errors.items():
        print(f"  {name:<26}{percent:5.1f}%")
    print(f"The M-fitted graph leaves {(~fitted.reached).sum()} rows unreached, counted as wrong.")

    folder.mkdir(exist_ok=True)
    G, figure = model.to_graph(), Figure(figsize=(8, 6), layout="constrained")
    ax = mg.draw(G, pos=TSNE(max_iter=400, random_state=0).fit_transform(X), ax=figure.subplots())
    ax.set_title(f"{len(y):,} digits labelled from {len(rows)}, placed by t-SNE")
    figure.savefig(folder / "digits.png", dpi=110, bbox_inches="tight")
    mg.write_graphml(G, folder / "digits.graphml")
    print(f"Wrote {folder / 'digits.png'} and {folder / 'digits.graphml'}")
    return errors


if __name__ == "__main__":
    main()
