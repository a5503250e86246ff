"""The graph for rows that lie near a few flat subspaces."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from scipy import sparse

from .._inputs.types import Matrix
from .._utils.blocks import one_blas_thread
from .._utils.options import check_choice, check_count, draw_seed, warn
from .affinity import BaseAffinity, NewEdges, documented
from .index import Index
from .neighbors import Neighbors, choices_matrix
from .shape_interaction import RankSearch, edge_weights
from .space import SAMPLE_ROWS, sample_rows


@documented
@dataclass(eq=False, repr=False)
class SubspaceAffinity(BaseAffinity):
    """Join the rows that lie near the same flat subspace, however far apart they are.

    Each row becomes a unit vector of its whitened principal coordinates and a constant. The vectors
    of independent subspaces are then at right angles, and an edge weighs the eighth power of the
    cosine. The subspaces need not pass through the origin.

    Parameters
    ----------
    n_neighbors : int, default=30
        How many of its heaviest edges each row keeps. Equal rows count once.
    rank : int, optional
        How many principal axes count, which is about the dimension that all the subspaces span
        together. Later axes fade. By default it is the one whose graph has the clearest clusters.
    {options}

    Attributes
    ----------
    {attributes}
    choices_ : dict
        The ``rank``.

    See Also
    --------
    subspace_graph : The same graph, as a ``networkx.Graph``.

    Notes
    -----
    The search is among the vectors and not the rows, so `neighbors` must be a string.

    References
    ----------
    Ji, Salzmann and Li, "Shape Interaction Matrix Revisited and Robustified", 2015.

    Examples
    --------
    >>> import numpy as np
    >>> import manifoldgraphs as mg
    >>> rng = np.random.default_rng(0)
    >>> X = np.vstack([rng.normal(size=(50, 3)) @ rng.normal(size=(3, 20)) for _ in range(2)])
    >>> weights = mg.SubspaceAffinity().fit(X).adjacency_
    >>> bool(weights[:50, 50:].sum() < 0.01 * weights.sum())
    True
    """

    n_neighbors: int = 30
    _: KW_ONLY
    rank: int | None = None

    _joins_far_rows = True

    def _check_options(self) -> None:
        check_count("n_neighbors", self.n_neighbors)
        if self.rank is not None:
            check_count("rank", self.rank)
        check_choice("neighbors", self.neighbors, ("auto", "exact", "approximate"))

    def _fit_directed(self) -> sparse.csr_array:
        index = self._index
        n_points = len(index)
        is_blank = np.arange(n_points) == index.blank
        sample = sample_rows(n_points, SAMPLE_ROWS)
        if n_points > 1:
            sample = sample[~is_blank[sample]]
        with one_blas_thread():
            search = RankSearch.of(index.points[sample], index.runner)
            self._frame = search.frame
            self._rank = self._choose_rank(search)
        self._note_choices(rank=self._rank)

        # A vector and its opposite lie on the same line, so the search is among both.
        vectors = self._vectors(index.points)
        self._lines = Index(
            np.vstack([vectors, -vectors]),
            neighbors=self.neighbors,
            runner=index.runner,
            seed=draw_seed(self.random_state),
            empty=np.tile(is_blank, 2),
        )
        self._n_found = min(self._count(n_points - 1), (len(self._lines) - 1) // 2)
        found = self._lines.neighbors(self._n_found)
        index.report = self._lines.report
        own_lines = self._lines.inverse[:n_points]
        found = Neighbors(found.indices[own_lines], found.distances[own_lines])
        return self._weigh_lines(found)

    def _choose_rank(self, search: RankSearch) -> int:
        most = search.frame.most_rank
        if self.rank is None:
            return next(iter(search.ranks(search.count())), most)
        if self.rank > most:
            warn(f"rank={self.rank}, but the rows allow at most {most}; using {most}.")
        return min(int(self.rank), most)

    def _new_edges(self, queries: Matrix, rows: Matrix) -> NewEdges:
        vectors = self._lines.transform(self._vectors(queries))
        found = self._lines.query(vectors, max(self._n_found, 1))
        return NewEdges(self._weigh_lines(found), self._index.query(queries, 1))

    def _vectors(self, points: Matrix) -> np.ndarray:
        with one_blas_thread():
            return self._frame.unit_vectors(self._frame.transform(points), self._rank)

    def _weigh_lines(self, found: Neighbors) -> sparse.csr_array:
        """The edges to the points whose vectors, or their opposites, were `found`."""
        n_points = len(self._index)
        cosines = 1 - self._lines.space.to_metric(found.distances) ** 2 / 2
        weights = edge_weights(cosines)
        return choices_matrix(self._lines.first[found.indices] % n_points, weights, n_points)
