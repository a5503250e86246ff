"""Label-free evidence on how to measure distance: the columns' units, and the noise."""

import numpy as np
from scipy import linalg, sparse
from sklearn.decomposition import PCA
from sklearn.utils.extmath import randomized_svd

from .._inputs.features import Matrix
from .space import inliers, squared_norms

MAX_COMPONENTS = 64  # The search's time grows with them, and later axes are mostly noise.

_MIXED_UNITS = 5
"""How much wider than the typical column the widest must be."""

_OTHER_UNIT = 20  # Times the typical column: more than principal components differ by.
_FAR_UNIT = 1000  # Times the narrowest column: more than an image's pixels differ by.

_MIN_NOISE_DIMENSIONS = 8  # Fewer variances cannot show a flat bulk.
_FULL_SPECTRUM_COLUMNS = 256  # Past this a randomized sketch is faster.
_WHITENING = 1 / 8  # A quarter of full whitening, which would raise the noise to the signal.


def column_scales(sample: np.ndarray, is_table: bool = False) -> np.ndarray | None:
    """Factors that even out columns in mixed units, or None if the units look alike.

    A narrow column that is correlated with no other may be mere noise, so it is not blown up,
    unless it is a table's and its unit is plainly another.
    """
    ranges = np.ptp(sample, axis=0)
    varying = ranges > 0
    if not varying.any() or ranges.max() <= _MIXED_UNITS * ranges[varying].min():
        return None
    centred = sample[:, varying] - sample[:, varying].mean(axis=0)
    deviations, ranges = centred.std(axis=0), ranges[varying]
    wide = ranges * _MIXED_UNITS >= ranges.max()
    linked = _correlated(centred / deviations, ~wide) if wide.mean() <= 0.5 else wide
    if is_table and ranges.max() > min(
        _OTHER_UNIT * np.quantile(ranges, 0.5, method="lower"), _FAR_UNIT * ranges.min()
    ):
        linked = np.ones(len(wide), bool)
    elif (linked & ~wide).sum() < max(wide.sum(), 1):
        return None
    # The deviation alone would blow up a column that is rarely anything but zero.
    spreads = np.sqrt(ranges * deviations)
    typical = np.median(spreads[linked])
    scales = np.full(len(varying), 1 / typical)
    scales[varying] = 1 / np.where(linked, spreads, np.maximum(spreads, typical))
    return scales


def _correlated(standard: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """Which of the asked columns have a correlation that chance does not explain."""
    n_rows, n_columns = standard.shape
    partners = np.arange(0, n_columns, -(-n_columns // 1024))
    standard = standard.astype(np.float32)
    correlations = np.abs(standard.T @ standard[:, partners]) / n_rows
    correlations[partners, np.arange(len(partners))] = 0
    chance = (np.sqrt(4 * np.log(n_columns)) + 2) / np.sqrt(_effective_rows(standard))
    return asked & (correlations.max(axis=1) > max(chance, 0.2))


def denoising_basis(sample: np.ndarray) -> tuple[np.ndarray, int] | None:
    """Weighted principal axes, and how many of them carry signal; None in few dimensions."""
    n_rows, n_columns = sample.shape
    centred = sample - sample.mean(axis=0)
    n_varying = int(np.count_nonzero(np.ptp(sample, axis=0)))
    if n_varying <= _MIN_NOISE_DIMENSIONS:
        return None
    variances, axes = _principal_axes(centred)
    total = np.einsum("ij,ij->", centred, centred) / n_rows
    n_signal = _spikes(variances, total, n_varying, _effective_rows(sample))
    if n_signal:
        # A trace of the noise stays, or the graph would chase detail that is noise as well.
        gains = np.full(min(n_signal + _MIN_NOISE_DIMENSIONS, len(variances)), 0.2)
        gains[:n_signal] = 1
        return axes[:, : len(gains)] * gains, n_signal
    kept = variances[:MAX_COMPONENTS]
    # Mild whitening lets the smaller axes be heard.
    gains = (kept / kept.mean() + 0.02) ** -_WHITENING
    if len(variances) > MAX_COMPONENTS and variances[MAX_COMPONENTS] > 1e-9 * total:
        # The first dropped variance is the noise floor, which a Wiener filter takes off the rest.
        gains *= np.sqrt(1 - 0.95 * variances[MAX_COMPONENTS] / kept)
    return axes[:, : len(kept)] * gains, min(len(kept), n_columns)


def _effective_rows(sample: np.ndarray) -> int:
    """Repeated rows repeat their noise, which then looks like signal unless they count as fewer."""
    prints = np.einsum("ij,j->i", sample, np.random.default_rng(0).random(sample.shape[1]))
    repeats = np.unique(prints, return_counts=True)[1]
    return int(len(sample) ** 2 // (repeats @ repeats))


def _principal_axes(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The leading variances, largest first, and their axes as columns."""
    n_rows, n_columns = centred.shape
    if n_columns <= _FULL_SPECTRUM_COLUMNS:
        variances, axes = linalg.eigh(centred.T @ centred / n_rows, driver="evd")
        return np.maximum(variances[::-1], 0), axes[:, ::-1]
    _, singular, axes = randomized_svd(centred, MAX_COMPONENTS + 1, n_iter=2, random_state=0)
    return singular**2 / n_rows, axes.T


def _spikes(variances: np.ndarray, total: float, n_columns: int, n_rows: int) -> int:
    """How many variances stand clear of a flat bulk of noise; 0 if there is no such bulk."""
    most = min(n_columns // 2, n_columns - _MIN_NOISE_DIMENSIONS + 1, len(variances), n_rows // 4)
    for count in range(1, most):
        n_noise = n_columns - count
        level = (total - variances[:count].sum()) / n_noise
        # The Marchenko-Pastur edge: the largest variance that white noise shows by chance.
        edge = level * (1 + np.sqrt(n_noise / n_rows)) ** 2
        if variances[count] < 1.1 * edge + 1e-12 * total:
            return count if variances[count - 1] > 1.5 * variances[count] else 0
    return 0


_NO_VARIANCE = 1e-10  # Of the largest variance: rounding.
_DENSE_COLUMNS = 1500  # Past this a dense decomposition takes seconds.

# A noise floor is a run of near-equal variances, far below the one before it.
_FLOOR_LENGTH = 3
_FLOOR_RANGE = 2
_FLOOR_DROP = 10


def principal_basis(sample: Matrix, max_dimension: int) -> np.ndarray | None:
    """Orthonormal columns that span the rows' main directions; None if all are needed."""
    offsets = sample if sparse.issparse(sample) else sample - np.median(sample, axis=0)
    usual = sample[np.flatnonzero(inliers(squared_norms(offsets), 0.9))]
    variances, basis = _leading_components(usual, max_dimension)
    kept = max(int(np.count_nonzero(variances > _NO_VARIANCE * variances[0])), 1)
    for start in range(2, kept - _FLOOR_LENGTH + 1):
        if (
            variances[start] < _FLOOR_RANGE * variances[kept - 1]
            and variances[start - 1] > _FLOOR_DROP * variances[start]
        ):
            kept = start
            break
    if kept == sample.shape[1] and not sparse.issparse(sample):
        return None
    return np.ascontiguousarray(basis[:, :kept])


def _leading_components(sample: Matrix, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Exact components, since a randomized sketch would depend on the rotation of the rows."""
    n_rows, n_columns = sample.shape
    sample = sample.astype(np.float64, copy=False)
    if abs(sample[1:] - sample[:-1]).sum() == 0:
        return np.zeros(1), np.eye(n_columns, 1)
    if n_columns > _DENSE_COLUMNS and count < min(n_rows, n_columns) - 1:
        pca = PCA(count, svd_solver="arpack", random_state=0).fit(sample)
        return pca.explained_variance_, pca.components_.T
    dense = sample.toarray() if sparse.issparse(sample) else sample
    centred = dense - dense.mean(axis=0)
    if n_rows < n_columns:
        _, lengths, components = linalg.svd(centred, full_matrices=False)
        return lengths[:count] ** 2, components[:count].T
    leading = max(n_columns - count, 0), n_columns - 1
    variances, basis = linalg.eigh(centred.T @ centred, subset_by_index=leading)
    return variances[::-1], basis[:, ::-1]
