"""Bounds on the sizes of clusters."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from ..._utils.options import check_count

ROUNDING = 1e-12
"""The share by which a sum of weights may pass a bound: ten times 0.1 must count as 1."""


@dataclass(frozen=True)
class SizeBounds:
    """Cluster c has a size from ``low[c]`` to ``high[c]``, and ``group_low[g]`` rows of group g.

    A size is a count of rows, or the sum of their `weights`, which are positive.
    """

    groups: np.ndarray
    group_low: tuple[int, ...]
    low: np.ndarray
    high: np.ndarray
    weights: np.ndarray | None = None

    def hold(self, labels: np.ndarray, n_clusters: int) -> bool:
        """Whether the clusters in `labels` meet the bounds."""
        n_cells = len(self.group_low) * n_clusters
        cells = np.bincount(self.groups * n_clusters + labels, minlength=n_cells)
        sizes = np.bincount(labels, self.weights, n_clusters)
        return bool(
            (self.low <= sizes).all()
            and (sizes <= self.high).all()
            and (cells.reshape(-1, n_clusters).min(axis=1) >= self.group_low).all()
        )

    def kinds(self) -> np.ndarray:
        """A number for each cluster, shared by those that have the same bounds."""
        return np.unique([self.low, self.high], axis=1, return_inverse=True)[1].ravel()


def check_bounds(
    n_clusters: int,
    labeled: np.ndarray,
    *,
    size_min: Any = None,
    size_max: Any = None,
    labeled_min: int | None = None,
    unlabeled_min: int | None = None,
    weights: np.ndarray | None = None,
) -> SizeBounds:
    """Bounds that `n_clusters` clusters of the rows can meet. No cluster may be empty.

    With unequal `weights` that is NP-hard to tell, so only plain contradictions are refused.
    """
    n_rows, n_labeled = len(labeled), int(labeled.sum())
    if n_clusters > n_rows:
        kind = "" if weights is None else " of positive weight"
        raise ValueError(f"{n_clusters} clusters need as many rows{kind}, but n_samples={n_rows}.")
    for name, minimum, available, kind in (
        ("labeled_min", labeled_min, n_labeled, "labelled rows"),
        ("unlabeled_min", unlabeled_min, n_rows - n_labeled, "unlabelled rows"),
    ):
        if minimum is not None:
            check_count(name, minimum, 0)
            if n_clusters * minimum > available:
                raise ValueError(
                    f"{n_clusters} clusters with {name}={minimum} need {n_clusters * minimum} "
                    f"{kind}, but there are {available}."
                )
    groups, group_low = np.zeros(n_rows, dtype=np.intp), (0,)
    if labeled_min or unlabeled_min:
        groups = labeled.astype(np.intp)
        group_low = int(unlabeled_min or 0), int(labeled_min or 0)  # type: ignore[assignment]

    low = _per_cluster("size_min", size_min, n_clusters, 0, weights is None)
    high = _per_cluster("size_max", size_max, n_clusters, np.inf, weights is None)
    if weights is not None:
        low, high = low * (1 - ROUNDING), high * (1 + ROUNDING)
    sizes, unit = (np.ones(n_rows), "rows") if weights is None else (weights, "units of weight")
    if equal := sizes.min() == sizes.max():  # Then the bounds are on whole numbers of rows.
        low, high = np.ceil(low / sizes[0]) * sizes[0], np.floor(high / sizes[0]) * sizes[0]
    _check_totals(low, high, sizes, unit, size_min, size_max)

    # The rows that the groups' minimums, or having any row at all, ask of every cluster.
    floor = np.sort(sizes)[: max(sum(group_low), 1)].sum()
    low = np.maximum(low, floor * (1 if equal else 1 - ROUNDING))
    if (crossed := np.flatnonzero(low > high * (1 + ROUNDING))).size:
        raise ValueError(
            f"Cluster {crossed[0]} needs {low[crossed[0]]:.10g} {unit} to meet its minimums, but "
            f"size_max allows it {high[crossed[0]]:.10g}."
        )
    _check_totals(low, high, sizes, unit, size_min, size_max)
    bounds = SizeBounds(groups, group_low, low, high, weights)
    if not equal:
        return bounds
    low, high = (np.rint(np.minimum(ends / sizes[0], n_rows)).astype(int) for ends in (low, high))
    return replace(bounds, low=low, high=high, weights=None)


def _per_cluster(name: str, bound: Any, n_clusters: int, absent: float, whole: bool) -> np.ndarray:
    """One bound a cluster, from one for all or a sequence."""
    values = list(bound) if np.ndim(bound) else [bound] * n_clusters
    if len(values) != n_clusters:
        raise ValueError(f"{name} has {len(values)} entries, but n_clusters={n_clusters}.")
    for value in values:
        if value is None:
            continue
        if whole:
            check_count(name, value, int(absent > 0))
        elif isinstance(value, bool) or not isinstance(value, Real) or not float(value) >= 0:
            raise ValueError(f"{name} must be a weight of 0 or more; got {value!r}.")
    return np.array([absent if value is None else value for value in values], dtype=np.float64)


def _check_totals(
    low: np.ndarray, high: np.ndarray, sizes: np.ndarray, unit: str, size_min: Any, size_max: Any
) -> None:
    total = sizes.sum()
    if low.sum() > total * (1 + ROUNDING):
        raise ValueError(
            f"{len(low)} clusters with size_min={size_min} need {low.sum():.10g} {unit}, "
            f"but there are {total:.10g}."
        )
    if high.sum() < total * (1 - ROUNDING):
        raise ValueError(
            f"{len(low)} clusters with size_max={size_max} hold {high.sum():.10g} {unit}, "
            f"but there are {total:.10g}."
        )
    if high.max() < sizes.max():
        raise ValueError(f"A row weighs {sizes.max():.10g}, more than size_max={size_max}.")
