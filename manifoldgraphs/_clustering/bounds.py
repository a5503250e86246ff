"""Bounds on the sizes of clusters."""

from dataclasses import dataclass

import numpy as np

from .._inputs.options import check_count


@dataclass(frozen=True)
class SizeBounds:
    """Each cluster holds `low` to `high` rows, and at least ``group_low[g]`` of group g."""

    groups: np.ndarray
    group_low: tuple[int, ...]
    low: int
    high: int

    def hold(self, labels: np.ndarray, n_clusters: int) -> bool:
        """Whether the clusters in `labels` meet the bounds."""
        n_cells = len(self.group_low) * n_clusters
        cells = np.bincount(self.groups * n_clusters + labels, minlength=n_cells)
        cells = cells.reshape(-1, n_clusters)
        sizes = cells.sum(axis=0)
        return bool(
            self.low <= sizes.min()
            and sizes.max() <= self.high
            and (cells.min(axis=1) >= self.group_low).all()
        )


def check_bounds(
    n_clusters: int,
    labeled: np.ndarray,
    *,
    size_min: int | None = None,
    size_max: int | None = None,
    labeled_min: int | None = None,
    unlabeled_min: int | None = None,
) -> SizeBounds:
    """Bounds that `n_clusters` clusters of the rows can meet. No cluster may be empty."""
    n_rows, n_labeled = len(labeled), int(labeled.sum())
    if n_clusters > n_rows:
        raise ValueError(f"{n_clusters} clusters need as many rows, but n_samples={n_rows}.")
    for name, minimum, available, kind in (
        ("size_min", size_min, n_rows, "rows"),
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
    # Between them, these checks also rule out a maximum below any minimum.
    if size_max is not None:
        check_count("size_max", size_max)
        if n_clusters * size_max < n_rows:
            raise ValueError(
                f"{n_clusters} clusters with size_max={size_max} hold {n_clusters * size_max} "
                f"rows, but there are {n_rows}."
            )
    low, high = max(int(size_min or 0), 1), min(int(size_max or n_rows), n_rows)
    if not labeled_min and not unlabeled_min:
        return SizeBounds(np.zeros(n_rows, dtype=np.intp), (0,), low, high)
    group_low = int(unlabeled_min or 0), int(labeled_min or 0)
    return SizeBounds(labeled.astype(np.intp), group_low, low, high)
