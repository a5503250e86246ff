"""Anderson acceleration of a fixed-point iteration (Walker and Ni, 2011)."""

from collections.abc import Callable

import numpy as np

_MEMORY = 5  # More past steps save few iterations, and cost a pass each.
_RIDGE = 1e-6  # Past steps are nearly parallel.


def fixed_point(
    step: Callable[[np.ndarray], np.ndarray], start: np.ndarray, tolerance: float, max_steps: int
) -> tuple[np.ndarray, bool]:
    """Seek ``step(x) = x``, where each column is a problem of its own.

    Returns the last result of `step`, and whether it moved no entry by more than `tolerance`.
    """
    n_rows, n_columns = start.shape
    change_gaps, result_gaps = np.zeros((2, n_columns, _MEMORY, n_rows), start.dtype)
    gram = np.zeros((n_columns, _MEMORY, _MEMORY))
    guess, last = start, None
    for count in range(max_steps):
        result = step(guess)
        change, values = np.subtract(result.T, guess.T, order="C"), result.T.copy()
        if abs(change).max() <= tolerance:
            return result, True
        if last is not None:
            slot = count % _MEMORY
            np.subtract(change, last[0], out=change_gaps[:, slot])
            np.subtract(values, last[1], out=result_gaps[:, slot])
            gram[:, slot] = gram[:, :, slot] = (change_gaps @ change_gaps[:, slot, :, None])[..., 0]
        last = change, values
        # The mix of past steps that best cancels the change.
        ridge = np.eye(_MEMORY) * (_RIDGE * gram + np.finfo(start.dtype).tiny)
        mix = np.linalg.solve(gram + ridge, change_gaps @ change[:, :, None]).astype(start.dtype)
        guess = (values - (mix.transpose(0, 2, 1) @ result_gaps)[:, 0]).T
    return result, False
