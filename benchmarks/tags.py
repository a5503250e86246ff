"""Several tags a row, beside one logistic regression a tag."""

import argparse
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_multilabel_classification
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score
from sklearn.preprocessing import StandardScaler

import manifoldgraphs as mg

from .protocol import load, load_table, print_table

WORDS = "card", "transfer", "top", "cash", "payment", "exchange", "charge", "pending", "verify"
COUNTS = 50, 300


def cases(data: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray, float]]:
    """Each set's name, rows and tags, and the C of its logistic regression."""
    X, y = load(data, "text/banking77")
    names = np.load(data / "text" / "banking77.npz")["names"]
    tags = np.array([[word in name for word in WORDS] for name in names])
    yield "banking77", X[::3].astype(np.float32), tags[y[::3]], 100
    for name, C in ("text/stackoverflow", 100), ("usps_test", 1), ("segm", 1):
        X, y = load(data, name)
        # Each tag is had by a random third of the classes.
        order = np.tile(np.arange(y.max() + 1), (6, 1))
        tags = (y.max() + 1) // 3 > np.random.default_rng(0).permuted(order, axis=1).T
        yield Path(name).name, X.astype(np.float32), tags[y], C
    for name in "vehicle", "pima", "german":
        # Four columns are taken out, and tag the rows in their top quarter.
        table = load_table(data / "tables" / f"{name}.csv").drop(columns="label")
        hidden = table.loc[:, table.nunique() > 10].select_dtypes("number").iloc[:, :4]
        X = pd.get_dummies(table.drop(columns=hidden.columns)).to_numpy(float)
        yield name, StandardScaler().fit_transform(X), (hidden > hidden.quantile(0.75)).values, 1
    X, tags = make_multilabel_classification(3000, 300, n_classes=8, length=100, random_state=0)
    yield "generated topics", TfidfTransformer().fit_transform(X).toarray(), tags, 100


def draw_tags(tags: np.ndarray, count: int, same_rows: bool, seed: int) -> np.ndarray:
    """The tags, each known on `count` rows, among which it is both present and absent."""
    rng = np.random.default_rng(seed)
    while True:
        keys = rng.random((len(tags), 1 if same_rows else tags.shape[1]))
        given = np.where(keys <= np.sort(keys, axis=0)[count - 1], tags, np.nan)
        if (np.nanmin(given, axis=0) < np.nanmax(given, axis=0)).all():
            return given


def logistic(X: np.ndarray, given: np.ndarray, C: float) -> np.ndarray:
    X = StandardScaler().fit_transform(X) if C == 1 else X
    models = (
        LogisticRegression(C=C, max_iter=1000).fit(X[tag >= 0], tag[tag >= 0]) for tag in given.T
    )
    return np.column_stack([model.predict_proba(X)[:, 1] for model in models])


def figures(probabilities: np.ndarray, tags: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Average precision, F1 and error in percent, on the unknown values, averaged over the tags."""
    columns = zip(probabilities.T, tags.T, np.isnan(given.T), strict=True)
    each = [
        (average_precision_score(t, p), f1_score(t, p > 0.5), np.mean(t != (p > 0.5)))
        for p, t in ((p[free], t[free]) for p, t, free in columns)
    ]
    return 100 * np.mean(each, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument(
        "--draws", type=int, default=4, help="every other one has rows for each tag"
    )
    arguments, rows, seconds = parser.parse_args(), [], np.zeros((2, 2))
    warnings.filterwarnings("ignore", ".*unreached")
    for name, X, tags, C in cases(arguments.data):
        model = mg.GraphClassifier(n_jobs=1).fit(X, tags[:, 0])
        for count in COUNTS:
            found = []
            for seed in range(arguments.draws):
                given, start = draw_tags(tags, count, seed % 2 == 0, seed), time.process_time()
                ours = model.refit(given).label_distributions_
                middle = time.process_time()
                model.refit(given[:, 0])
                one = time.process_time() - middle
                seconds[seed % 2] += middle - start, one * tags.shape[1]
                found.append([figures(p, tags, given) for p in (ours, logistic(X, given, C))])
            rows.append([f"{name} {count}", *np.mean(found, axis=0).T.ravel()])
    rows.append(["Mean", *np.mean([row[1:] for row in rows], axis=0)])
    header = (f"{m}, {who}" for m in ("Precision", "F1", "Error") for who in ("ours", "logistic"))
    print_table(["Set, known rows a tag", *header], rows)
    same, own = seconds[:, 0] / seconds[:, 1]
    print(f"CPU time over one refit a tag: {same:.2f} on the same rows, {own:.2f} on their own")


if __name__ == "__main__":
    main()
