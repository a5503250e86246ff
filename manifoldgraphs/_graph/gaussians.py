"""Local Gaussians: their covariances, Mahalanobis distances and Hellinger distances.

`offsets` always has shape (n_points, n_neighbours, dimension): each neighbour minus its point,
nearest first.
"""

import numpy as np

_REFITS = 5  # Each refit sheds a few rows of a manifold that crosses.
_SHARP = 1e-6  # Just enough blur to invert a flat covariance.
_BLURS = np.logspace(-6, -1, 11)  # From a clean sheet to a shapeless cloud.


def moments(offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each neighbourhood's mean and sample covariance."""
    means = offsets.mean(axis=1)
    centred = offsets - means[:, None]
    scatters = centred.transpose(0, 2, 1) @ centred
    return means, scatters / max(offsets.shape[1] - 1, 1)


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
    # Ties go to the earlier neighbour, and are not left to rounding.
    squares *= 1 + 1e-8 * np.arange(squares.shape[1])
    nearest = np.argpartition(squares, count - 1, axis=1)[:, :count]
    return np.sort(nearest, axis=1)


def own_manifold(offsets: np.ndarray, count: int) -> np.ndarray:
    """The positions of the `count` neighbours that best share a Gaussian with the point.

    At a crossing, the nearest neighbours come from both manifolds. Refitting to those that are
    Mahalanobis-nearest to the point itself sheds the other manifold's.
    """
    n_points, n_neighbors, dimension = offsets.shape
    chosen = np.broadcast_to(np.arange(count), (n_points, count))
    # With few neighbours a dimension, the first Gaussian fits its own sample best in any case.
    if n_neighbors > count > 2 * dimension:
        rows = np.arange(n_points)[:, None]
        for _ in range(_REFITS):
            _, covariances = moments(offsets[rows, chosen])
            chosen = mahalanobis_nearest(offsets, whiteners(covariances, _SHARP), count)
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
    # Each point is at the origin, so its mean is also how far the prediction misses.
    squared_misses = (means[:, None] @ axes)[:, 0] ** 2
    # From here on, the first axis runs over the blurs.
    blurred = np.maximum(variances, 0) + _BLURS[:, None, None] * traces(covariances)[:, None]
    squared_mahalanobis = (squared_misses / blurred).sum(axis=2)
    misfits = (dimension + count) * np.log1p(squared_mahalanobis / count)
    log_determinants = np.log(blurred).sum(axis=2)
    losses = (misfits + log_determinants).sum(axis=1)
    return float(_BLURS[losses.argmin()])


def log_diagonals(triangles: np.ndarray) -> np.ndarray:
    """The log determinant of each triangular matrix."""
    return np.log(np.diagonal(triangles, axis1=-2, axis2=-1)).sum(axis=-1)


def half_log_determinants(covariances: np.ndarray) -> np.ndarray:
    """``log |S| / 2``. The determinant itself underflows in many dimensions."""
    return log_diagonals(np.linalg.cholesky(covariances))


def hellinger_distances(
    covariances: np.ndarray, halves: np.ndarray, points: np.ndarray, others: np.ndarray
) -> np.ndarray:
    """The distances between zero-mean Gaussians ``points[i]`` and ``others[i, j]``.

    `halves` are the `half_log_determinants` of the covariances.
    """
    mixed = covariances.take(others, axis=0)
    mixed += covariances[points, None]
    mixed /= 2
    return hellinger(mixed, halves[points, None], halves[others])


def hellinger(mixed: np.ndarray, halves: np.ndarray, other_halves: np.ndarray) -> np.ndarray:
    """The distance within pairs of zero-mean Gaussians, whose mean covariances are `mixed`.

    The halves are the `half_log_determinants` of their own covariances.
    """
    bhattacharyya = half_log_determinants(mixed) - (halves + other_halves) / 2
    return np.sqrt(-np.expm1(-np.maximum(bhattacharyya, 0)))


def log_likelihoods(
    queries: np.ndarray, means: np.ndarray, whitening: np.ndarray, gaussians: np.ndarray
) -> np.ndarray:
    """The log likelihood of query i under Gaussian ``gaussians[i, j]``, up to one constant."""
    chosen = whitening.take(gaussians, axis=0)
    whitened = np.einsum("ijkl,ijl->ijk", chosen, queries[:, None] - means[gaussians])
    return log_diagonals(chosen) - np.einsum("ijk,ijk->ij", whitened, whitened) / 2
