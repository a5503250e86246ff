"""Local Gaussians: their covariances, Mahalanobis distances and Hellinger distances.

`offsets` always has shape (n_points, n_neighbours, dimension): each neighbour minus its point,
nearest first.
"""

import numpy as np

_REFITS = 5  # Each sheds a few of the other manifold's rows.
_SHARP = 1e-6  # Just enough blur to invert a flat covariance.
_BLURS = np.logspace(-6, -1, 11)  # From a clean sheet to a shapeless cloud.


def moments(offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each neighbourhood's mean and sample covariance."""
    means = offsets.mean(axis=1)
    centred = offsets - means[:, None]
    return means, centred.transpose(0, 2, 1) @ centred / max(offsets.shape[1] - 1, 1)


def traces(covariances: np.ndarray) -> np.ndarray:
    """Each total variance, kept above zero."""
    return np.maximum(np.trace(covariances, axis1=1, axis2=2), 1e-100)


def whiteners(covariances: np.ndarray, blur: float) -> np.ndarray:
    """Triangular matrices A such that ``|A v|`` is the Mahalanobis length of v.

    The share `blur` of each total variance is first added in every direction.
    """
    ridges = blur * traces(covariances)[:, None, None] * np.eye(covariances.shape[1])
    return np.linalg.inv(np.linalg.cholesky(covariances + ridges))


def mahalanobis_nearest(offsets: np.ndarray, whitening: np.ndarray, count: int) -> np.ndarray:
    """The sorted positions of each point's `count` Mahalanobis-nearest neighbours."""
    whitened = offsets @ whitening.transpose(0, 2, 1)
    squares = np.einsum("ijk,ijk->ij", whitened, whitened)
    squares *= 1 + 1e-8 * np.arange(squares.shape[1])  # Position breaks ties, not rounding.
    return np.sort(np.argpartition(squares, count - 1, axis=1)[:, :count], axis=1)


def own_manifold(offsets: np.ndarray, count: int) -> np.ndarray:
    """The positions of the `count` neighbours that best share a Gaussian with the point.

    At a crossing, the nearest neighbours come from both manifolds. Refitting to those that are
    Mahalanobis-nearest to the point itself sheds the other manifold's.
    """
    chosen = np.broadcast_to(np.arange(count), (len(offsets), count))
    # With few neighbours a dimension, the first Gaussian fits its own sample best in any case.
    if offsets.shape[1] > count > 2 * offsets.shape[2]:
        rows = np.arange(len(offsets))[:, None]
        for _ in range(_REFITS):
            whitening = whiteners(moments(offsets[rows, chosen])[1], _SHARP)
            chosen = mahalanobis_nearest(offsets, whitening, count)
    return chosen


def predictive_blur(offsets: np.ndarray) -> float:
    """The blur under which neighbourhoods best predict their own points, which they must omit.

    It is tiny for clean sheets, and large where the dimension nears the neighbour count. The
    likelihood is Student's, as that of an estimated Gaussian is.
    """
    _, count, dimension = offsets.shape
    if count < 2:
        return float(_BLURS[-1])
    means, covariances = moments(offsets)
    variances, axes = np.linalg.eigh(covariances)
    squares = (means[:, None] @ axes)[:, 0] ** 2
    blurred = np.maximum(variances, 0) + _BLURS[:, None, None] * traces(covariances)[:, None]
    misfit = (dimension + count) * np.log1p((squares / blurred).sum(axis=2) / count)
    return float(_BLURS[(misfit + np.log(blurred).sum(axis=2)).sum(axis=1).argmin()])


def log_diagonals(triangles: np.ndarray) -> np.ndarray:
    """The log determinant of each triangular matrix."""
    return np.log(np.diagonal(triangles, axis1=-2, axis2=-1)).sum(axis=-1)


def half_log_determinants(covariances: np.ndarray) -> np.ndarray:
    """``log |S| / 2``. The determinant itself underflows in many dimensions."""
    return log_diagonals(np.linalg.cholesky(covariances))


def hellinger_distances(
    covariances: np.ndarray, halves: np.ndarray, points: np.ndarray, others: np.ndarray
) -> np.ndarray:
    """Between zero-mean Gaussians ``points[i]`` and ``others[i, j]``.

    `halves` are the `half_log_determinants` of the covariances.
    """
    mixed = covariances.take(others, axis=0)
    mixed += covariances[points, None]
    mixed /= 2
    bhattacharyya = half_log_determinants(mixed) - (halves[points, None] + halves[others]) / 2
    return np.sqrt(-np.expm1(-np.maximum(bhattacharyya, 0)))


def log_likelihoods(
    queries: np.ndarray, means: np.ndarray, whitening: np.ndarray, gaussians: np.ndarray
) -> np.ndarray:
    """Of query i under Gaussian ``gaussians[i, j]``, up to one constant."""
    chosen = whitening.take(gaussians, axis=0)
    whitened = np.einsum("ijkl,ijl->ijk", chosen, queries[:, None] - means[gaussians])
    return log_diagonals(chosen) - np.einsum("ijk,ijk->ij", whitened, whitened) / 2
