"""What a sample says, without labels, on how to measure distance: units, noise and subspace."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from sklearn.decomposition import PCA
from sklearn.utils.extmath import randomized_svd

from .._inputs.types import Matrix
from .space import as_dense, inliers, squared_norms

# Ratios between the ranges of columns.
_MIXED_UNITS = 5  # A column that is this many times narrower than the widest may have other units.
_OTHER_UNIT = 20  # Widest to typical: more than principal components differ by.
_FAR_UNIT = 1000  # Widest to narrowest: more than an image's pixels differ by.

_MOST_COMPONENTS = 64  # The search's time grows with them, and later axes are mostly noise.
_LEAST_NOISE_DIMENSIONS = 8  # Fewer variances cannot show a flat bulk.
_FULL_SPECTRUM_COLUMNS = 256  # Past this a randomized sketch is faster.
_WHITENING = 1 / 8  # A quarter of full whitening, which would raise the noise to the signal.

_NO_VARIANCE = 1e-10  # This share of the largest variance comes from rounding.
_DENSE_COLUMNS = 1500  # Past this a dense decomposition takes seconds.

# A noise floor is a run of near-equal variances, far below the one before it.
_FLOOR_LENGTH = 3
_FLOOR_RANGE = 2
_FLOOR_DROP = 10


class Spectrum(NamedTuple):
    """The leading variances, largest first, and their axes as columns."""

    variances: np.ndarray
    axes: np.ndarray


class Denoising(NamedTuple):
    """Weighted principal axes as columns, and how many dimensions carry signal."""

    basis: np.ndarray
    n_signal: int


def column_scales(sample: np.ndarray, is_table: bool = False) -> np.ndarray | None:
    """Factors that even out columns in mixed units, or None if the units look alike.

    A narrow column that is correlated with no other may be mere noise, so it is not blown up,
    unless it is a table's and its unit is plainly another.
    """
    ranges = np.ptp(sample, axis=0)
    varies = ranges > 0
    ranges = ranges[varies]
    if not len(ranges) or ranges.max() <= _MIXED_UNITS * ranges.min():
        return None
    centred = sample[:, varies] - sample[:, varies].mean(axis=0)
    deviations = centred.std(axis=0)

    is_wide = ranges * _MIXED_UNITS >= ranges.max()
    typical_range = np.quantile(ranges, 0.5, method="lower")
    has_other_unit = ranges.max() > min(_OTHER_UNIT * typical_range, _FAR_UNIT * ranges.min())
    if is_table and has_other_unit:
        is_signal = np.ones(len(ranges), bool)
    elif is_wide.mean() > 0.5:
        return None
    else:
        is_signal = ~is_wide & _is_correlated(centred / deviations)
        if is_signal.sum() < is_wide.sum():
            return None

    # The deviation alone would blow up a column that is rarely anything but zero.
    spreads = np.sqrt(ranges * deviations)
    typical = np.median(spreads[is_signal])
    scales = np.full(len(varies), 1 / typical)
    scales[varies] = 1 / np.where(is_signal, spreads, np.maximum(spreads, typical))
    return scales


def _is_correlated(standard: np.ndarray) -> np.ndarray:
    """Which standardized columns have a correlation with another that chance does not explain."""
    n_rows, n_columns = standard.shape
    step = -(-n_columns // 1024)  # Each column is compared with at most 1,024 others.
    partners = np.arange(0, n_columns, step)
    standard = standard.astype(np.float32)
    correlations = np.abs(standard.T @ standard[:, partners]) / n_rows
    correlations[partners, np.arange(len(partners))] = 0
    chance = (np.sqrt(4 * np.log(n_columns)) + 2) / np.sqrt(_effective_rows(standard))
    return correlations.max(axis=1) > max(chance, 0.2)


def _effective_rows(sample: np.ndarray) -> int:
    """Repeated rows repeat their noise, which then looks like signal unless they count as fewer."""
    direction = np.random.default_rng(0).random(sample.shape[1])
    positions = np.einsum("ij,j->i", sample, direction)
    _, repeats = np.unique(positions, return_counts=True)
    return int(len(sample) ** 2 // (repeats @ repeats))


def denoising_basis(sample: np.ndarray) -> Denoising | None:
    """Principal axes, weighted by how far they stand above the noise; None in few dimensions."""
    n_rows, n_columns = sample.shape
    n_varying = int(np.count_nonzero(np.ptp(sample, axis=0)))
    if n_varying <= _LEAST_NOISE_DIMENSIONS:
        return None
    centred = sample - sample.mean(axis=0)
    variances, axes = _quick_spectrum(centred)
    total = np.einsum("ij,ij->", centred, centred) / n_rows

    n_signal = _count_spikes(variances, total, n_varying, _effective_rows(sample))
    if n_signal:
        # A trace of the noise stays, or the graph would chase detail that is noise as well.
        gains = np.full(min(n_signal + _LEAST_NOISE_DIMENSIONS, len(variances)), 0.2)
        gains[:n_signal] = 1
        return Denoising(axes[:, : len(gains)] * gains, n_signal)

    # No axes stand out. Mild whitening keeps the largest from ruling every distance.
    kept = variances[:_MOST_COMPONENTS]
    gains = (kept / kept.mean() + 0.02) ** -_WHITENING
    if len(variances) > len(kept) and variances[len(kept)] > 1e-9 * total:
        # The first dropped variance is the noise floor, which a Wiener filter takes off the rest.
        gains *= np.sqrt(1 - 0.95 * variances[len(kept)] / kept)
    return Denoising(axes[:, : len(kept)] * gains, min(len(kept), n_columns))


def _quick_spectrum(centred: np.ndarray) -> Spectrum:
    """The whole spectrum of narrow rows, or a sketch of its head for wide ones."""
    n_rows, n_columns = centred.shape
    if n_columns <= _FULL_SPECTRUM_COLUMNS:
        variances, axes = linalg.eigh(centred.T @ centred / n_rows, driver="evd")
        return Spectrum(np.maximum(variances[::-1], 0), axes[:, ::-1])
    _, singular, axes = randomized_svd(centred, _MOST_COMPONENTS + 1, n_iter=2, random_state=0)
    return Spectrum(singular**2 / n_rows, axes.T)


def _count_spikes(variances: np.ndarray, total: float, n_columns: int, n_rows: int) -> int:
    """How many variances stand clear of a flat bulk of noise; 0 if there is no such bulk."""
    most = min(n_columns // 2, n_columns - _LEAST_NOISE_DIMENSIONS + 1, len(variances), n_rows // 4)
    for count in range(1, most):
        n_noise = n_columns - count
        level = (total - variances[:count].sum()) / n_noise
        # The Marchenko-Pastur edge is the largest variance that white noise shows by chance.
        edge = level * (1 + np.sqrt(n_noise / n_rows)) ** 2
        if variances[count] < 1.1 * edge + 1e-12 * total:
            has_gap = variances[count - 1] > 1.5 * variances[count]
            return count if has_gap else 0
    return 0


def principal_basis(sample: Matrix, max_dimension: int) -> np.ndarray | None:
    """Orthonormal columns that span the rows' main directions; None if all are needed.

    Local covariances can be estimated in that subspace, where those of all columns cannot.
    """
    is_sparse = sparse.issparse(sample)
    offsets = sample if is_sparse else sample - np.median(sample, axis=0)
    usual = sample[np.flatnonzero(inliers(squared_norms(offsets), 0.9))]
    variances, axes = _exact_spectrum(usual, max_dimension)
    dimension = _count_above_floor(variances)
    if dimension == sample.shape[1] and not is_sparse:
        return None
    return np.ascontiguousarray(axes[:, :dimension])


def _count_above_floor(variances: np.ndarray) -> int:
    """How many variances come before a noise floor, or else before those that are zero."""
    n_positive = max(int(np.count_nonzero(variances > _NO_VARIANCE * variances[0])), 1)
    for start in range(2, n_positive - _FLOOR_LENGTH + 1):
        rest_is_flat = variances[start] < _FLOOR_RANGE * variances[n_positive - 1]
        follows_a_drop = variances[start - 1] > _FLOOR_DROP * variances[start]
        if rest_is_flat and follows_a_drop:
            return start
    return n_positive


def _exact_spectrum(sample: Matrix, count: int) -> Spectrum:
    """The leading components, with variances up to one factor.

    A randomized sketch would not do, since it depends on the rotation of the rows.
    """
    n_rows, n_columns = sample.shape
    sample = sample.astype(np.float64, copy=False)
    all_are_equal = abs(sample[1:] - sample[:-1]).sum() == 0
    if all_are_equal:
        return Spectrum(np.zeros(1), np.eye(n_columns, 1))
    if n_columns > _DENSE_COLUMNS and count < min(n_rows, n_columns) - 1:
        pca = PCA(count, svd_solver="arpack", random_state=0).fit(sample)
        return Spectrum(pca.explained_variance_, pca.components_.T)
    dense = as_dense(sample)
    centred = dense - dense.mean(axis=0)
    if n_rows < n_columns:
        _, singular, components = linalg.svd(centred, full_matrices=False)
        return Spectrum(singular[:count] ** 2, components[:count].T)
    leading = max(n_columns - count, 0), n_columns - 1
    variances, axes = linalg.eigh(centred.T @ centred, subset_by_index=leading)
    return Spectrum(variances[::-1], axes[:, ::-1])
