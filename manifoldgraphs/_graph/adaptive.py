"""The default graph."""

from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from .._inputs.features import Matrix, Rows, is_dask
from .._inputs.magnitudes import differ
from .._utils.blocks import one_blas_thread, row_blocks
from .._utils.options import check_count, check_flag
from .affinity import BaseAffinity, choices_matrix, documented, with_duplicates
from .axes import column_scales, denoising_basis
from .copies import copy_radius, group_near_copies, regrouped
from .neighbors import Neighbors
from .space import Space, sample_rows, without_outliers

_NEIGHBORS = 20  # Enough to keep a cloud connected; along a curve the weights drop the surplus.
_SHARPNESS = 8  # Leaves two or three edges along a curve, and is nearly flat in many dimensions.

# A row is a hub if this many times more rows choose it than it chooses.
_HUB = 3

# Fewer rows than this say too little about their columns.
_MIN_ROWS = 50

# Past this exponent, weights fall as a power, so that outliers keep edges that a solver can see.
_TAIL = 10
_TAIL_POWER = 3
_LONGEST_TAIL = 1e15  # Keeps the lightest edge within the range that the solvers take.

# Distances within this share of each other count as partly tied in a rank.
_RANK_SOFTNESS = 0.02

_PROBES = 100  # The rows at which near-copies are looked for.
_MOST_COPIES = 200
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
    _groups = None  # If there are near-copies: each group's first row, and each row's group.
    _seeks_groups = True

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

    def _fit(self, X: Any) -> None:
        self._of_groups: Any = None
        super()._fit(X)
        if self._groups is None:
            return
        # From the start, since copies also hide how few rows there are to tell signal from noise.
        first, inverse = self._groups
        rows, empty = self._data[first], None if self._empty is None else self._empty[first]
        self._of_groups = inner = copy(self)
        inner._seeks_groups = False
        inner._fit(Rows(rows, rows, range(len(first)), self._encoder, empty))
        blank = inverse[self._index.first[self._index.blank]] if self._index.blank >= 0 else -1
        self.adjacency_ = with_duplicates(inner.adjacency_, first, inverse, blank)
        self.choices_ = inner.choices_ | {"distinct_rows": len(first)}

    def _find_groups(self, found: Neighbors) -> tuple[np.ndarray, np.ndarray] | None:
        index, most = self._index, len(self._index) // _LEAST_GROUPS
        own_search = isinstance(self.neighbors, str) and self.metric != "precomputed"
        if not self._seeks_groups or not own_search or is_dask(self._data) or most < 2:
            return None
        probes = index.points[sample_rows(len(index), _PROBES)]
        radius = copy_radius(index.query(probes, min(most, _MOST_COPIES) + 1).distances[:, 1:])
        if not radius:
            return None
        keys = group_near_copies(found, radius, most)
        if index.blank >= 0:
            keys[index.blank] = -1
        first, inverse = regrouped(keys[index.inverse])
        return (first, inverse) if len(first) < len(index) else None

    def _extend(self, rows: Matrix) -> sparse.csr_array:
        if self._groups is None:
            return super()._extend(rows)
        index, (first, inverse), queries = self._index, self._groups, self._index.transform(rows)
        found = index.query(queries, 1)
        known = 1.0 * index.matches(queries, found)
        to_rows = choices_matrix(first[:, None], np.ones(len(first)), len(inverse))
        edges = sparse.diags_array(1 - known) @ self._of_groups._extend(rows) @ to_rows
        return edges + choices_matrix(index.first[found.indices], known, len(inverse))

    def _count(self, available: int) -> int:
        return min(_NEIGHBORS, available) if self.n_neighbors is None else super()._count(available)

    def _search_space(self, sample: Matrix, space: Space) -> Space:
        self.choices_: dict[str, Any] = {"rescaled": False, "dimensions": sample.shape[1]}
        if sparse.issparse(sample) or len(sample) < _MIN_ROWS:
            return space
        points = without_outliers(replace(space, dtype=np.float64).transform(sample))
        if not space.cosine:
            points *= differ(sample.min(axis=0).astype(float), sample.max(axis=0))
        with one_blas_thread():
            scales = None
            if self.rescale and not space.cosine and not (self._encoder and self._encoder.mixed):
                scales = column_scales(points, is_table=self._encoder is not None)
            if scales is not None:
                points, space = points * scales, replace(space, scale=space.scale * scales)
                self.choices_["rescaled"] = True
            denoised = denoising_basis(points) if self.denoise else None
        if denoised is not None:
            basis, self.choices_["dimensions"] = denoised
            space = replace(space, basis=basis)
        return space

    def _fit_weights(self, found: Neighbors) -> tuple[np.ndarray, np.ndarray]:
        self.choices_ = getattr(self, "choices_", {}) | {"n_neighbors": found.indices.shape[1]}
        self._groups = self._find_groups(found)
        self._radii = found.distances.max(axis=1, initial=0)
        # A row near everything, such as an empty document, would be a short cut between classes.
        chosen = np.zeros(len(self._radii) + 1, np.intp)  # The last counts the -1s.
        np.add.at(chosen, found.indices.ravel(), 1)  # `bincount` would copy them.
        self._hub_penalties = (
            np.maximum(chosen[:-1] / (_HUB * max(found.indices.shape[1], 1)), 1) ** 2
        )
        # Relative to the radius, float32 holds any distance.
        self._profiles = np.empty(found.distances.shape, np.float32)
        np.divide(found.distances, self._radii[:, None], out=self._profiles)
        return super()._fit_weights(found)

    def _weigh(self, found: Neighbors, queries: Matrix | None) -> tuple[np.ndarray, np.ndarray]:
        indices, distances = found
        weights = np.empty(indices.shape)

        def weigh(block: np.ndarray) -> None:
            others, own = indices.take(block, axis=0).astype(np.intp), distances.take(block, axis=0)
            near = own / np.maximum(own[:, -1:], np.finfo(np.float64).tiny)
            back, profiles = own / self._radii.take(others), self._profiles.take(others, axis=0)
            ranks = _soft_ranks(near, near[:, None, :]) * _soft_ranks(back, profiles)
            exponents = _SHARPNESS * near * back
            tail = np.clip(exponents / _TAIL, 1, _LONGEST_TAIL)
            divisors = tail**_TAIL_POWER * np.sqrt(ranks) * self._hub_penalties.take(others)
            if queries is None:
                divisors *= self._hub_penalties[block, None]
            weights[block] = np.exp(-np.minimum(exponents, _TAIL)) / divisors

        # Cell by cell, a block finds its neighbours' profiles in the cache.
        cells = self._index.cells if queries is None else None
        order = cells.order if cells else np.arange(len(indices))
        blocks = [order[block] for block in row_blocks(len(order), indices.shape[1] ** 2, 2**18)]
        self._index.runner.map(weigh, blocks, "Weighing")
        return indices, weights


def _soft_ranks(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    """1 plus the count of `among` below each value. It has no jump for rounding to tip."""
    scale = (1 / (_RANK_SOFTNESS * np.clip(values, 1e-20, 1e20))).astype(np.float32)
    below = among.astype(np.float32, copy=False) * scale[:, :, None]
    np.clip(below, 1 / _RANK_SOFTNESS - 1, 1 / _RANK_SOFTNESS, out=below)
    np.subtract(1 / _RANK_SOFTNESS, below, out=below)
    return 1 + (below @ np.ones(below.shape[2], np.float32)).astype(np.float64)
