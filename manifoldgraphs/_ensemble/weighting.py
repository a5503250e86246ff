"""The members' weights: a mean over many candidates, by how well each predicts held-out labels.

Picking the one best is noisier, and with no label to hold out the mean is simply the prior.
"""

import numpy as np
from scipy.special import softmax

from .._search.space import sample_rows

_CANDIDATES = 512
_CELLS = 2**22  # Candidates times labels times classes.
_MOST_LABELS = 500
_SPREAD = 1.75  # Of a weight's logarithm: any member may turn out to be all that counts.
_COMMON_SPREAD = 0.5
_WRONG_LABELS = 0.05  # So that no single label can condemn a member.

_GAIN = 10.0  # A member's probability becomes a logit, like the graph's, by this factor.
_PRIORS = {"graph": 2.0, "neighborhood": 0.3, "kernel": 0.4, "forest": 0.4}

# The graph starts with more weight where few edges cross its classes, and where labels are few.
_USUAL_CROSSING = 0.2
_USUAL_LABELS = 5
_LEANING = 0.7
_GRAPH_IN_TABLES = 0.3  # There it is at its worst, as it treats all columns alike.


def prior_weights(names: list[str], crossing: float, per_class: float) -> dict[str, float]:
    """The members' weights before any label is held out."""
    prior = {name: _PRIORS[name] for name in names}
    prior["graph"] *= (crossing / _USUAL_CROSSING * per_class / _USUAL_LABELS) ** -_LEANING
    prior["graph"] *= _GRAPH_IN_TABLES if "forest" in names else 1
    return prior


def _candidates(prior: np.ndarray, count: int) -> np.ndarray:
    """Log-normal weights whose mean is `prior`."""
    normal = np.random.default_rng(0).standard_normal((count, len(prior) + 1))
    factors = np.exp(_SPREAD * normal[:, 1:] + _COMMON_SPREAD * normal[:, :1])
    return prior * factors / factors.mean(axis=0)


def class_weights(
    prior: dict[str, float], held_out: dict[str, np.ndarray], codes: np.ndarray
) -> tuple[dict[str, float], dict[str, float]]:
    """The factor on each member's scores, and its share of the whole."""
    gains = np.array([1 if name == "graph" else _GAIN for name in prior])
    weights = np.array(list(prior.values()))
    if len(codes):
        logits = gains[:, None, None] * np.array([held_out[name] for name in prior])
        weights = _posterior_mean(weights, logits, codes)
    factors, shares = (weights * gains).tolist(), (weights / weights.sum()).tolist()
    return dict(zip(prior, factors, strict=True)), dict(zip(prior, shares, strict=True))


def _posterior_mean(prior: np.ndarray, logits: np.ndarray, codes: np.ndarray) -> np.ndarray:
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
