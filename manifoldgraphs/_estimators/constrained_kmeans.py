"""k-means under bounds on the clusters' sizes."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.utils.validation import check_array, check_is_fitted

from .._inputs.features import Nodes, Rows, is_frame, read_rows, record_rows
from .._learners.manifolds.kmeans import constrained_kmeans
from .._utils.options import check_count, draw_seed
from .._utils.process import thread_safe
from .clusterer import Clusterer, read_bounds


@dataclass(eq=False, repr=False)
class ConstrainedKMeans(Clusterer):
    """k-means whose clusters' sizes lie within bounds (Bradley, Bennett and Demiriz, 2000).

    Each assignment step is solved exactly. With unequal `sample_weight` that is NP-hard, so a
    search takes its place: the bounds then hold, or `fit` raises.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters. None of them is ever empty.
    size_min, size_max : number or sequence of n_clusters numbers, optional
        The fewest and the most rows in a cluster, or with `sample_weight` their least and greatest
        total weight. Entry c of a sequence binds cluster c, and may be None.
    labeled_min, unlabeled_min : int, optional
        The fewest labelled, and unlabelled, rows in a cluster. `y` tells them apart.
    unlabeled : object, default="auto"
        The value that marks an unlabelled row, as in `GraphClassifier`.
    n_init : int, default=10
        Runs from different k-means++ centres. The best is kept.
    max_iter : int, default=300
        The most iterations in a run.
    random_state : int or RandomState, optional
        Seeds the centres. None is a fixed seed.

    Attributes
    ----------
    labels_ : ndarray of shape (n_rows,)
        Each row's cluster. Those with the same bounds are numbered in order of appearance.
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The clusters' weighted means.
    inertia_ : float
        The weighted sum of squared distances from the rows to their centres.
    n_iter_ : int
        The iterations of the best run.

    See Also
    --------
    SizeConstrainedSpectralClustering : The same bounds, on a graph.

    References
    ----------
    Bradley, Bennett and Demiriz, "Constrained K-Means Clustering", 2000.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> X = [[0], [1], [2], [3], [10], [11]]
    >>> mg.ConstrainedKMeans(2, size_min=3).fit_predict(X).tolist()
    [0, 0, 0, 1, 1, 1]
    >>> mg.ConstrainedKMeans(2, size_max=[1, 5]).fit_predict(X).tolist()
    [1, 1, 1, 1, 1, 0]
    >>> model = mg.ConstrainedKMeans(2, size_max=6)
    >>> model.fit_predict(X, sample_weight=[4, 2, 1, 1, 1, 1]).tolist()
    [0, 0, 1, 1, 1, 1]
    """

    n_clusters: int = 8
    size_min: Any = None
    size_max: Any = None
    _: KW_ONLY
    labeled_min: int | None = None
    unlabeled_min: int | None = None
    unlabeled: Any = "auto"
    n_init: int = 10
    max_iter: int = 300
    random_state: Any = None

    @thread_safe
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows.

        Parameters
        ----------
        X : array or DataFrame of shape (n_rows, n_features)
            The rows. A table is encoded as for `GraphClassifier`, and the centres are in that form.
        y : array, Series or mapping, optional
            Classes or real targets. Only which rows have one matters.
        sample_weight : array or Series of shape (n_rows,), optional
            Each row's part in its cluster's size, mean and inertia. A row is never split. One of
            weight zero counts for nothing, and takes its nearest centre.

        Returns
        -------
        self
        """
        check_count("max_iter", self.max_iter)
        _refuse_sparse(X)
        # Rows need names only to look up labels or weights, so an index may repeat itself.
        uses_y = y is not None and bool(self.labeled_min or self.unlabeled_min)
        by_key = is_frame(X) and (uses_y or _is_shuffled(sample_weight, X))
        rows = read_rows(X.reset_index(drop=True) if is_frame(X) and not by_key else X)
        points, weights = _dense(rows), _read_weights(sample_weight, rows.nodes, by_key)
        bounds = read_bounds(self, y, rows.nodes, by_key, weights)
        kept = np.ones(len(points), bool) if weights is None else weights > 0
        rng = np.random.RandomState(draw_seed(self.random_state))
        found = constrained_kmeans(
            points[kept],
            self.n_clusters,
            bounds,
            n_init=self.n_init,
            max_iter=self.max_iter,
            rng=rng,
        )
        labels = np.empty(len(points), np.intp)
        labels[kept], labels[~kept] = found.labels, _nearest(points[~kept], found.centers)
        # Bounds on equal weights become counts, and the rows are then clustered without them.
        unit = weights.max() if weights is not None and bounds.weights is None else 1
        record_rows(self, rows)
        self.labels_, self.cluster_centers_ = labels, found.centers
        self.inertia_, self.n_iter_ = float(found.inertia * unit), found.n_iter
        return self

    @thread_safe
    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit, and return `labels_`, which meet the bounds.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self.fit(X, y, sample_weight).labels_

    @thread_safe
    def predict(self, X: Any) -> np.ndarray:
        """Give each row its nearest centre. The bounds apply to the fit alone.

        Parameters
        ----------
        X : array or DataFrame of shape (n_new, n_features)
            New rows.

        Returns
        -------
        ndarray of shape (n_new,)
        """
        check_is_fitted(self)
        _refuse_sparse(X)
        return _nearest(_dense(read_rows(X, self, reset=False)), self.cluster_centers_)


def _refuse_sparse(X: Any) -> None:
    if sparse.issparse(X):
        raise TypeError(
            "ConstrainedKMeans does not take sparse X. Reduce it first, for example with "
            "TruncatedSVD, or use SizeConstrainedSpectralClustering."
        )


def _dense(rows: Rows) -> np.ndarray:
    values = rows.values.toarray() if sparse.issparse(rows.values) else rows.values
    return np.ascontiguousarray(values, dtype=np.float64)


def _is_shuffled(values: Any, X: Any) -> bool:
    """Whether `values` is a Series whose index differs from the frame's."""
    return hasattr(values, "iloc") and not values.index.equals(X.index)


def _read_weights(sample_weight: Any, nodes: Nodes, by_key: bool) -> np.ndarray | None:
    if sample_weight is None:
        return None
    if by_key and hasattr(sample_weight, "iloc"):
        sample_weight = sample_weight.reindex(nodes)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (len(nodes),):
        raise ValueError(f"sample_weight must have shape ({len(nodes)},); got {weights.shape}.")
    if weights.min() < 0 or not weights.any():
        raise ValueError("sample_weight must have no negative weight, and must not be all zero.")
    return weights


def _nearest(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    mean, scale = centers.mean(axis=0), np.ptp(centers, axis=0).max() or 1.0
    return cdist((points - mean) / scale, (centers - mean) / scale, "sqeuclidean").argmin(axis=1)
