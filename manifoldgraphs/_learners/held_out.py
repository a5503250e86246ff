"""Hold labels out: one at a time in a harmonic solve, or fold by fold for any learner."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg, sparse

from .._inputs.labels import UNLABELED, Labels, Targets
from .._utils.blocks import Runner
from .coarsen import merged

_FOLDS = 5  # So that a class loses about a fifth of its labels at a time.


def codes_of(labels: Any) -> np.ndarray:
    """Each node's class, or -1. All targets count as one class."""
    return labels.codes if isinstance(labels, Labels) else labels.labeled - 1


def places(codes: np.ndarray) -> np.ndarray:
    """Each label's place within its class, in a fixed shuffle, so that sorted rows do no harm."""
    order = np.lexsort((np.random.default_rng(0).random(len(codes)), codes))
    return np.argsort(order) - np.searchsorted(codes[order], codes)


def by_folds(labels: Any, answer: Callable[[Any], np.ndarray]) -> np.ndarray:
    """Each labelled node's `answer` to the other folds' labels; NaN for a class's only label."""
    labeled = np.flatnonzero(labels.labeled)
    codes = codes_of(labels)[labeled]
    folds = np.where(np.bincount(codes)[codes] > 1, (places(codes) + codes) % _FOLDS, -1)
    found = np.full(labels.subset(labeled).as_matrix().shape, np.nan)
    for fold in np.unique(folds[folds >= 0]):
        hidden = np.zeros(len(labels.labeled), bool)
        hidden[labeled[folds == fold]] = True
        if isinstance(labels, Labels):
            rest: Any = Labels(labels.classes, np.where(hidden, UNLABELED, labels.codes))
        else:
            rest = Targets(np.where(hidden[:, None], np.nan, labels.values))
        found[folds == fold] = answer(rest)[hidden]
    return found


def conductances(
    weights: sparse.csr_array,
    groups: np.ndarray,
    trials: np.ndarray,
    codes: np.ndarray,
    runner: Runner,
    counted: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The conductance from each trial to each label, and how many `counted` nodes each decides.

    Without its own label, a node's harmonic value is the mean of the others by conductance. One
    dense solve on the graph of the `groups` gives them all. The labels are the `trials`, and then
    for each of the `codes` all its other nodes as one.
    """
    labeled, n_classes = codes != UNLABELED, codes.max() + 1
    n_fixed = len(trials) + n_classes
    groups = groups + n_fixed
    groups[labeled] = len(trials) + codes[labeled]
    groups[trials] = np.arange(len(trials))
    coarse = -merged(weights, groups, runner).toarray()
    coarse = np.pad(coarse, (0, max(n_fixed - len(coarse), 0)))
    np.fill_diagonal(coarse, 0)
    np.fill_diagonal(coarse, -coarse.sum(axis=1))
    free = n_fixed + np.flatnonzero(coarse.diagonal()[n_fixed:])
    inner, outer = coarse[np.ix_(free, free)], -coarse[free, :n_fixed]
    inner[np.diag_indices_from(inner)] *= 1 + 1e-10
    reach = linalg.lu_solve(linalg.lu_factor(inner), outer) if len(free) else outer

    conductance = (outer.T @ reach - coarse[:n_fixed, :n_fixed])[: len(trials)]
    np.fill_diagonal(conductance, 0)
    return np.maximum(conductance, 0), np.bincount(groups, counted)[free] @ reach
