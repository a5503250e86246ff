"""Which given labels the others contradict."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from scipy.special import softmax

from .._base.process import thread_safe
from .._graphs.source import read_source
from .._inputs.labels import Labels
from .._model.prediction import Prediction
from .._search.space import sample_rows

LEAST_SCORE = 0.15
"""Below this chance of being wrong, a label takes longer to check than it is worth."""

# The share of wrong labels and the sharpness of the held-out answers are both unknown. The scores
# are means over a grid of the two, weighted by how well each pair explains all the labels.
_RATES = np.geomspace(0.002, 0.3, 16)
_USUAL_RATE, _RATE_SPREAD = 0.05, 1.0
_SHARPNESSES = np.geomspace(0.25, 4, 13)
_SHARPNESS_SPREAD = 0.7
_MOST_LABELS = 5000  # Enough to weigh the grid.
_HARD = 0.3  # Of the misses that the learner expects, the share that it is too sure of.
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
        scores = chances_of_error(*_class_likelihoods(held_out, codes))
        proposed = labels.classes[held_out.argmax(axis=1)]
        scores *= held_out[np.arange(len(codes)), codes] < held_out.max(axis=1)
    else:
        proposed = held_out[:, 0]
        scores = chances_of_error(*_target_likelihoods(proposed, labels.values[positions, 0]))
    order = np.argsort(-scores, kind="stable")[: (scores >= LEAST_SCORE).sum()]
    return Suspects(positions[order], proposed[order], scores[order])


def chances_of_error(if_right: np.ndarray, if_wrong: np.ndarray) -> np.ndarray:
    """Bayes' rule, from each label's likelihood at each sharpness, were it right or wrong."""
    sample, rates = sample_rows(if_right.shape[1], _MOST_LABELS), _RATES[:, None, None]
    fits = np.log((1 - rates) * if_right[:, sample] + rates * if_wrong[:, sample]).sum(axis=2)
    fits -= (np.log(_SHARPNESSES) / _SHARPNESS_SPREAD) ** 2 / 2
    fits -= (np.log(_RATES[:, None] / _USUAL_RATE) / _RATE_SPREAD) ** 2 / 2
    chances = np.zeros(if_right.shape[1])
    for rate, weights in zip(_RATES, softmax(fits), strict=True):
        wrong = rate * if_wrong
        chances += (weights[:, None] * wrong / (wrong + (1 - rate) * if_right)).sum(axis=0)
    return chances


def _class_likelihoods(held_out: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A wrong label is any other class, at random. A hard one is still among the likeliest few."""
    logits, rows = np.log(held_out + 1e-12), np.arange(len(codes))
    own = np.array([softmax(power * logits, axis=1)[rows, codes] for power in _SHARPNESSES])
    ranks = (held_out > held_out[rows, codes][:, None]).sum(axis=1)
    by_rank = 1 / np.arange(1, held_out.shape[1] + 1) ** 2
    hard = _HARD * (1 - held_out.max(axis=1).mean())
    own = (1 - hard) * own + hard * by_rank[ranks] / by_rank.sum()
    return own, (1 - own) / max(held_out.shape[1] - 1, 1)


def _target_likelihoods(held_out: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A sound target is near its prediction. A wrong one is anywhere, with long tails."""
    offsets = targets - np.median(targets)
    spread = np.quantile(np.abs(offsets), 0.9) or np.abs(offsets).max() or 1
    errors = (targets - held_out) / spread
    # Most errors are nearly 0 where targets are flat, and that says nothing of the rest.
    widths = max(np.median(np.abs(errors)), 0.02) / _SHARPNESSES[:, None]
    if_right = stats.t.pdf(errors, _TAIL, scale=widths)
    return if_right, np.broadcast_to(stats.cauchy.pdf(offsets / spread) + 1e-300, if_right.shape)
