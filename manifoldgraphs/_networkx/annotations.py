"""Node attributes that stand for an array, and hold only indices into the shared rows of X."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy import sparse

from .._graph.space import unit_rows
from .._inputs.types import Matrix
from .._utils.stored import Stored


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Annotation(Stored):
    """A compact array: ``np.asarray`` expands it.

    `data` holds the rows of X, and is one object shared by all nodes of a graph. The other fields
    are arrays and scalars. A new subclass needs an entry in graphml_values.py.
    """

    data: Matrix

    def _expand(self) -> np.ndarray:
        raise NotImplementedError

    def _own_fields(self) -> dict[str, np.ndarray]:
        names = [field.name for field in fields(self) if field.name != "data"]
        return {name: np.asarray(getattr(self, name)) for name in names}

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self._expand(), dtype=dtype)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Annotation) or type(other) is not type(self):
            return NotImplemented
        for name, value in self._own_fields().items():
            if not np.array_equal(value, getattr(other, name)):
                return False
        # The data is compared only where it is used, since a file stores no other rows.
        return np.array_equal(self._expand(), other._expand())

    def __repr__(self) -> str:
        shown = [
            f"{name}={np.array2string(value, precision=3)}"
            for name, value in self._own_fields().items()
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


def dense_rows(data: Matrix, rows: ArrayLike, cosine: bool = False) -> np.ndarray:
    """Some rows of the data as a float64 array, scaled to length 1 if `cosine`."""
    selected = data[np.asarray(rows, dtype=np.intp)]
    if sparse.issparse(selected):
        selected = selected.toarray()
    points = np.asarray(selected, np.float64)
    return unit_rows(points) if cosine else points


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class SparseRow(Annotation):
    """A node's ``x`` when X is sparse."""

    row: int

    def _expand(self) -> np.ndarray:
        return dense_rows(self.data, [self.row])[0]


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Directions(Annotation):
    """The unit directions that an M-fitted node chose, one a row.

    Attributes
    ----------
    row : int
        The node's own row of X.
    rows : ndarray
        The rows of X that the directions point to.
    coefficients : ndarray
        Their coefficients, which sum to 1. A negative one makes no edge.
    candidates : ndarray
        The rows that the fit could choose from, nearest first.
    cosine : bool
        Whether the directions run between rows scaled to length 1.
    """

    row: int
    rows: np.ndarray
    coefficients: np.ndarray
    candidates: np.ndarray
    cosine: bool

    def __len__(self) -> int:
        return len(self.rows)

    def _neighborhood(self) -> np.ndarray:
        return dense_rows(self.data, [self.row, *self.candidates], self.cosine)

    def _expand(self) -> np.ndarray:
        points = dense_rows(self.data, [self.row, *self.rows], self.cosine)
        return unit_rows(points[1:] - points[0])


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Covariance(Annotation):
    """A node's d by d covariance: that of a few rows of X, plus a multiple of the identity.

    Attributes
    ----------
    rows : ndarray
        The rows of X in the node's neighbourhood.
    ridge : float
        The variance added in every direction.
    cosine : bool
        Whether the rows are scaled to length 1 first.
    """

    rows: np.ndarray
    ridge: float
    cosine: bool

    def factor(self) -> np.ndarray:
        """The thin matrix F for which the covariance is ``F.T @ F + ridge * I``."""
        points = self._neighborhood()
        return (points - points.mean(axis=0)) / np.sqrt(max(len(points) - 1, 1))

    def _neighborhood(self) -> np.ndarray:
        return dense_rows(self.data, self.rows, self.cosine)

    def _expand(self) -> np.ndarray:
        factor = self.factor()
        covariance = factor.T @ factor
        covariance[np.diag_indices_from(covariance)] += self.ridge
        return covariance
