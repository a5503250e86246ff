"""Variation that is only rounding. Standardized, it would weigh as much as a real column."""

from typing import Any

import numpy as np

_ROUNDING = 1e-15  # A few steps of float64, as between 0.1 + 0.2 and 0.3.
_EMPTY_AXIS = 1e-5  # Of the first singular value. float32 leaves about a hundredth of this.


def differ(low: Any, high: Any) -> Any:
    """Whether a column's lowest and highest value are further apart than rounding explains."""
    return high - low > _ROUNDING * np.maximum(abs(low), abs(high))


def clear_empty_axes(svd: Any) -> None:
    """Zero the axes of a fitted `TruncatedSVD` that are past the rank of its rows."""
    svd.components_[svd.singular_values_ < _EMPTY_AXIS * svd.singular_values_[0]] = 0
