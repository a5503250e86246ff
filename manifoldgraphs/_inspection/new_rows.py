"""Rows that were not fitted, as a model or the Pipeline around it reads them."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .._graph.fitted import is_precomputed
from .._inputs.features import Rows, is_frame, read_distances, read_rows
from .._inputs.table import is_table
from .._networkx.source import Source
from .details import read_columns


def read_new(given: Any, source: Source, new: Any) -> Rows:
    """The rows that `given` would predict, named by their index or else by position."""
    if source.G is not None or (source.prediction is None and source.graph.affinity is None):
        raise ValueError(
            "new= needs a fitted model or affinity, since a graph alone cannot join new rows. "
            "Add the node to the graph instead."
        )
    names = new.index.tolist() if hasattr(new, "iloc") else None
    while isinstance(given, Pipeline | FrozenEstimator):
        if isinstance(given, Pipeline) and len(given) > 1:
            new = given[:-1].transform(new)
        given = given[-1] if isinstance(given, Pipeline) else given.estimator
    reader = given if hasattr(given, "n_features_in_") else source.graph.affinity
    takes_distances = is_precomputed(getattr(source.graph.affinity, "metric", None))
    rows = (read_distances if takes_distances else read_rows)(new, reader, reset=False)
    return replace(rows, nodes=names or range(rows.values.shape[0]))


def new_values(new: Any, n_rows: int, names: list[str]) -> list[dict[str, Any]]:
    """Each new row's values in those columns of the user's data that it has."""
    if len(names) == 1 and len(getattr(new, "shape", [0])) == 1:
        # A Pipeline for text takes one string a row.
        return [{names[0]: text} if isinstance(text, str) else {} for text in new]
    new = new.reset_index(drop=True) if is_frame(new) else new
    is_readable = is_table(new) or (isinstance(new, np.ndarray) and new.ndim == 2)
    columns = read_columns(new, range(n_rows)) if is_readable else {}
    shared = [name for name in names if name in columns]
    return [{name: columns[name].take([row])[0] for name in shared} for row in range(n_rows)]
