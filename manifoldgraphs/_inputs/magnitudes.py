"""Fill values, such as 1e30 for "missing", beside which other columns would round to nothing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._utils.options import warn

_ROUNDING = 1e-15  # A few steps of float64, as between 0.1 + 0.2 and 0.3.
_EMPTY_AXIS = 1e-5  # Of the first singular value. float32 leaves about a hundredth of this.
_WILD = 1e9  # Times the spread of the widest column: no measurement lies so far out.
_FAR = 1e5  # Where a fill value is put: beyond all rows, yet leaving eleven digits for the rest.
_SAMPLE_ROWS = 256  # The spread is needed only to an order of magnitude.


def usual_values(column: np.ndarray) -> tuple[float, float]:
    """The median and median deviation of a column's distinct values, so a fill counts once."""
    distinct = np.unique(column).astype(np.float64)
    middle = distinct[(len(distinct) - 1) // 2]
    with np.errstate(over="ignore"):
        return middle, np.sort(abs(distinct - middle))[(len(distinct) - 1) // 2]


def fill_bounds(rows: np.ndarray, names: Sequence[Any] | None) -> np.ndarray | None:
    """The lowest and highest value to allow in each column, or None if none has a fill value."""
    if rows.dtype.itemsize <= 2:
        return None
    sample, peak = rows[:: len(rows) // _SAMPLE_ROWS + 1], max(rows.max(), -float(rows.min()))
    if peak / _WILD <= usual_values(sample[:, rows.shape[1] // 2])[1]:  # The usual, quick case.
        return None
    middles, spreads = np.array([usual_values(column) for column in sample.T]).T
    spread, bounds = spreads.max(), np.tile([[-np.inf], [np.inf]], rows.shape[1])
    if not 0 < spread < peak / _WILD:
        return None
    low, high = middles - _WILD * spread, middles + _WILD * spread
    found = {}
    for j in np.flatnonzero((rows.min(axis=0) < low) | (rows.max(axis=0) > high)).tolist():
        wild = np.unique(rows[(rows[:, j] < low[j]) | (rows[:, j] > high[j]), j])
        if len(wild) <= 2:  # Many different values are a far cluster.
            bounds[:, j] = middles[j] - _FAR * spread, middles[j] + _FAR * spread
            found[j if names is None else names[j]] = wild[-1]
    if not found:
        return None
    (name, value), *others = found.items()
    warn(
        f"Column {name!r} holds {value:.3g}, far beyond all other values, so those rows are set "
        f"apart{f'; {len(others)} more columns have such values' if others else ''}. If it marks "
        "missing data, pass a DataFrame with NaN there."
    )
    return bounds


def differ(low: Any, high: Any) -> Any:
    """Whether a column's lowest and highest value are further apart than rounding explains."""
    return high - low > _ROUNDING * np.maximum(abs(low), abs(high))


def clear_empty_axes(svd: Any) -> None:
    """Zero the axes of a fitted `TruncatedSVD` that are past the rank of its rows."""
    svd.components_[svd.singular_values_ < _EMPTY_AXIS * svd.singular_values_[0]] = 0
