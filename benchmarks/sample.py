"""What the fit on a cluster loses by learning on a sample, and what sweeps would win back."""

from collections.abc import Iterator

import numpy as np

import manifoldgraphs as mg
from manifoldgraphs._propagation.walk import transitions
from manifoldgraphs._search.space import sample_rows

from .protocol import draw_labels, error

SWEEPS = 20


def sample_lines(name: str, X: np.ndarray, y: np.ndarray, size: int, draws: int) -> Iterator[str]:
    """The errors of a fit on all rows, of one on `size` rows, and of that after sweeps."""
    model, found = mg.GraphClassifier().fit(X, draw_labels(y, 5, 0)), []
    walk = transitions(model.affinity_.adjacency_)
    for seed in range(draws):
        given = draw_labels(y, 5, seed)
        whole = model.refit(given) if seed else model
        rows = np.union1d(sample_rows(len(X), size, seed), np.flatnonzero(given >= 0))
        sample = mg.GraphClassifier().fit(X[rows], given[rows])
        parts = np.array_split(X, len(X) // 30_000 + 1)
        swept = first = np.concatenate([sample.predict_proba(part) for part in parts], dtype="f4")
        for _ in range(SWEEPS):
            swept = 0.25 * swept + 0.75 * (walk @ swept)
        answers = whole.transduction_, first.argmax(axis=1), swept.argmax(axis=1)
        found.append([error(answer, y, given) for answer in answers])
    yield f"{name}, {size:,} of {len(X):,} rows: errors of all rows, the sample, and with sweeps"
    yield f"  {np.mean(found, axis=0).round(1)}; draw by draw {np.round(found, 1).tolist()}"
