"""Which given labels the others contradict."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from scipy.special import softmax

from .._graph.space import sample_rows
from .._inputs.labels import Labels, Targets
from .._learners.coarsen import membership
from .._learners.coordinates import coordinates_of
from .._learners.novelty import directions_of
from .._learners.prediction import Prediction
from .._networkx.source import read_source
from .._utils.process import thread_safe

LEAST_SCORE = 0.15
"""Below this chance of being wrong, a label takes longer to check than it is worth."""

# The share of wrong labels and the sharpness of the held-out answers are both unknown. The scores
# are means over a grid of the two, weighted by how well each pair explains all the labels.
_RATES = np.geomspace(0.002, 0.3, 16)
_USUAL_RATE, _RATE_SPREAD = 0.05, 1.0
_SHARPNESSES = np.geomspace(0.25, 4, 13)
_SHARPNESS_SPREAD = 0.7
_LIKENESS_WEIGHTS = 0, 0.5, 1, 2  # Likewise unknown: a class's mean says little of a curved class.
_MOST_LABELS = 5000  # Enough to weigh the grid.
_HARD = 0.3  # Of the misses that the learner expects, the share that it is too sure of.
_WILD = 3  # How far out a wrong target typically lies, in spreads.
_TAIL = 4  # Degrees of freedom of a sound target's error, which is far larger at the edges.


class Suspects(NamedTuple):
    """Nodes' positions, worst first; the answer without each label; and its chance to be wrong."""

    positions: np.ndarray
    proposed: np.ndarray
    scores: np.ndarray


@thread_safe
def suspect_labels(
    G: Any,
    labels: Any = None,
    *,
    unlabeled: Any = "auto",
    direction: str | None = None,
    weight: str | None = "weight",
) -> list[Hashable]:
    """Find the given labels that the other labels contradict.

    Each label is hidden, and predicted from the rest. How well all are predicted tells what share
    is wrong, and so gives each label a chance of being wrong. The list ends where that is 15%.

    Parameters
    ----------
    G : networkx.Graph, sparse matrix, fitted affinity, fitted model or Campaign
        The graph. An affinity or a model lends its rows too, which finds more.
    labels : mapping, Series, array or str
        The labels, as for `propagate`. They may cover a few nodes or all. By default a model's own
        labels or targets.
    unlabeled : object, default="auto"
        The value that marks an unlabelled node, as for `propagate`.
    direction, weight
        As for `propagate`.

    Returns
    -------
    list
        Labelled nodes, worst first. It is empty if no label is in doubt. A class's only label is
        never in it, since nothing can confirm or refute it.

    See Also
    --------
    Campaign.suspects : The same list, with the scores and the proposed classes.

    Examples
    --------
    >>> import networkx as nx
    >>> import manifoldgraphs as mg
    >>> G = nx.barbell_graph(5, 0)
    >>> mg.suspect_labels(G, ["a", "b", "a", "a", "a", "b", "b", "b", "b", "b"])
    [1]
    """
    source = read_source(G, direction, weight).named_by(labels)
    found = find_suspects(source.predict_quietly(labels, unlabeled))
    return [source.graph.nodes[position] for position in found.positions.tolist()]


def find_suspects(prediction: Prediction) -> Suspects:
    """The labels or targets that have a fair chance of being wrong."""
    labels, held_out = prediction.labels, prediction.held_out
    tried = ~np.isnan(held_out[:, 0])
    positions, held_out = np.flatnonzero(labels.labeled)[tried], held_out[tried]
    if not len(positions):
        return Suspects(positions, positions, np.empty(0))
    if isinstance(labels, Labels):
        codes = labels.codes[positions]
        likeness = _likeness(prediction, positions)
        scores = chances_of_error(*_class_likelihoods(held_out, codes, likeness))
        proposed = labels.classes[held_out.argmax(axis=1)]
        scores *= held_out[np.arange(len(codes)), codes] < held_out.max(axis=1)
    else:
        proposed, targets = held_out[:, 0], labels.values[positions, 0]
        scores = chances_of_error(*_target_likelihoods(proposed, targets))
        if len(aside := positions[(scores > 0.5) & (abs(_offsets(targets)[0]) > _WILD)]):
            # One wild target spoils the predictions of all the others.
            proposed = _predicted_without(prediction, aside)[positions]
            scores = chances_of_error(*_target_likelihoods(proposed, targets))
    order = np.argsort(-scores, kind="stable")[: (scores >= LEAST_SCORE).sum()]
    return Suspects(positions[order], proposed[order], scores[order])


def chances_of_error(if_right: np.ndarray, if_wrong: np.ndarray) -> np.ndarray:
    """Bayes' rule, from each label's likelihood at each sharpness, were it right or wrong.

    The rows may run through the sharpnesses several times, for models that are equally likely.
    """
    sample, rates = sample_rows(if_right.shape[1], _MOST_LABELS), _RATES[:, None, None]
    fits = np.log((1 - rates) * if_right[:, sample] + rates * if_wrong[:, sample]).sum(axis=2)
    fits -= (np.log(np.resize(_SHARPNESSES, len(if_right))) / _SHARPNESS_SPREAD) ** 2 / 2
    fits -= (np.log(_RATES[:, None] / _USUAL_RATE) / _RATE_SPREAD) ** 2 / 2
    chances = np.zeros(if_right.shape[1])
    for rate, weights in zip(_RATES, softmax(fits), strict=True):
        wrong = rate * if_wrong
        chances += (weights[:, None] * wrong / (wrong + (1 - rate) * if_right)).sum(axis=0)
    return chances


def _predicted_without(prediction: Prediction, aside: np.ndarray) -> np.ndarray:
    """Each labelled node's value without its own target, and without those set `aside`."""
    values = prediction.labels.values.copy()
    values[aside] = np.nan
    again = prediction.learner.refit(prediction, Targets(values))
    found = again.values[:, 0].copy()
    found[again.labels.labeled] = again.held_out[:, 0]
    return found


def _likeness(prediction: Prediction, positions: np.ndarray) -> np.ndarray | None:
    """Each label's mean cosine with the other labels of each class, in deviations.

    A learner ranks the likeliest classes well, but hardly tells an unlikely one from an absurd one.
    """
    graph, labels = prediction.graph, prediction.labels
    if prediction.known_held_out is None or graph.derived(coordinates_of) is None:
        return None
    points, members = graph.derived(directions_of)[positions], labels.subset(positions).as_matrix()
    groups = membership(np.unique(graph.near_copies[positions], return_inverse=True)[1], np.float64)
    # Less the label itself, and its near-copies.
    own, counts = groups @ (groups.T @ members), members.sum(axis=0)
    cosines = (points @ (points.T @ members) - own) / np.maximum(counts - own, 1)
    cosines -= cosines.mean(axis=1, keepdims=True)
    return cosines / (cosines.std() or 1)


def _class_likelihoods(
    held_out: np.ndarray, codes: np.ndarray, likeness: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """A wrong label is any other class, either at random or as other rows' mistakes suggest.

    A right one that is hard to predict is still among the likeliest few.
    """
    logs, rows, found = np.log(held_out + 1e-12), np.arange(len(codes)), []
    by_rank = 1 / np.arange(1, held_out.shape[1] + 1) ** 2
    hard = _HARD * (1 - held_out.max(axis=1).mean())
    for logits in [logs] if likeness is None else (logs + w * likeness for w in _LIKENESS_WEIGHTS):
        own = np.array([softmax(power * logits, axis=1)[rows, codes] for power in _SHARPNESSES])
        ranks = (logits > logits[rows, codes][:, None]).sum(axis=1)
        found.append((1 - hard) * own + hard * by_rank[ranks] / by_rank.sum())
    own, n_others = np.vstack(found), max(held_out.shape[1] - 1, 1)
    best, mistakes = held_out.argmax(axis=1), np.zeros((n_others + 1,) * 2)
    np.add.at(mistakes, (best, codes), best != codes)
    # Laplace's rule of succession, from the other mistakes.
    repeated = mistakes[best, codes] / np.maximum(mistakes.sum(axis=1)[best] - 1 + n_others, 1)
    shares = 1 / n_others, np.where(best != codes, repeated, 1 / n_others)
    return np.vstack([own, own]), np.vstack([(1 - own) * share for share in shares])


def _target_likelihoods(held_out: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A sound target is near its prediction. A wrong one is anywhere, with long tails."""
    offsets, spread = _offsets(targets)
    errors = (targets - held_out) / spread
    # Most errors are nearly 0 where targets are flat, and that says nothing of the rest.
    widths = max(np.median(np.abs(errors)), 0.02) / _SHARPNESSES[:, None]
    if_right = stats.t.pdf(errors, _TAIL, scale=widths)
    return if_right, np.broadcast_to(stats.cauchy.pdf(offsets, 0, _WILD) + 1e-300, if_right.shape)


def _offsets(targets: np.ndarray) -> tuple[np.ndarray, float]:
    """From the median, in units of a spread that nine in ten keep to; and that spread."""
    offsets = targets - np.median(targets)
    spread = np.quantile(np.abs(offsets), 0.9, method="lower") or np.abs(offsets).max() or 1
    return offsets / spread, spread
