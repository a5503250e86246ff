"""The graph classifier."""

from typing import Any, Self

import networkx as nx
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._graphs.annotate import to_graph
from .._graphs.propagate import PropagationResult
from .._inputs.blocks import Runner
from .._inputs.features import check_features, in_memory, is_frame, node_names, record_columns
from .._inputs.labels import Labels, encode_labels
from .._propagation.spread import Recipe, spread
from .base import SemiSupervisedClassifierMixin, fill_unreached, fit_affinity, pool_copies


class GraphClassifier(SemiSupervisedClassifierMixin, BaseEstimator):
    """Label all rows from a few, by spreading the labels over a graph.

    Parameters
    ----------
    graph : affinity, optional
        How to build the graph; by default ``AdaptiveAffinity()``. It is cloned.
    method : {"auto", "lgc", "lnp", "gfhf", "poisson"}, default="auto"
        How to spread the labels; see `propagate`.
    class_prior : {"uniform", "labels", "auto"} or mapping, optional
        The classes' shares. By default a named method applies none, and "auto" estimates them.
    alpha : float, optional
        For "lgc" and "lnp", how far labels spread, between 0 and 1; by default 0.99.
    unlabeled : object, default="auto"
        The value that marks an unlabelled row, besides None, NaN and "". With "auto" it is -1,
        unless a label is missing or the labels are exactly -1 and 1.
    n_jobs : int, optional
        Threads. None uses as many as BLAS does, which is normally all cores.
    random_state : int or RandomState, optional
        Seeds the approximate search on large data. None is a fixed seed.
    progress : bool, default=False
        Show progress bars.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes, in the type that they were given in.
    transduction_ : ndarray of shape (n_rows,)
        The class of each fitted row. A given label is kept.
    label_distributions_ : ndarray of shape (n_rows, n_classes)
        The class probabilities of each fitted row.
    reached_ : ndarray of bool
        False where no path joins a row to a label. Such a row follows the nearest reached row.
    affinity_ : affinity
        The fitted graph, with its ``adjacency_``.
    choices_ : dict
        The settings that the graph and the method used or chose.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> X = [[0], [1], [2], [10], [11], [12]]
    >>> model = mg.GraphClassifier().fit(X, ["low", None, None, None, None, "high"])
    >>> model.transduction_.tolist()
    ['low', 'low', 'low', 'high', 'high', 'high']
    >>> model.predict([[9]]).tolist()
    ['high']
    """

    def __init__(
        self,
        graph: Any = None,
        *,
        method: str = "auto",
        class_prior: Any = None,
        alpha: float | None = None,
        unlabeled: Any = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        progress: bool = False,
    ) -> None:
        self.graph = graph
        self.method = method
        self.class_prior = class_prior
        self.alpha = alpha
        self.unlabeled = unlabeled
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.progress = progress

    def fit(self, X: Any, y: Any) -> Self:
        """Build the graph of X and spread the labels over it.

        Parameters
        ----------
        X : array, DataFrame, sparse matrix or Dask array of shape (n_rows, n_features)
            All rows, labelled or not.
        y : array, Series or mapping
            Labels, with None, NaN or -1 at unlabelled rows. A mapping is matched to the rows by
            key, and so is a Series if X is a DataFrame.

        Returns
        -------
        self
        """
        recipe = Recipe(self.method, self.class_prior, self.alpha)
        runner = Runner(self.n_jobs, self.progress)
        rows = check_features(X, dask=True)
        nodes = node_names(X, rows.shape[0])
        labels = encode_labels(y, nodes, unlabeled=self.unlabeled, by_key=is_frame(X))
        recipe.check(labels)

        affinity = fit_affinity(self, X if is_frame(X) else rows)
        found = spread(affinity.adjacency_, labels, recipe, runner)
        distributions = found.probabilities
        _follow_labeled_copies(distributions, labels, affinity._index.inverse)
        fill_unreached(affinity, distributions, found.reached)

        record_columns(self, X, rows)
        self._labels, self._recipe = labels, recipe
        self._votes = pool_copies(affinity, distributions)
        self.affinity_ = affinity
        self.classes_ = labels.classes
        self.label_distributions_ = distributions
        self.transduction_ = labels.classes[distributions.argmax(axis=1)]
        self.reached_ = found.reached
        self.choices_ = {**getattr(affinity, "choices_", {}), **found.choices}
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give class probabilities for new rows, from their neighbours among the fitted rows.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_new, n_features)
            New rows.

        Returns
        -------
        ndarray of shape (n_new, n_classes)
            Rows that sum to 1, in the order of `classes_`.
        """
        check_is_fitted(self)
        parts = in_memory(check_features(X, self, reset=False, dask=True))
        votes = np.concatenate([self.affinity_._extend(rows) @ self._votes for rows in parts])
        return votes / votes.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        """Classify new rows, without refitting.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_new, n_features)
            New rows.

        Returns
        -------
        ndarray of shape (n_new,)
        """
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(axis=1)]

    def to_graph(self, *, annotate: bool = True) -> nx.Graph:
        """Make a new Graph of the fitted rows, with the predictions on its nodes.

        Parameters
        ----------
        annotate : bool, default=True
            If false, nodes carry scalars only.

        Returns
        -------
        networkx.Graph
            The builder's graph, whose nodes also carry ``prediction``, ``confidence``,
            ``reached`` and ``labeled``.
        """
        check_is_fitted(self)
        result = PropagationResult(
            list(self.affinity_.nodes_),
            self.classes_,
            self.transduction_,
            self.label_distributions_,
            self.label_distributions_,
            self.reached_,
            self._labels.labeled,
            self.choices_,
        )
        return result.write_to(to_graph(self.affinity_, annotate=annotate))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _follow_labeled_copies(distributions: np.ndarray, labels: Labels, points: np.ndarray) -> None:
    """Give an unlabelled row the labels of the rows that equal it, whatever the prior says."""
    labeled = labels.labeled
    copies = np.flatnonzero(~labeled & np.isin(points, points[labeled]))
    if len(copies):
        votes = np.zeros((points.max() + 1, len(labels.classes)))
        np.add.at(votes, (points[labeled], labels.codes[labeled]), 1)
        votes = votes[points[copies]]
        distributions[copies] = votes / votes.sum(axis=1, keepdims=True)
