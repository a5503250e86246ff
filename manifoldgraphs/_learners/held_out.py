"""Hold labels out: one at a time in a harmonic solve, or fold by fold for any learner."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from .._inputs.labels import UNLABELED, Labels, Targets
from .._utils.blocks import Runner
from .coarsen import merged

_FOLDS = 5
_MANY_LABELS = 12_000  # Half of so many teach about as much as all, so two folds are enough.


def codes_of(labels: Labels | Targets) -> np.ndarray:
    """Each node's class, or -1. All targets count as one class."""
    if isinstance(labels, Labels):
        return labels.codes
    return np.where(labels.labeled, 0, UNLABELED)


def places(codes: np.ndarray) -> np.ndarray:
    """Each label's place within its class, in a fixed shuffle, so that sorted rows do no harm."""
    shuffle = np.random.default_rng(0).random(len(codes))
    order = np.lexsort((shuffle, codes))
    class_starts = np.searchsorted(codes[order], codes)
    return np.argsort(order) - class_starts


def by_folds(
    labels: Labels | Targets, answer: Callable[[Labels | Targets], np.ndarray]
) -> np.ndarray:
    """Each labelled node's `answer` to the other folds' labels; NaN for a class's only label."""
    labeled = np.flatnonzero(labels.labeled)
    codes = codes_of(labels)[labeled]
    n_folds = _FOLDS if len(labeled) < _MANY_LABELS else 2
    folds = (places(codes) + codes) % n_folds
    folds[np.bincount(codes)[codes] == 1] = -1

    answers = np.full(labels.subset(labeled).as_matrix().shape, np.nan)
    for fold in np.unique(folds[folds >= 0]):
        hidden = labeled[folds == fold]
        answers[folds == fold] = answer(_without(labels, hidden))[hidden]
    return answers


def _without(labels: Labels | Targets, nodes: np.ndarray) -> Labels | Targets:
    if isinstance(labels, Labels):
        codes = labels.codes.copy()
        codes[nodes] = UNLABELED
        return Labels(labels.classes, codes)
    values = labels.values.copy()
    values[nodes] = np.nan
    return Targets(values)


class Conductances(NamedTuple):
    """The conductance from each trial to each label, and how many nodes each label decides.

    The labels are the trials, and then for each class all its other labelled nodes as one.
    """

    to_labels: np.ndarray
    masses: np.ndarray


def conductances(
    weights: sparse.csr_array,
    groups: np.ndarray,
    trials: np.ndarray,
    codes: np.ndarray,
    runner: Runner,
    counted: np.ndarray | None = None,
) -> Conductances:
    """All that is needed to hold out each of the labelled nodes `trials` in turn.

    Without its own label, a node's harmonic value is the mean of the other labels by conductance.
    One dense solve on the graph of the `groups` gives them all (Kron reduction). The masses count
    the nodes in the mask `counted`, or else all.
    """
    labeled = codes != UNLABELED
    n_fixed = len(trials) + codes.max() + 1
    groups = groups + n_fixed
    groups[labeled] = len(trials) + codes[labeled]
    groups[trials] = np.arange(len(trials))

    laplacian = -merged(weights, groups, runner).toarray()
    laplacian = np.pad(laplacian, (0, max(n_fixed - len(laplacian), 0)))
    np.fill_diagonal(laplacian, 0)
    np.fill_diagonal(laplacian, -laplacian.sum(axis=1))

    free = n_fixed + np.flatnonzero(laplacian.diagonal()[n_fixed:])
    to_fixed = -laplacian[free, :n_fixed]
    harmonic = to_fixed
    if len(free):
        among_free = laplacian[np.ix_(free, free)]
        # A part that no label reaches would make the matrix singular.
        among_free[np.diag_indices_from(among_free)] *= 1 + 1e-10
        harmonic = linalg.lu_solve(linalg.lu_factor(among_free), to_fixed)

    among_fixed = to_fixed.T @ harmonic - laplacian[:n_fixed, :n_fixed]
    to_labels = among_fixed[: len(trials)]
    np.fill_diagonal(to_labels, 0)
    masses = np.bincount(groups, counted)[free] @ harmonic
    return Conductances(np.maximum(to_labels, 0), masses)
