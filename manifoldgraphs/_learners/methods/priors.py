"""Class priors, the two ways to bring scores to one, and a check on small classes.

Class mass normalization (Zhu, Ghahramani and Lafferty, 2003) scales each class's scores once, as
the published methods ask. Sinkhorn's iteration also keeps each row's sum at 1, and can stop part
of the way when the prior is only a guess.
"""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import gammaln, softmax

from ..._inputs.labels import UNLABELED, Labels
from ..._utils.options import check_between, check_choice

ClassPrior = str | Mapping[Hashable, float] | None
"""The option ``class_prior``. A pandas Series serves as a mapping."""

# How even the classes may be, as Dirichlet concentrations: from very uneven to equal.
_CONCENTRATIONS = np.array([0.5, 1, 2, 4, 8, 16, 64, 256, 1e4])
_GIVEN_TRUST = 0.95  # Even a prior that the user gives is seldom exact.
_BALANCE_STEPS = 15  # Sinkhorn's iteration is damped by the trust, and settles by then.

_FEWEST_LABELS = 3  # Fewer often fall in one of a class's several clusters by chance.
_SMALL = 0.1  # Of an even share. A larger cluster is as likely to be one of several in its class.
_CLEAR = 1.4  # A walk has so many times lower odds of leaving a cluster than one twice its size.


class Prior(NamedTuple):
    """Each class's share of the rows, and how far to believe those shares, from 0 to 1."""

    shares: np.ndarray
    trust: float


def check_prior(class_prior: object) -> None:
    """Check what can be checked without the labels."""
    if hasattr(class_prior, "items"):
        for name, share in class_prior.items():
            check_between(f"class_prior[{name!r}]", share, 0)
    elif class_prior is not None:
        names = "uniform", "labels", "auto"
        check_choice("class_prior, unless None or a mapping,", class_prior, names)


def is_estimated(class_prior: ClassPrior) -> bool:
    """Whether the classes' shares are left for the method to find."""
    if isinstance(class_prior, str):
        return class_prior == "auto"
    return class_prior is None


def class_shares(class_prior: ClassPrior, labels: Labels) -> np.ndarray:
    """The prior as one share a class. None counts as "auto"."""
    counts = np.bincount(labels.codes[labels.labeled], minlength=len(labels.classes))
    if class_prior is not None and not isinstance(class_prior, str):
        sizes = _given_sizes(dict(class_prior.items()), labels.classes.tolist())
    elif class_prior == "labels":
        sizes = counts
    elif class_prior == "uniform":
        sizes = np.ones(len(counts))
    else:
        sizes = estimate_shares(counts)
    return sizes / sizes.sum()


def _given_sizes(prior: dict[Hashable, float], classes: list[Hashable]) -> np.ndarray:
    for name in prior:
        if name not in classes:
            raise ValueError(f"class_prior names {name!r}, which is not among the labels.")
    for name in classes:
        if name not in prior:
            raise ValueError(f"class_prior has no share for the class {name!r}.")
    return np.array([prior[name] for name in classes], dtype=np.float64)


def estimate_shares(counts: np.ndarray) -> np.ndarray:
    """The posterior mean of the class shares: even, unless the `counts` of labels show otherwise.

    The model is a mixture of symmetric Dirichlet distributions, one for each concentration.
    """
    # Every class has a label by definition, so its first says nothing of its size.
    draws = np.maximum(counts - 1, 0)
    concentrations = _CONCENTRATIONS[:, None]
    totals = concentrations * len(counts)

    by_class = gammaln(concentrations + draws) - gammaln(concentrations)
    log_evidence = gammaln(totals) - gammaln(totals + draws.sum())
    log_evidence += by_class.sum(axis=1, keepdims=True)
    weighted_means = softmax(log_evidence) * (concentrations + draws) / (totals + draws.sum())
    return weighted_means.sum(axis=0)


def shares_and_trust(class_prior: ClassPrior, labels: Labels) -> Prior:
    """The classes' shares, given or estimated, and how far to believe them."""
    shares = class_shares(class_prior, labels)
    if not is_estimated(class_prior):
        return Prior(shares, _GIVEN_TRUST)

    counts = np.bincount(labels.codes[labels.labeled])
    # Equal counts were chosen, not drawn, and say no more than one label a class would.
    labels_per_class = 1.0
    if len(counts) and counts.min() < counts.max():
        labels_per_class = float(counts.mean())
    return Prior(shares, labels_per_class / (labels_per_class + 2))


def mass_weights(scores: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Class mass normalization: factors that bring each class's part of the total to its share."""
    masses = scores.sum(axis=0)
    return np.divide(shares * masses.sum(), masses, out=np.ones(len(masses)), where=masses > 0)


def class_factors(odds: np.ndarray, shares: np.ndarray, trust: float) -> np.ndarray:
    """Sinkhorn's factors for the `odds`, which move the classes as far to `shares` as `trust`."""
    factors = shares
    for _ in range(_BALANCE_STEPS):
        row_totals = odds @ factors.astype(odds.dtype)
        masses = (1 / row_totals) @ odds / len(odds)
        factors = shares * np.maximum(masses, 1e-3) ** -trust
    return factors


def class_offsets(logits: np.ndarray, shares: np.ndarray, trust: float) -> np.ndarray:
    """The `class_factors` as terms to add to logits."""
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.log(class_factors(odds, shares, trust))


def shrinking_offsets(logits: np.ndarray, walk: sparse.csr_array, codes: np.ndarray) -> np.ndarray:
    """Terms to add to logits, which take a swollen class back to the cluster of its labels.

    A small class that has as many labels as a large one wins the fringe of its neighbours. So each
    class's rows are taken the surest first, to see whether the `walk` keeps to some first part
    better than to a larger one. This is the sweep cut of Andersen, Chung and Lang (2006).
    """
    is_labeled = codes != UNLABELED
    offsets = np.zeros(logits.shape[1])
    if len(offsets) < 2:
        return offsets
    winners = np.where(is_labeled, codes, logits.argmax(axis=1))
    runner_up, best = np.partition(logits, -2, axis=1)[:, -2:].T
    largest = int(_SMALL * len(codes) / len(offsets))
    for code in np.flatnonzero(np.bincount(codes[is_labeled]) >= _FEWEST_LABELS):
        rows = np.flatnonzero(winners == code)
        labeled = is_labeled[rows]
        if labeled.sum() > largest:  # No small cluster could hold them all.
            continue
        within = walk[rows][:, rows]
        # A labelled row is sure of itself wherever it lies, so its neighbours speak for it.
        margins = np.where(labeled, 0, best[rows] - runner_up[rows])
        margins[labeled] = (within @ margins)[labeled]
        order = np.argsort(-margins, kind="stable")
        size = _cluster_size(within[order][:, order], labeled[order], largest)
        if size < len(rows):
            offsets[code] = -margins[order[size - 1 : size + 1]].mean()
    return offsets


def _cluster_size(walk: sparse.csr_array, labeled: np.ndarray, largest: int) -> int:
    """How many first rows make a small, clear cluster with all the labels, or else all rows."""
    n_rows = len(labeled)
    sizes = np.arange(1, n_rows + 1)
    steps = walk.tocoo()
    staying = np.bincount(np.maximum(steps.row, steps.col), steps.data, n_rows).cumsum()
    leaving_odds = (sizes - staying + 1) / (staying + 1)

    # A walk leaves a larger part less often, unless the smaller one ends at a gap.
    at_twice_the_size = leaving_odds[np.minimum(2 * sizes, n_rows) - 1]
    clarity = at_twice_the_size / leaving_odds
    clarity[: np.flatnonzero(labeled).max()] = 0
    clarity[largest:] = 0
    if clarity.max() < _CLEAR:
        return n_rows
    return int(sizes[clarity.argmax()])
