"""Numbers of a size that would spoil distances.

Variation that is only rounding would, once standardized, weigh as much as a real column. Beside a
fill value, such as 1e30 for "missing", all other columns would round to nothing.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.decomposition import TruncatedSVD

from .._utils.options import warn

_ROUNDING = 1e-15  # A few steps of float64, as between 0.1 + 0.2 and 0.3.
_EMPTY_AXIS = 1e-5  # Of the first singular value. float32 leaves about a hundredth of this.
_WILD = 1e9  # Times the spread of the widest column: no measurement lies so far out.
_FAR = 1e5  # Where a fill value is put: beyond all rows, yet leaving eleven digits for the rest.
_SAMPLE_ROWS = 256  # The spread is needed only to an order of magnitude.


class UsualValues(NamedTuple):
    """The median and median deviation of a column's distinct values, so a fill counts once."""

    middle: float
    spread: float


def differ(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Whether a column's lowest and highest value are further apart than rounding explains."""
    return high - low > _ROUNDING * np.maximum(abs(low), abs(high))


def clear_empty_axes(svd: TruncatedSVD) -> None:
    """Zero the axes that are past the rank of the fitted rows."""
    is_empty = svd.singular_values_ < _EMPTY_AXIS * svd.singular_values_[0]
    svd.components_[is_empty] = 0


def usual_values(column: np.ndarray) -> UsualValues:
    """Where a column's values lie, whatever its fill value is."""
    distinct = np.unique(column).astype(np.float64)
    median_position = (len(distinct) - 1) // 2
    middle = distinct[median_position]
    with np.errstate(over="ignore"):
        deviations = np.sort(abs(distinct - middle))
    return UsualValues(middle, deviations[median_position])


def fill_bounds(rows: np.ndarray, names: Sequence[Hashable] | None) -> np.ndarray | None:
    """The lowest and highest value to allow in each column, or None if none has a fill value."""
    if rows.dtype.itemsize <= 2:  # Such types cannot hold a wild value.
        return None
    n_rows, n_columns = rows.shape
    sample = rows[:: n_rows // _SAMPLE_ROWS + 1]
    peak = max(rows.max(), -float(rows.min()))
    if peak / _WILD <= usual_values(sample[:, n_columns // 2]).spread:  # One column often shows it.
        return None
    middles, spreads = np.array([usual_values(column) for column in sample.T]).T
    spread = spreads.max()
    if not 0 < spread < peak / _WILD:
        return None

    low = middles - _WILD * spread
    high = middles + _WILD * spread
    has_wild = (rows.min(axis=0) < low) | (rows.max(axis=0) > high)
    bounds = np.tile([[-np.inf], [np.inf]], n_columns)
    fills = {}
    for position in np.flatnonzero(has_wild).tolist():
        column = rows[:, position]
        wild = np.unique(column[(column < low[position]) | (column > high[position])])
        if len(wild) <= 2:  # Many different values are a far cluster.
            bounds[:, position] = middles[position] + np.array([-_FAR, _FAR]) * spread
            fills[position if names is None else names[position]] = wild[-1]
    if not fills:
        return None

    (name, value), *others = fills.items()
    more = f"; {len(others)} more columns have such values" if others else ""
    warn(
        f"Column {name!r} holds {value:.3g}, far beyond all other values, so those rows are set "
        f"apart{more}. If it marks missing data, pass a DataFrame with NaN there."
    )
    return bounds
