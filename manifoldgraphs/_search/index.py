"""The one seam of neighbour search: an index of the distinct rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from .._inputs.blocks import Runner, row_blocks
from .._inputs.features import Matrix
from .._inputs.options import check_choice, check_memory
from .duplicates import SAME, fingerprints, group_duplicates
from .exact import (
    Finder,
    Neighbors,
    ProductFinder,
    TreeFinder,
    cells_per_row,
    drop_self,
    nearest,
    pair_squares,
)
from .space import SAMPLE_ROWS, Space, sample_rows, squared_norms

_BYTES_PER_NEIGHBOR = 80


def stack(parts: list[Matrix]) -> Matrix:
    """Join blocks of rows."""
    if sparse.issparse(parts[0]):
        return sparse.vstack(parts, format="csr")
    return np.concatenate(parts)


class Index:
    """The distinct rows of X in a `Space`, and the search among them.

    Attributes
    ----------
    points : matrix
        The distinct rows, in the space. Neighbours are positions in it.
    first : ndarray
        For each point, the first row of X that equals it.
    inverse : ndarray
        For each row of X, its point.
    report : dict
        How the last call of `neighbors` searched, and its recall.
    """

    def __init__(
        self,
        X: Matrix,
        *,
        space: Space | None = None,
        neighbors: Any = "auto",
        runner: Runner | None = None,
        seed: int = 0,
    ) -> None:
        check_choice("neighbors", neighbors, ("auto", "exact"))
        n_rows = X.shape[0]
        self.space = space or Space.fit(X[sample_rows(n_rows, SAMPLE_ROWS)], "euclidean", n_rows)
        self.runner = runner or Runner()
        points = self.transform(X)
        self._slack = float(np.max(self.space.scale)) if self.space.cosine else 0.0
        self.first, self.inverse = group_duplicates(
            fingerprints(points),
            self._slack,
            lambda i, j: np.sqrt(pair_squares(points, i, points, j)),
        )
        self.points = points if len(self.first) == n_rows else points[self.first]
        self.report: dict[str, Any] = {"method": "exact", "recall": 1.0}

    def __len__(self) -> int:
        return len(self.first)

    def transform(self, X: Matrix) -> Matrix:
        """Rows of X's kind, in the space of `points`."""
        blocks = row_blocks(X.shape[0], cells_per_row(X))
        return stack(self.runner.map(lambda block: self.space.transform(X[block]), blocks))

    def neighbors(self, k: int, option: str = "n_neighbors") -> Neighbors:
        """The k nearest other points of each point. `option` names k in a refusal."""
        check_memory(
            len(self) * k * _BYTES_PER_NEIGHBOR,
            f"{k:,} neighbours for each of {len(self):,} rows",
            f"Lower {option}.",
        )
        return drop_self(self.query(self.points, k + 1), np.arange(len(self)))

    def query(self, queries: Matrix, k: int) -> Neighbors:
        """The k nearest points of each row from `transform`."""
        finder: Finder
        if not sparse.issparse(self.points) and self.points.shape[1] <= 8:
            finder = TreeFinder(self.points)
        else:
            finder = ProductFinder(self.points)
        blocks = row_blocks(queries.shape[0], finder.cost(k))
        return Neighbors.join(
            self.runner.map(lambda block: nearest(finder, queries[block], k), blocks, "Searching")
        )

    def matches(self, queries: Matrix, found: Neighbors) -> np.ndarray:
        """A mask of the queries that equal their nearest point."""
        return found.distances[:, 0] <= SAME * (np.sqrt(squared_norms(queries)) + self._slack)

    def map_neighborhoods(
        self,
        function: Callable[[Matrix, Matrix, np.ndarray], tuple[np.ndarray, ...]],
        indices: np.ndarray,
        queries: Matrix | None = None,
    ) -> tuple[np.ndarray, ...]:
        """Call ``function(origins, points, indices)`` on blocks of rows, and join its arrays.

        The origins are `queries`, or else the points themselves.
        """
        origins = self.points if queries is None else queries
        width = indices.shape[1]
        blocks = row_blocks(len(indices), width * (cells_per_row(self.points) + 16))
        parts = self.runner.map(
            lambda block: function(origins[block], self.points, indices[block]), blocks, "Fitting"
        )
        return tuple(np.concatenate(arrays) for arrays in zip(*parts, strict=True))
