"""Coordinates in which nodes are close if heat flows easily between them."""

import numpy as np
from scipy import sparse
from scipy.special import ive

from .._propagation.systems import degrees_of

_PROBES = 192
_GROWTH = 1.5
_LONGEST_TIME = 2e4
_NEGLIGIBLE_TERM = 1e-4


def normalized(weights: sparse.csr_array) -> sparse.csr_array:
    """``D^-1/2 W D^-1/2``."""
    scaling = sparse.diags_array(degrees_of(weights) ** -0.5)
    return sparse.csr_array(scaling @ weights @ scaling)


def heat(walk: sparse.csr_array, block: np.ndarray, time: float) -> np.ndarray:
    """``exp(-time (I - walk)) @ block``, by a Chebyshev series of about 4 sqrt(time) terms."""
    terms = 2 * ive(np.arange(int(6 * np.sqrt(time)) + 8), time)
    first, second, *rest = terms[: max(2, int((terms > _NEGLIGIBLE_TERM).sum()))].tolist()
    previous, current = block, walk @ block
    total = first / 2 * previous + second * current
    for term in rest:
        previous, current = current, 2 * (walk @ current) - previous
        total += term * current
    return total


def heat_sketch(weights: sparse.csr_array, n_modes: float, rng: np.random.Generator) -> np.ndarray:
    """Unit rows whose inner products are the heat kernel's correlations, up to sampling noise.

    Random probes are smoothed until about `n_modes` of the graph's modes survive, so the scale
    follows the graph and no eigenvector is needed.
    """
    walk = normalized(weights).astype(np.float32)
    block = rng.standard_normal((weights.shape[0], _PROBES), dtype=np.float32)
    block, time = heat(walk, block, 1.0), 1.0
    while time < _LONGEST_TIME and np.square(block).sum(dtype=np.float64) > n_modes * _PROBES:
        block, time = heat(walk, block, time * (_GROWTH - 1)), time * _GROWTH
    return block / np.maximum(np.linalg.norm(block, axis=1, keepdims=True), 1e-30)
