"""The default graph."""

from copy import copy
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from .._inputs.features import Rows
from .._inputs.magnitudes import differ
from .._inputs.types import Matrix, RowsLike
from .._utils.blocks import one_blas_thread, row_blocks
from .._utils.options import check_count, check_flag
from .affinity import BaseAffinity, Choices, NewEdges, documented
from .axes import column_scales, denoising_basis
from .copies import Copies, group_near_copies, move_columns, near_copy_radius
from .neighbors import Neighbors
from .space import Space, sample_rows, without_outliers

_NEIGHBORS = 20  # Enough to keep a cloud connected; along a curve the weights drop the surplus.
_SHARPNESS = 8  # Leaves two or three edges along a curve, and is nearly flat in many dimensions.
_HUB = 3  # A row is a hub if this many times more rows choose it than it chooses.
_LEAST_ROWS = 50  # Fewer rows say too little about their columns.
_RANK_SOFTNESS = 0.02  # Distances within this share of each other count as partly tied in a rank.

# Past this exponent, weights fall as a power, so that outliers keep edges that a solver can see.
_TAIL = 10
_TAIL_POWER = 3
_LONGEST_TAIL = 1e15  # Keeps the lightest edge within the range that the solvers take.

_PROBES = 100  # The number of rows at which near-copies are looked for.
_MOST_COPIES = 200  # The number of each probe's neighbours that are looked at.
_LEAST_GROUPS = 40  # A tight group that holds more of the rows than one in this many is a cluster.


@documented
@dataclass(eq=False, repr=False)
class AdaptiveAffinity(BaseAffinity):
    """The default graph: it settles how to measure distance, then favours close, mutual edges.

    Row i is joined to its k nearest rows j with the weight
    ``exp(-8 * d**2 / (r_i * r_j)) / sqrt(rank_ij * rank_ji)``, where r is a row's distance to its
    k-th neighbour, and ``rank_ij`` is j's place among i's neighbours. The edges of a row that
    more than 3k rows choose are weakened.

    If many rows have near-copies, such as the frames of a video, each group is tied together like
    equal rows, and its first row chooses among the other groups. That needs the rows in memory,
    and the package's own search.

    Parameters
    ----------
    n_neighbors : int, optional
        k; by default 20, or as many as there are.
    rescale : bool, default=True
        Even out the columns if they are plainly in different units. Turn it off if their sizes
        are meant, as in a spectrum with a few tall peaks. It is for "euclidean" alone.
    denoise : bool, default=True
        In more than 8 dimensions, measure along at most 64 principal axes, weighted by how far
        they stand above the noise. Neither step applies to wide sparse X, under 50 rows, or to a
        metric other than "euclidean" and "cosine".
    {options}

    Attributes
    ----------
    {attributes}
    choices_ : dict
        ``rescaled``, whether the columns were evened out; ``dimensions``, how many were found to
        carry signal; ``n_neighbors``; and, if near-copies were found, the number of
        ``distinct_rows``.

    See Also
    --------
    adaptive_graph : The same graph, as a ``networkx.Graph``.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> from sklearn.datasets import load_breast_cancer
    >>> mg.AdaptiveAffinity().fit(load_breast_cancer().data).choices_
    {'rescaled': True, 'dimensions': 30, 'n_neighbors': 20}
    """

    _takes_dask = True
    _needs_coordinates = False
    _seeks_groups = True  # It is False in the affinity that is fitted to the groups themselves.

    n_neighbors: int | None = None
    _: KW_ONLY
    rescale: bool = True
    denoise: bool = True
    symmetrize: str = "max"

    def _check_options(self) -> None:
        if self.n_neighbors is not None:
            check_count("n_neighbors", self.n_neighbors)
        check_flag("rescale", self.rescale)
        check_flag("denoise", self.denoise)

    def _count(self, available: int) -> int:
        if self.n_neighbors is None:
            return min(_NEIGHBORS, available)
        return super()._count(available)

    def _search_space(self, sample: Matrix, space: Space) -> Space:
        self._note_choices(rescaled=False, dimensions=sample.shape[1])
        if not isinstance(sample, np.ndarray) or len(sample) < _LEAST_ROWS:
            return space
        points = without_outliers(replace(space, dtype=np.float64).transform(sample))
        if not space.cosine:
            # A column that varies by rounding alone is constant.
            points *= differ(sample.min(axis=0).astype(float), sample.max(axis=0))

        # The encoder of a table with other columns than numbers has scaled them already.
        is_scaled = self._encoder is not None and self._encoder.mixed
        with one_blas_thread():
            if self.rescale and not space.cosine and not is_scaled:
                scales = column_scales(points, is_table=self._encoder is not None)
                if scales is not None:
                    points = points * scales
                    space = replace(space, scale=space.scale * scales)
                    self._note_choices(rescaled=True)
            denoising = denoising_basis(points) if self.denoise else None
        if denoising is None:
            return space
        self._note_choices(dimensions=denoising.n_signal)
        return replace(space, basis=denoising.basis)

    def _fit_weights(self, found: Neighbors) -> Choices:
        self._note_choices(n_neighbors=found.indices.shape[1])
        self._groups: Copies | None = self._find_groups(found)
        self._radii = found.distances.max(axis=1, initial=0)
        self._hub_penalties = _hub_penalties(found.indices)
        # A profile is a point's distances as shares of its radius, which float32 can always hold.
        self._profiles = np.empty(found.distances.shape, np.float32)
        np.divide(found.distances, self._radii[:, None], out=self._profiles)
        return super()._fit_weights(found)

    def _weigh(self, found: Neighbors, queries: Matrix | None) -> Choices:
        n_rows, k = found.indices.shape
        weights = np.empty((n_rows, k))

        def weigh(rows: np.ndarray) -> None:
            others = found.indices.take(rows, axis=0).astype(np.intp)
            distances = found.distances.take(rows, axis=0)
            # Each edge's length and rank are seen from both of its ends.
            forward = distances / np.maximum(distances[:, -1:], np.finfo(np.float64).tiny)
            backward = distances / self._radii.take(others)
            forward_ranks = _soft_ranks(forward, forward[:, None, :])
            backward_ranks = _soft_ranks(backward, self._profiles.take(others, axis=0))

            exponents = _SHARPNESS * forward * backward
            divisors = np.clip(exponents / _TAIL, 1, _LONGEST_TAIL) ** _TAIL_POWER
            divisors *= np.sqrt(forward_ranks * backward_ranks)
            divisors *= self._hub_penalties.take(others)
            if queries is None:
                divisors *= self._hub_penalties[rows, None]
            weights[rows] = np.exp(-np.minimum(exponents, _TAIL)) / divisors

        order = np.arange(n_rows)
        if queries is None and self._index.cells is not None:
            # Cell by cell, a block finds its neighbours' profiles in the cache.
            order = self._index.cells.order
        blocks = [order[block] for block in row_blocks(n_rows, k**2, 2**18)]
        self._index.runner.map(weigh, blocks, "Weighing")
        return Choices(found.indices, weights)

    def _find_groups(self, found: Neighbors) -> Copies | None:
        """The groups of near-copies, or None if there are few or they cannot be looked for."""
        index = self._index
        largest = len(index) // _LEAST_GROUPS
        has_own_search = isinstance(self.neighbors, str) and self.metric != "precomputed"
        if not (self._seeks_groups and has_own_search and index.in_memory) or largest < 2:
            return None
        probes = index.points[sample_rows(len(index), _PROBES)]
        around = index.query(probes, min(largest, _MOST_COPIES) + 1)
        radius = near_copy_radius(around.distances[:, 1:])
        if not radius:
            return None
        groups = index.copies.merged(group_near_copies(found, radius, largest))
        return groups if groups.n_points < len(index) else None

    def _fit(self, X: "RowsLike | Rows") -> None:
        self._of_groups: AdaptiveAffinity | None = None
        super()._fit(X)
        groups = self._groups
        if groups is None:
            return
        # Near-copies also hide how few rows there are to tell signal from noise, so the groups'
        # first rows are fitted from the start.
        values = self._data[groups.first]
        empty = None if self._empty is None else self._empty[groups.first]
        of_groups = copy(self)
        of_groups._seeks_groups = False
        of_groups._fit(Rows(values, values, range(groups.n_points), self._encoder, empty))
        self._of_groups = of_groups
        self.adjacency_ = groups.expand_adjacency(of_groups.adjacency_)
        self._note_choices(**of_groups.choices_, distinct_rows=groups.n_points)

    def _new_edges(self, queries: Matrix, rows: Matrix) -> NewEdges:
        if self._groups is None or self._of_groups is None:
            return super()._new_edges(queries, rows)
        index = self._index
        to_groups = self._of_groups._extend(rows)
        point_of_group = index.inverse[self._groups.first]
        edges = move_columns(to_groups, point_of_group, len(index))
        return NewEdges(edges, index.query(queries, 1))


def _hub_penalties(indices: np.ndarray) -> np.ndarray:
    """What divides each point's weights, which is more than 1 if many others choose it.

    A row near everything, such as an empty document, would be a short cut between classes.
    """
    n_points, k = indices.shape
    times_chosen = np.zeros(n_points + 1, np.intp)  # The last one counts the padding of -1.
    np.add.at(times_chosen, indices.ravel(), 1)  # `bincount` would copy the indices.
    excess = times_chosen[:-1] / (_HUB * max(k, 1))
    return np.maximum(excess, 1) ** 2


def _soft_ranks(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    """1 plus the count of `among` below each value, without a jump that rounding could tip.

    One that is below by less than the share `_RANK_SOFTNESS` counts in proportion.
    """
    # In units of that share of the value, the value itself is `top`.
    top = 1 / _RANK_SOFTNESS
    per_unit = (1 / (_RANK_SOFTNESS * np.clip(values, 1e-20, 1e20))).astype(np.float32)
    counts = among.astype(np.float32, copy=False) * per_unit[:, :, None]
    np.clip(counts, top - 1, top, out=counts)
    np.subtract(top, counts, out=counts)
    totals = counts @ np.ones(counts.shape[2], np.float32)  # This is faster than a sum.
    return 1 + totals.astype(np.float64)
