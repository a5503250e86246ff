"""What the clusterers share: the reading of their bounds."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin

from .._inputs.features import Nodes
from .._inputs.labels import align, encode_labels
from .._learners.manifolds.bounds import SizeBounds, check_bounds
from .._utils.options import check_count
from .._utils.process import thread_safe
from .._utils.stored import Recorded


def read_bounds(
    model: Any, y: Any, nodes: Nodes, by_key: bool, weights: np.ndarray | None = None
) -> SizeBounds:
    """Check a clusterer's counts. `y` matters only to the two minimums that speak of labels.

    The bounds leave out the rows whose weight is zero.
    """
    check_count("n_clusters", model.n_clusters)
    check_count("n_init", model.n_init)
    labeled = np.zeros(len(nodes), dtype=bool)
    if y is not None and (model.labeled_min or model.unlabeled_min):
        labeled = _labeled_rows(align(y, nodes, by_key=by_key), model.unlabeled)
    elif model.labeled_min:
        raise ValueError("labeled_min needs y, which tells the labelled rows from the others.")
    return check_bounds(
        model.n_clusters,
        labeled if weights is None else labeled[weights > 0],
        weights=None if weights is None else weights[weights > 0],
        size_min=model.size_min,
        size_max=model.size_max,
        labeled_min=model.labeled_min,
        unlabeled_min=model.unlabeled_min,
    )


def _labeled_rows(values: np.ndarray, unlabeled: Any) -> np.ndarray:
    """The rows that have a class or a real target."""
    # Real targets are refused as classes, so each fraction is replaced by a name.
    names = [
        "real" if isinstance(value, float | np.floating) and value % 1 > 0 else value
        for value in values.tolist()
    ]
    if "real" in (name for name in names if isinstance(name, str)) and unlabeled == "auto":
        unlabeled = None
    return encode_labels(names, range(len(names)), unlabeled=unlabeled).labeled


class Clusterer(ClusterMixin, Recorded, BaseEstimator):
    _recorded: ClassVar[tuple[str, ...]] = ("_encoder",)

    @thread_safe
    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and return `labels_`, which meet the bounds.

        Parameters
        ----------
        X, y
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self.fit(X, y).labels_  # scikit-learn's own version would drop y.
