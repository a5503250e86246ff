"""What estimators do with a fitted affinity and the values that they learnt on its rows."""

from typing import Any

import networkx as nx
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._graphs.annotate import to_graph
from .._inputs.features import Matrix
from .base import pool_copies

_NODE_ATTRIBUTES = {
    "prediction": "transduction_",
    "labeled": "_labeled",
    "reached": "reached_",
    "decision_set": "decision_sets_",
}


def neighbor_means(affinity: Any, rows: Matrix, values: np.ndarray) -> np.ndarray:
    """For each new row, the weighted mean of its fitted neighbours' rows of `values`."""
    weights = affinity._extend(rows)
    return (weights @ pool_copies(affinity, values)) / weights.sum(axis=1)[:, None]


class GraphLearner(BaseEstimator):
    """An estimator whose fit sets ``affinity_``, and some of `_NODE_ATTRIBUTES`."""

    affinity_: Any

    def to_graph(self, *, annotate: bool = True) -> nx.Graph:
        """Make a new Graph of the fitted rows, with the predictions on its nodes.

        Parameters
        ----------
        annotate : bool, default=True
            If false, nodes carry scalars only.

        Returns
        -------
        networkx.Graph
            The graph of `affinity_`. Its nodes also carry ``prediction`` and ``labeled``, and
            ``reached`` or ``decision_set`` if the estimator finds those.
        """
        check_is_fitted(self, "transduction_")
        G = to_graph(self.affinity_, annotate=annotate)
        for name, attribute in _NODE_ATTRIBUTES.items():
            if hasattr(self, attribute):
                values = zip(self.affinity_.nodes_, getattr(self, attribute).tolist(), strict=True)
                nx.set_node_attributes(G, dict(values), name)
        return G

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
