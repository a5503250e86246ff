"""Class priors, and class mass normalization."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import gammaln, softmax

from ..._inputs.labels import Labels
from ..._utils.options import check_between, check_choice

_NAMES = ("uniform", "labels", "auto")

# How even the classes may be, as Dirichlet concentrations: from very uneven to equal.
_CONCENTRATIONS = np.array([0.5, 1, 2, 4, 8, 16, 64, 256, 1e4])
_GIVEN_TRUST = 0.95
_BALANCE_STEPS = 15  # Sinkhorn's iteration is damped by the trust, and settles by then.


def check_prior(class_prior: Any) -> None:
    """Check what can be checked without the labels."""
    if hasattr(class_prior, "items"):
        for name, share in class_prior.items():
            check_between(f"class_prior[{name!r}]", share, 0)
    elif class_prior is not None:
        check_choice("class_prior, unless None or a mapping,", class_prior, _NAMES)


def class_shares(class_prior: str | Mapping[Any, float], labels: Labels) -> np.ndarray:
    """The prior as one share a class."""
    counts = np.bincount(labels.codes[labels.labeled], minlength=len(labels.classes))
    if not isinstance(class_prior, str):
        shares = _given_shares(dict(class_prior.items()), labels.classes.tolist())
    elif class_prior == "auto":
        shares = estimate_shares(counts)
    else:
        shares = counts if class_prior == "labels" else np.ones(len(counts))
    return shares / shares.sum()


def is_estimated(class_prior: Any) -> bool:
    """Whether the classes' shares are left for the method to find."""
    return class_prior is None or (isinstance(class_prior, str) and class_prior == "auto")


def label_trust(labels: Labels) -> float:
    """How far to believe the class shares that the labels suggest, from 0 to 1."""
    counts = np.bincount(labels.codes[labels.labeled])
    # Equal counts were chosen, not drawn, and say no more than one label a class would.
    per_class = counts.mean() if len(counts) and np.ptp(counts) else 1
    return float(per_class / (per_class + 2))


def shares_and_trust(class_prior: Any, labels: Labels) -> tuple[np.ndarray, float]:
    """The classes' shares, given or estimated, and how far to believe them."""
    if is_estimated(class_prior):
        return class_shares("auto", labels), label_trust(labels)
    return class_shares(class_prior, labels), _GIVEN_TRUST


def class_factors(odds: np.ndarray, shares: np.ndarray, trust: float) -> np.ndarray:
    """Sinkhorn's factors for the `odds`, which move the classes as far to `shares` as `trust`."""
    factors = shares
    for _ in range(_BALANCE_STEPS):
        mass = (1 / (odds @ factors.astype(odds.dtype))) @ odds / len(odds)
        factors = shares * np.maximum(mass, 1e-3) ** -trust
    return factors


def class_offsets(logits: np.ndarray, shares: np.ndarray, trust: float) -> np.ndarray:
    """The same, as terms for logits."""
    return np.log(class_factors(np.exp(logits - logits.max(axis=1, keepdims=True)), shares, trust))


def _given_shares(prior: dict[Any, float], classes: list[Any]) -> np.ndarray:
    for name in prior:
        if name not in classes:
            raise ValueError(f"class_prior names {name!r}, which is not among the labels.")
    for name in classes:
        if name not in prior:
            raise ValueError(f"class_prior has no share for the class {name!r}.")
    return np.array([prior[name] for name in classes], dtype=np.float64)


def estimate_shares(counts: np.ndarray) -> np.ndarray:
    """The posterior mean of the class shares: even, unless the counts show otherwise."""
    # Every class has a label by definition, so its first says nothing of its size.
    draws, a = np.maximum(counts - 1, 0), _CONCENTRATIONS[:, None]
    total = a * len(counts)
    evidence = gammaln(total) - gammaln(total + draws.sum())
    evidence += (gammaln(a + draws) - gammaln(a)).sum(axis=1, keepdims=True)
    return (softmax(evidence) * (a + draws) / (total + draws.sum())).sum(axis=0)


def mass_weights(scores: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The factor for each class that brings its part of the total score to its share."""
    mass = scores.sum(axis=0)
    return np.divide(shares * mass.sum(), mass, out=np.ones(len(mass)), where=mass > 0)
