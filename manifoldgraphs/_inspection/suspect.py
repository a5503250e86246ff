"""Which given labels the others contradict.

Each label is predicted without itself, and Bayes' rule gives its chance of being wrong. The share
of wrong labels and the sharpness of those held-out predictions are both unknown. So the chance is
a mean over a grid of the two, weighted by how well each pair explains all the labels.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import softmax

from .._graph.space import sample_rows
from .._inputs.labels import Labels, Targets
from .._inputs.types import LabelsLike
from .._learners.coarsen import membership
from .._learners.coordinates import coordinates_of
from .._learners.novelty import directions_of
from .._learners.prediction import Prediction
from .._networkx.source import GraphLike, read_source
from .._utils.process import thread_safe

_MIN_SCORE = 0.15  # Below this chance of being wrong, a label is not worth the time to check.

# The grid. Its priors are log-normal, around the usual rate and a sharpness of 1.
_RATES = np.geomspace(0.002, 0.3, 16)
_USUAL_RATE = 0.05
_SHARPNESSES = np.geomspace(0.25, 4, 13)
_SHARPNESS_DEVIATION = 0.7
# The weight of similarity to a class is unknown too: a mean says little of a curved class.
_SIMILARITY_WEIGHTS = (0, 0.5, 1, 2)
_MAX_LABELS = 5000  # These are enough to weigh the grid.

_OVERCONFIDENCE = 0.3  # Of the misses that the learner expects, the share that it is too sure of.
_OUTLIER_SPREADS = 3  # How far from the median a wrong target typically lies.
_DEGREES_OF_FREEDOM = 4  # A sound target's error has long tails: it is far larger at the edges.


class Suspects(NamedTuple):
    """Nodes' positions, worst first; the answer without each label; and its chance to be wrong."""

    positions: np.ndarray
    proposed: np.ndarray
    scores: np.ndarray


class _Likelihoods(NamedTuple):
    """Each label's likelihood, with a column for each label and a row for each sharpness.

    The rows may run through the sharpnesses several times, for models that are equally likely.
    """

    if_right: np.ndarray
    if_wrong: np.ndarray


@thread_safe
def suspect_labels(
    G: GraphLike,
    labels: LabelsLike | None = None,
    *,
    unlabeled: object = "auto",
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
    suspects = find_suspects(source.predict_quietly(labels, unlabeled))
    return [source.graph.nodes[position] for position in suspects.positions.tolist()]


def find_suspects(prediction: Prediction) -> Suspects:
    """The labels or targets that have a fair chance of being wrong."""
    was_predicted = ~np.isnan(prediction.held_out[:, 0])
    positions = np.flatnonzero(prediction.labels.labeled)[was_predicted]
    held_out = prediction.held_out[was_predicted]
    if not len(positions):
        return Suspects(positions, positions, np.empty(0))

    if isinstance(prediction.labels, Labels):
        scored = _score_classes(prediction, positions, held_out)
    else:
        scored = _score_targets(prediction, positions, held_out[:, 0])
    worst_first = np.argsort(-scored.scores, kind="stable")
    kept = worst_first[scored.scores[worst_first] >= _MIN_SCORE]
    return Suspects(positions[kept], scored.proposed[kept], scored.scores[kept])


def chances_of_error(if_right: np.ndarray, if_wrong: np.ndarray) -> np.ndarray:
    """Each label's chance of being wrong, from its `_Likelihoods`, as a mean over the grid."""
    n_models, n_labels = if_right.shape
    sample = sample_rows(n_labels, _MAX_LABELS)
    rates = _RATES[:, None, None]
    mixtures = (1 - rates) * if_right[:, sample] + rates * if_wrong[:, sample]

    # The grid has a row for each rate, and a column for each model.
    log_posterior = np.log(mixtures).sum(axis=2)
    sharpnesses = np.resize(_SHARPNESSES, n_models)
    log_posterior -= (np.log(sharpnesses) / _SHARPNESS_DEVIATION) ** 2 / 2
    log_posterior -= np.log(_RATES[:, None] / _USUAL_RATE) ** 2 / 2

    chances = np.zeros(n_labels)
    for rate, weights in zip(_RATES, softmax(log_posterior), strict=True):
        wrong = rate * if_wrong
        either = wrong + (1 - rate) * if_right
        chances += (weights[:, None] * wrong / either).sum(axis=0)
    return chances


def _score_classes(prediction: Prediction, positions: np.ndarray, held_out: np.ndarray) -> Suspects:
    """Score the labels at `positions`, from their `held_out` probabilities."""
    codes = prediction.labels.codes[positions]
    similarity = _class_similarity(prediction, positions)
    scores = chances_of_error(*_class_likelihoods(held_out, codes, similarity))
    is_contradicted = held_out[np.arange(len(codes)), codes] < held_out.max(axis=1)
    proposed = prediction.labels.classes[held_out.argmax(axis=1)]
    return Suspects(positions, proposed, scores * is_contradicted)


def _class_similarity(prediction: Prediction, positions: np.ndarray) -> np.ndarray | None:
    """Each labelled row's mean cosine with the other labelled rows of each class, standardized.

    A learner ranks the likeliest classes well, but hardly tells an unlikely one from an absurd one.
    """
    graph = prediction.graph
    if prediction.known_held_out is None or graph.derived(coordinates_of) is None:
        return None
    points = graph.derived(directions_of)[positions]
    one_hot = prediction.labels.subset(positions).as_matrix()
    cosine_sums = points @ (points.T @ one_hot)

    # The row itself and its near-copies are no evidence. Each has added a cosine of 1.
    _, groups = np.unique(graph.near_copies[positions], return_inverse=True)
    members = membership(groups, np.float64)
    n_own = members @ (members.T @ one_hot)
    n_others = np.maximum(one_hot.sum(axis=0) - n_own, 1)

    cosines = (cosine_sums - n_own) / n_others
    cosines -= cosines.mean(axis=1, keepdims=True)
    return cosines / (cosines.std() or 1)


def _class_likelihoods(
    held_out: np.ndarray, codes: np.ndarray, similarity: np.ndarray | None = None
) -> _Likelihoods:
    """A wrong label is any other class, either at random or as other rows' mistakes suggest."""
    if_right = _likelihoods_if_right(held_out, codes, similarity)

    n_others = max(held_out.shape[1] - 1, 1)
    predicted = held_out.argmax(axis=1)
    is_mistake = predicted != codes
    confusion = np.zeros((n_others + 1, n_others + 1))
    np.add.at(confusion, (predicted, codes), is_mistake)
    # This is Laplace's rule of succession, from the mistakes other than the row's own.
    n_other_mistakes = confusion.sum(axis=1)[predicted] - 1
    repeat_chance = confusion[predicted, codes] / np.maximum(n_other_mistakes + n_others, 1)

    at_random = 1 / n_others
    by_confusion = np.where(is_mistake, repeat_chance, at_random)
    return _Likelihoods(
        if_right=np.vstack([if_right, if_right]),
        if_wrong=np.vstack([(1 - if_right) * at_random, (1 - if_right) * by_confusion]),
    )


def _likelihoods_if_right(
    held_out: np.ndarray, codes: np.ndarray, similarity: np.ndarray | None
) -> np.ndarray:
    """A right label follows the prediction or, if that is overconfident, still ranks high in it."""
    log_probabilities = np.log(held_out + 1e-12)
    models = [log_probabilities]
    if similarity is not None:
        models = [log_probabilities + weight * similarity for weight in _SIMILARITY_WEIGHTS]
    overconfident_share = _OVERCONFIDENCE * (1 - held_out.max(axis=1).mean())
    rank_weights = 1 / np.arange(1, held_out.shape[1] + 1) ** 2

    rows = np.arange(len(codes))
    likelihoods = []
    for logits in models:
        ranks = (logits > logits[rows, codes][:, None]).sum(axis=1)
        by_rank = overconfident_share * rank_weights[ranks] / rank_weights.sum()
        for sharpness in _SHARPNESSES:
            probability = softmax(sharpness * logits, axis=1)[rows, codes]
            likelihoods.append((1 - overconfident_share) * probability + by_rank)
    return np.array(likelihoods)


def _score_targets(prediction: Prediction, positions: np.ndarray, held_out: np.ndarray) -> Suspects:
    """Score the targets at `positions`, from their `held_out` values."""
    targets = prediction.labels.values[positions, 0]
    scores = chances_of_error(*_target_likelihoods(held_out, targets))

    # One wild target spoils the predictions of all the others, so predict again without it.
    is_far = np.abs(targets - np.median(targets)) / _spread(targets) > _OUTLIER_SPREADS
    outliers = positions[is_far & (scores > 0.5)]
    if len(outliers):
        held_out = held_out_without(prediction, outliers)[positions]
        scores = chances_of_error(*_target_likelihoods(held_out, targets))
    return Suspects(positions, held_out, scores)


def held_out_without(prediction: Prediction, outliers: np.ndarray) -> np.ndarray:
    """Each node's value without its own target, and without those of the `outliers`."""
    targets = prediction.labels.values.copy()
    targets[outliers] = np.nan
    refitted = prediction.learner.refit(prediction, Targets(targets))
    values = refitted.values[:, 0].copy()
    values[refitted.labels.labeled] = refitted.held_out[:, 0]
    return values


def _target_likelihoods(held_out: np.ndarray, targets: np.ndarray) -> _Likelihoods:
    """A sound target is near its prediction. A wrong one is anywhere, with long tails."""
    spread = _spread(targets)
    errors = (targets - held_out) / spread
    # Where targets are flat, most errors are nearly 0, which says nothing of the rest.
    typical_error = max(np.median(np.abs(errors)), 0.02)
    scales = typical_error / _SHARPNESSES[:, None]
    if_right = stats.t.pdf(errors, _DEGREES_OF_FREEDOM, scale=scales)

    offsets = (targets - np.median(targets)) / spread
    if_wrong = stats.cauchy.pdf(offsets, scale=_OUTLIER_SPREADS) + 1e-300
    return _Likelihoods(if_right, np.broadcast_to(if_wrong, if_right.shape))


def _spread(targets: np.ndarray) -> float:
    """The distance from the median that nine targets in ten keep within. It is never 0."""
    distances = np.abs(targets - np.median(targets))
    return np.quantile(distances, 0.9, method="lower") or distances.max() or 1
