"""Bounds on the sizes of clusters, and the check that they can be met."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from ..._utils.options import check_count

SizeLimit = float | Sequence[float | None] | np.ndarray | None
"""The option ``size_min`` or ``size_max``: one bound for all clusters, or one for each."""

_ROUNDING = 1e-12  # A sum of weights may pass a bound by this share: ten times 0.1 must count as 1.


@dataclass(frozen=True)
class SizeBounds:
    """Cluster c has a size from ``low[c]`` to ``high[c]``, and ``group_low[g]`` rows of group g.

    A size is a count of rows, or the sum of their `weights`, which are positive. The `groups` tell
    the unlabelled rows from the labelled ones, if either have a minimum.
    """

    groups: np.ndarray
    group_low: tuple[int, ...]
    low: np.ndarray
    high: np.ndarray
    weights: np.ndarray | None = None

    def hold(self, labels: np.ndarray, n_clusters: int) -> bool:
        """Whether the clusters in `labels` meet the bounds."""
        sizes = np.bincount(labels, self.weights, n_clusters)
        if (sizes < self.low).any() or (sizes > self.high).any():
            return False
        n_groups = len(self.group_low)
        counts = np.bincount(self.groups * n_clusters + labels, minlength=n_groups * n_clusters)
        fewest = counts.reshape(n_groups, n_clusters).min(axis=1)
        return bool((fewest >= self.group_low).all())

    def kinds(self) -> np.ndarray:
        """A number for each cluster, shared by those that have the same bounds."""
        _, kinds = np.unique([self.low, self.high], axis=1, return_inverse=True)
        return kinds.ravel()


def check_bounds(
    n_clusters: int,
    labeled: np.ndarray,
    *,
    size_min: SizeLimit = None,
    size_max: SizeLimit = None,
    labeled_min: int | None = None,
    unlabeled_min: int | None = None,
    weights: np.ndarray | None = None,
) -> SizeBounds:
    """Bounds that `n_clusters` clusters of the rows can meet. No cluster may be empty.

    With unequal `weights` that is NP-hard to tell, so only plain contradictions are refused.
    """
    n_rows = len(labeled)
    if n_clusters > n_rows:
        kind = "" if weights is None else " of positive weight"
        raise ValueError(f"{n_clusters} clusters need as many rows{kind}, but n_samples={n_rows}.")

    n_labeled = int(labeled.sum())
    _check_minimum("labeled_min", labeled_min, n_clusters, n_labeled, "labelled")
    _check_minimum("unlabeled_min", unlabeled_min, n_clusters, n_rows - n_labeled, "unlabelled")
    groups = np.zeros(n_rows, dtype=np.intp)
    group_low: tuple[int, ...] = (0,)
    if labeled_min or unlabeled_min:
        groups = labeled.astype(np.intp)
        group_low = (int(unlabeled_min or 0), int(labeled_min or 0))

    low = _per_cluster("size_min", size_min, n_clusters, absent=0, whole=weights is None)
    high = _per_cluster("size_max", size_max, n_clusters, absent=np.inf, whole=weights is None)
    row_sizes = np.ones(n_rows)
    unit = "rows"
    if weights is not None:
        row_sizes = weights
        unit = "units of weight"
        low *= 1 - _ROUNDING
        high *= 1 + _ROUNDING

    # With equal weights, the bounds are on whole numbers of rows.
    are_equal = row_sizes.min() == row_sizes.max()
    if are_equal:
        low = np.ceil(low / row_sizes[0]) * row_sizes[0]
        high = np.floor(high / row_sizes[0]) * row_sizes[0]
    _check_totals(low, high, row_sizes, unit, size_min, size_max)

    # Every cluster needs the rows that the groups' minimums ask for, and at least one.
    n_needed = max(sum(group_low), 1)
    smallest_size = np.sort(row_sizes)[:n_needed].sum()
    if not are_equal:
        smallest_size *= 1 - _ROUNDING
    low = np.maximum(low, smallest_size)
    is_impossible = low > high * (1 + _ROUNDING)
    if is_impossible.any():
        cluster = is_impossible.argmax()
        raise ValueError(
            f"Cluster {cluster} needs {low[cluster]:.10g} {unit} to meet its minimums, but "
            f"size_max allows it {high[cluster]:.10g}."
        )
    _check_totals(low, high, row_sizes, unit, size_min, size_max)

    if not are_equal:
        return SizeBounds(groups, group_low, low, high, weights)
    fewest_rows = np.rint(np.minimum(low / row_sizes[0], n_rows)).astype(int)
    most_rows = np.rint(np.minimum(high / row_sizes[0], n_rows)).astype(int)
    return SizeBounds(groups, group_low, fewest_rows, most_rows)


def _check_minimum(
    name: str, minimum: int | None, n_clusters: int, n_available: int, kind: str
) -> None:
    if minimum is None:
        return
    check_count(name, minimum, 0)
    if n_clusters * minimum > n_available:
        raise ValueError(
            f"{n_clusters} clusters with {name}={minimum} need {n_clusters * minimum} "
            f"{kind} rows, but there are {n_available}."
        )


def _per_cluster(
    name: str, limit: SizeLimit, n_clusters: int, *, absent: float, whole: bool
) -> np.ndarray:
    """One bound a cluster, which is `absent` where the user gave None."""
    values = np.array(limit, dtype=object)
    if values.ndim == 0:
        values = np.full(n_clusters, values)
    if len(values) != n_clusters:
        raise ValueError(f"{name} has {len(values)} entries, but n_clusters={n_clusters}.")

    bounds = np.full(n_clusters, absent, dtype=np.float64)
    for cluster, value in enumerate(values):
        if value is None:
            continue
        if whole:
            check_count(name, value, minimum=1 if name == "size_max" else 0)
        elif isinstance(value, bool) or not isinstance(value, Real) or not float(value) >= 0:
            raise ValueError(f"{name} must be a weight of 0 or more; got {value!r}.")
        bounds[cluster] = value
    return bounds


def _check_totals(
    low: np.ndarray,
    high: np.ndarray,
    row_sizes: np.ndarray,
    unit: str,
    size_min: SizeLimit,
    size_max: SizeLimit,
) -> None:
    total = row_sizes.sum()
    if low.sum() > total * (1 + _ROUNDING):
        raise ValueError(
            f"{len(low)} clusters with size_min={size_min} need {low.sum():.10g} {unit}, "
            f"but there are {total:.10g}."
        )
    if high.sum() < total * (1 - _ROUNDING):
        raise ValueError(
            f"{len(low)} clusters with size_max={size_max} hold {high.sum():.10g} {unit}, "
            f"but there are {total:.10g}."
        )
    if high.max() < row_sizes.max():
        raise ValueError(f"A row weighs {row_sizes.max():.10g}, more than size_max={size_max}.")
