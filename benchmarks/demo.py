"""The main job: label scikit-learn's digits from 3 labels a class, and then a raw table."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.datasets import load_digits, load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import LabelSpreading

import manifoldgraphs as mg

from .protocol import draw_exactly, error


def report(
    title: str, predictions: dict[str, np.ndarray], y: np.ndarray, given: np.ndarray
) -> dict:
    """Print and return each learner's error."""
    errors = {name: error(predicted, y, given) for name, predicted in predictions.items()}
    print(f"{title}: {(given >= 0).sum()} labels, {(given < 0).sum():,} rows to label. Error:")
    for name, percent in errors.items():
        print(f"  {name:<26}{percent:5.1f}%")
    return errors


def supervised(X: np.ndarray, given: np.ndarray) -> dict[str, np.ndarray]:
    """The answers of the learners that see the labelled rows alone."""
    learners = {
        "Random forest": RandomForestClassifier(random_state=0),
        "Logistic regression": LogisticRegression(max_iter=1000),
    }
    known = given >= 0
    return {name: each.fit(X[known], given[known]).predict(X) for name, each in learners.items()}


def raw_table() -> None:
    """Wines, with a column of text and one with gaps. Only the peers need them encoded."""
    table, y = load_wine(return_X_y=True, as_frame=True)
    table["hue"] = pd.cut(table["hue"], 3, labels=["violet", "red", "brown"]).astype(str)
    table["ash"] = table["ash"].mask(table.index % 7 == 0)
    y, encoded = y.to_numpy(), pd.get_dummies(table, dtype=float)
    encoded = ((encoded - encoded.mean()) / encoded.std()).fillna(0).to_numpy()
    given = draw_exactly(y, 3, 0)
    ours = mg.GraphClassifier().fit(table, given).transduction_
    predictions = supervised(encoded, given) | {"Default graph and method": ours}
    report("A table of wines, with text and gaps", predictions, y, given)


def main(folder: Path = Path("demo-output")) -> dict[str, float]:
    """Return the errors on the digits, and write their picture, explorer and GraphML file."""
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
    predictions = supervised(X, given) | {
        "LabelSpreading": spreading.fit(X, given).transduction_,
        "M-fitted graph, GFHF+CMN": fitted.labels,
        "Default graph and method": model.transduction_,
    }
    errors = report("Digits", predictions, y, given)
    print(f"The M-fitted graph leaves {(~fitted.reached).sum()} rows unreached, counted as wrong.")
    raw_table()

    folder.mkdir(exist_ok=True)
    figure, pos = Figure(figsize=(8, 6), layout="constrained"), mg.layout(model)
    mg.draw(model, pos=pos, ax=figure.subplots()).set_title(
        f"{len(y):,} digits labelled from {len(rows)}"
    )
    figure.savefig(folder / "digits.png", dpi=110, bbox_inches="tight")
    mg.explore(model, images=X.reshape(-1, 8, 8), pos=pos).save(folder / "digits.html")
    mg.write_graphml(model.to_graph(), folder / "digits.graphml")
    print(f"Wrote digits.png, digits.graphml and the explorer digits.html to {folder}")
    return errors


if __name__ == "__main__":
    main()
