"""The clusterer that finds manifolds without labels."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import networkx as nx
import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils.validation import check_is_fitted

from .._graph.fitted import fit_graph
from .._graph.saved import SavedGraph
from .._inputs.features import record_rows
from .._inputs.types import RowsLike
from .._learners.manifolds.clusters import Clusters
from .._networkx.annotations import to_graph
from .._networkx.source import Source
from .._utils.options import check_count, draw_seed
from .._utils.process import thread_safe
from .base import GraphEstimator

if TYPE_CHECKING:
    import pandas as pd


@dataclass(eq=False, repr=False)
class ManifoldClustering(ClusterMixin, GraphEstimator):
    """Find the curves, surfaces, flat subspaces or clouds that the rows lie on, even if they cross.

    It needs no labels and has nothing to tune. It chooses its graph from the data: one that joins
    the rows of a flat subspace, one that joins flat patches which continue each other, or the
    default graph of near neighbours.

    Parameters
    ----------
    n_clusters : int, optional
        The number of clusters. None of them is ever empty. By default it is found from the data.
    n_jobs : int, optional
        The number of threads. None uses as many as BLAS does.
    random_state : int or RandomState, optional
        Seeds the search for neighbours, the eigensolver and k-means. None is a fixed seed.
    progress : bool, default=False
        Show progress bars.

    Attributes
    ----------
    labels_ : ndarray of shape (n_rows,)
        Each row's cluster, numbered from the largest.
    n_clusters_ : int
        The number of clusters.
    dimensions_ : ndarray of shape (n_clusters,)
        Each cluster's dimension: 1 for a curve, 2 for a surface, and so on.
    choices_ : dict
        ``graph``, which is "subspaces", "patches" or "neighbors". The other keys are those of
        `SubspaceAffinity` for subspaces, and otherwise those of `AdaptiveAffinity`.

    See Also
    --------
    SizeConstrainedSpectralClustering : Cuts a graph of your choice, under bounds on the sizes.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> X, _ = mg.datasets.make_surface_helix(2000, random_state=0)
    >>> parts = mg.ManifoldClustering().fit(X)
    >>> parts.n_clusters_, sorted(parts.dimensions_.tolist()), parts.choices_["graph"]
    (2, [1, 2], 'patches')
    """

    n_clusters: int | None = None

    _recorded = ("_encoder", "_saved_graph")  # The private fields that every release can read.

    @thread_safe
    def fit(self, X: RowsLike, y: object = None) -> Self:
        """Cluster the rows.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
            The rows. A table or a list of texts is encoded as for `GraphClassifier`.
        y : object, optional
            Ignored.

        Returns
        -------
        self
        """
        if self.n_clusters is not None:
            check_count("n_clusters", self.n_clusters)
        rng = np.random.RandomState(draw_seed(self.random_state))
        rows = self._read(X, precomputed=False)
        graph = fit_graph(None, rows, self._run_options())
        n_distinct = int(graph.copies.max()) + 1
        if self.n_clusters is not None and self.n_clusters > n_distinct:
            raise ValueError(
                f"{self.n_clusters} clusters need as many distinct rows, but X has {n_distinct} "
                f"(n_samples={len(graph.nodes)})."
            )

        clusters = Clusters.find(graph, self.n_clusters, rng)
        dimensions = clusters.dimensions()

        record_rows(self, rows)
        self._clusters = clusters
        self._saved_graph = SavedGraph.of(clusters.graph)
        self.labels_ = clusters.labels
        self.n_clusters_ = len(dimensions)
        self.dimensions_ = dimensions
        self.choices_ = {"graph": clusters.kind} | clusters.graph.affinity.choices_
        return self

    @thread_safe
    def predict(self, X: RowsLike) -> np.ndarray:
        """Give each new row the cluster that it lies on.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_new, n_features)
            New rows.

        Returns
        -------
        ndarray of shape (n_new,)
        """
        rows = self._read_new(X)
        return self._clusters.assign(rows)

    @thread_safe
    def to_frame(self) -> "pd.DataFrame":
        """Make a table of the fitted rows' clusters. It needs pandas.

        Returns
        -------
        pandas.DataFrame
            Indexed by the rows' names, with the column ``manifold``.
        """
        return self._as_source().to_frame()[["manifold"]]

    @thread_safe
    def to_graph(self, *, annotate: bool = True) -> nx.Graph:
        """Make a new Graph of the fitted rows: the subspace graph, or else the default one.

        Parameters
        ----------
        annotate : bool, default=True
            If false, all attributes are numbers or text, which ``networkx.write_graphml`` takes,
            and nodes have no ``dimension`` or ``tangent``.

        Returns
        -------
        networkx.Graph
            Each node has its cluster as ``manifold``. Its local ``dimension`` and ``tangent`` are
            measured within that cluster, so that at a crossing they follow its own manifold.
        """
        check_is_fitted(self)
        return to_graph(self._saved_graph.open(), annotate, {"manifold": self.labels_})

    @cached_property
    def _clusters(self) -> Clusters:
        """`fit` sets it, so this runs only for a model that another release pickled."""
        return Clusters.restore(self._saved_graph.open(), self.labels_, self.choices_["graph"])

    def _as_source(self) -> Source:
        check_is_fitted(self)
        # Pictures colour the nodes by their prediction.
        columns = {"manifold": self.labels_, "prediction": self.labels_}
        return Source(self._saved_graph.open(), columns=columns)
