"""The members' weights: a mean over many candidates, by how well each predicts held-out labels.

Picking the one best is noisier, and with no label to hold out the mean is simply the prior.
"""

import numpy as np
from scipy.special import softmax

from ..._graph.space import sample_rows

_CANDIDATES = 512
_CELLS = 2**22  # Candidates times labels times classes.
_MOST_LABELS = 500
_SPREAD = 1.75  # Of a weight's logarithm: any member may turn out to be all that counts.
_COMMON_SPREAD = 0.5
_WRONG_LABELS = 0.05  # So that no single label can condemn a member.


def _candidates(prior: np.ndarray, count: int) -> np.ndarray:
    """Log-normal weights whose mean is `prior`."""
    normal = np.random.default_rng(0).standard_normal((count, len(prior) + 1))
    factors = np.exp(_SPREAD * normal[:, 1:] + _COMMON_SPREAD * normal[:, :1])
    return prior * factors / factors.mean(axis=0)


def class_weights(prior: np.ndarray, logits: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Each member's weight, from its `logits` at held-out labels, whose classes are `codes`."""
    if not logits.size:
        return prior
    sample = sample_rows(len(codes), _MOST_LABELS)
    logits, codes = logits[:, sample], codes[sample]
    candidates = _candidates(prior, int(np.clip(_CELLS // logits[0].size, 64, _CANDIDATES)))
    pooled = np.tensordot(candidates, logits, 1)
    pooled -= pooled.max(axis=2, keepdims=True)
    np.exp(np.maximum(pooled, -50, out=pooled), out=pooled)
    right = pooled[:, np.arange(len(codes)), codes] / pooled.sum(axis=2)
    likelihoods = (1 - _WRONG_LABELS) * right + _WRONG_LABELS / logits.shape[2]
    return softmax(np.log(likelihoods).sum(axis=1)) @ candidates


def target_weights(errors: dict[str, np.ndarray]) -> dict[str, float]:
    """Each member's share in a weighted mean, from its errors at held-out targets."""
    candidates = _candidates(np.ones(len(errors)), _CANDIDATES)
    candidates = np.vstack(
        [candidates / candidates.sum(axis=1, keepdims=True), np.eye(len(errors))]
    )
    pooled = candidates @ np.array(list(errors.values()))
    squares = (pooled**2).sum(axis=1) + np.finfo(np.float64).tiny
    shares = softmax(-pooled.shape[1] / 2 * np.log(squares)) @ candidates
    return dict(zip(errors, shares.tolist(), strict=True))
