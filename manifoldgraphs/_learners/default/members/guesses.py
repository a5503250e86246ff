"""Other models' guesses: a row's own, and what is guessed for the rows like it.

A source's skill is its accuracy, on a scale from 0 for chance to 1 for no error. It is estimated
from how consistent the source is on like rows, and then from the labels.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, softmax

from ...._graph.fitted import FittedGraph
from ...._graph.space import sample_rows
from ...._inputs.hints import Guesses, codes_among
from ...attached import Attached
from ...coordinates import View, coordinates_of, step, walk_of
from ..member import GAIN, Fit, Member, Queries, Training

# The candidates: a skill, and how fast its log odds rise with the source's confidence.
_GRID = np.array([(s, slope) for s in np.linspace(0.01, 0.97, 25) for slope in (0, 0.5, 1, 1.5)])
_EXPECTED = 0.75  # Skill over consistency, as a source repeats some of its errors on like rows.
_CONFUSION_PRIOR = 8  # In labels, for each pair of a guess and a class.
_WORTH = 1200  # A source with no error is worth this many labels a class.

_SHARED = 0.3  # The factor on logits that were fitted to the guesses, and so share their errors.
_SCALES = np.geomspace(0.003, 30, 28)
_SAMPLE_ROWS = 2000


class _Source(NamedTuple):
    """For each row: the classes' `chances` from 0 to 1, the `guess` or -1, and its `confidence`.

    The confidence is in standard deviations from the source's usual one.
    """

    chances: np.ndarray
    guess: np.ndarray
    confidence: np.ndarray


class _Reader(NamedTuple):
    """How a source is read: among all `classes`, with the `usual` log odds and their `spread`."""

    classes: np.ndarray
    usual: float = 0.0
    spread: float = 1.0

    @classmethod
    def fit(cls, guesses: Guesses, classes: np.ndarray) -> "_Reader":
        chances = cls(classes)._chances(guesses, guesses.chances.shape[0])
        odds = _log_odds(chances)[np.ptp(chances, axis=1) > 0]
        if not len(odds):
            return cls(classes)
        return cls(classes, odds.mean(), odds.std() + 0.1)

    def read(self, guesses: Guesses, n_rows: int) -> _Source:
        chances = self._chances(guesses, n_rows)
        confidence = (_log_odds(chances) - self.usual) / self.spread
        chances -= chances.min(axis=1, keepdims=True)
        top = chances.max(axis=1, keepdims=True)
        chances /= np.where(top > 0, top, 1)
        return _Source(chances, _winners(chances), np.clip(confidence, -2, 2))

    def _chances(self, guesses: Guesses, n_rows: int) -> np.ndarray:
        chances = np.zeros((n_rows, len(self.classes)), np.float32)
        columns = np.eye(len(self.classes))[codes_among(guesses.classes, self.classes)]
        chances[: guesses.chances.shape[0]] = guesses.chances @ columns  # Later rows have no guess.
        return chances


class _Skill(NamedTuple):
    """A source's `level` of skill, and the `slope` of its log odds with the confidence."""

    level: np.ndarray
    slope: np.ndarray


class _FromLikeRows(NamedTuple):
    """Each node's votes, as the nodes near it and a linear model predict them without its own.

    A new row gets the mean of its neighbours' `node_values`, plus the model with `coefficients`.
    """

    predicted: np.ndarray
    node_values: np.ndarray
    coefficients: np.ndarray


@dataclass(frozen=True, eq=False)
class GuessesMember(Member):
    """Scores at the nodes. Another row gets what like rows suggest, and its own guesses if any."""

    at_nodes: np.ndarray
    node_values: np.ndarray
    coefficients: np.ndarray
    readers: dict[str, _Reader]
    skills: dict[str, _Skill]
    confusions: dict[str, np.ndarray]

    uses_labels = False
    order = 6

    @classmethod
    def fit(cls, training: Training) -> Iterator[Fit]:
        if training.classes is None or len(training.classes) < 2:
            return
        graph = training.graph
        given = training.hints.get("guesses", {})
        readers = {
            name: _Reader.fit(guesses, training.classes)
            for name, guesses in given.items()
            if guesses.chances.nnz
        }
        sources = {name: readers[name].read(given[name], len(graph.nodes)) for name in readers}
        if not sources:
            return
        n_classes = len(training.classes)
        held = training.held
        truth = training.classes_at(held)

        # First, each row's own guesses count by their sources' skill.
        logits = np.zeros((len(graph.nodes), n_classes), np.float32)
        votes = np.zeros_like(logits)
        held_out = logits[held]
        skills = {}
        accuracies = {}
        for name, source in sources.items():
            predicted = _from_like_rows(graph, source.chances).predicted
            at_held = _Source(*(column[held] for column in source))
            skill, skill_without = _skill(_consistency(predicted, source.guess), at_held, truth)
            logits += _logits(source, skill)
            held_out += _logits(at_held, skill_without)
            votes += skill.level * source.chances
            skills[name] = skill
            accuracies[name] = float(skill.level + (1 - skill.level) / n_classes)

        # Second, so do the guesses for like rows, as far as they predict a row's own.
        winners = _winners(votes)
        strengths = votes.max(axis=1)
        strength = strengths.sum() / max(np.sum(winners >= 0), 1)
        like_rows = _from_like_rows(graph, votes)
        consistency = _consistency(like_rows.predicted, winners)
        scale = _best_scale(like_rows.predicted / (strength or 1), winners, consistency)
        scale = _SHARED * scale / max(strength, 0.3)
        logits += scale * like_rows.predicted
        held_out += scale * like_rows.predicted[held]

        # Third, the labels show which classes each source confuses.
        confusions = {}
        for name, source in sources.items():
            table, without = _confusions(source.guess[held], truth, softmax(held_out, axis=1))
            logits += table[source.guess]
            held_out += without
            confusions[name] = table

        scores = (logits - logits.mean(axis=1, keepdims=True)) / GAIN
        scale /= GAIN
        node_values = scale * like_rows.node_values
        coefficients = scale * like_rows.coefficients
        member = cls(scores, node_values, coefficients, readers, skills, confusions)
        yield Fit(
            "guesses",
            member,
            scores,
            held_out / GAIN,
            weight=1.0,
            choices={"guesses": accuracies},
            lead=_lead(training, votes, consistency),
        )

    def scores(self, queries: Queries) -> np.ndarray:
        if queries.attached is None:
            return queries.means(self.at_nodes)
        scores = queries.means(self.node_values) + self._own(queries.attached)
        if queries.view is None:
            return scores
        return scores + queries.in_blocks(self._linear)

    def _own(self, rows: Attached) -> np.ndarray:
        """The first and third steps of `fit`, for rows that are no nodes."""
        logits = np.zeros((len(rows), self.at_nodes.shape[1]), np.float32)
        for name, reader in self.readers.items():
            if name in rows.guesses:
                source = reader.read(rows.guesses[name], len(rows))
                logits += _logits(source, self.skills[name])
                logits += self.confusions[name][source.guess]
        return (logits - logits.mean(axis=1, keepdims=True)) / GAIN

    def _linear(self, view: View) -> np.ndarray:
        return _with_ones(view.points) @ self.coefficients


def _log_odds(chances: np.ndarray) -> np.ndarray:
    """Those of each row's likeliest class."""
    return logit(np.clip(chances.max(axis=1), 0.01, 0.99))


def _winners(chances: np.ndarray) -> np.ndarray:
    """Each row's likeliest class, or -1."""
    return np.where(chances.any(axis=1), chances.argmax(axis=1), -1)


def _consistency(predicted: np.ndarray, guess: np.ndarray) -> float:
    """Cohen's kappa of guesses and their predictions, on the quarter where those are surest.

    Where too few guesses differ to tell, as those of a rule for one class, it tends to 1.
    """
    rows = np.flatnonzero(guess >= 0)
    counts = np.bincount(guess[rows], minlength=predicted.shape[1])
    surest_first = np.argsort(-predicted[rows].max(axis=1), kind="stable")
    surest = rows[surest_first[: len(rows) // 4 + 1]]
    winners = predicted[surest].argmax(axis=1)
    by_chance = counts[winners].sum() / max(len(rows), 1)
    # Three more rows stand for the prior.
    hits = np.sum(winners == guess[surest]) + 3 * (1 - counts.max() / len(guess))
    return max((hits - by_chance) / (len(surest) - by_chance + 3), 0)


def _skill(consistency: float, at_labels: _Source, truth: np.ndarray) -> tuple[_Skill, _Skill]:
    """The posterior mean over `_GRID` given all the labels, and given all but each in turn."""
    levels, slopes = _GRID.T
    expected = _EXPECTED * consistency
    deviations = (levels - expected) / (0.04 + 0.2 * expected)
    log_prior = np.log(np.exp(-(deviations**2) / 2) + 0.003) - (slopes - 0.75) ** 2

    skills = expit(logit(levels) + at_labels.confidence[:, None] * slopes)
    accuracies = skills + (1 - skills) / at_labels.chances.shape[1]
    is_right = at_labels.guess == truth
    log_likelihoods = np.log(np.where(is_right[:, None], accuracies, 1 - accuracies))
    log_likelihoods[at_labels.guess < 0] = 0

    log_posterior = log_prior + log_likelihoods.sum(axis=0)
    given_all = softmax(log_posterior) @ _GRID
    given_others = softmax(log_posterior - log_likelihoods, axis=1) @ _GRID
    return _Skill(*given_all), _Skill(*given_others.T)


def _logits(source: _Source, skill: _Skill) -> np.ndarray:
    """For a source that knows the class at times, and else draws one at random."""
    odds = np.exp(logit(skill.level) + skill.slope * source.confidence)
    return np.log1p(source.chances.shape[1] * odds[:, None] * source.chances)


def _confusions(
    guess: np.ndarray, truth: np.ndarray, probabilities: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each guess, the log of how much more often each class is true than `probabilities` say.

    The last row is for no guess. Also each label's row, as it would be without that label.
    """
    n_classes = probabilities.shape[1]
    true_classes = np.eye(n_classes)[truth]
    guessed_classes = np.eye(n_classes + 1)[guess]
    observed = guessed_classes.T @ true_classes + _CONFUSION_PRIOR
    expected = guessed_classes.T @ probabilities + _CONFUSION_PRIOR
    table = np.log(observed / expected)
    table[-1] = 0
    without = np.log((observed[guess] - true_classes) / (expected[guess] - probabilities))
    without[guess < 0] = 0
    return table, without


def _lead(training: Training, votes: np.ndarray, consistency: float) -> float:
    """The other members keep what their labels are worth, or what predicts the guesses best."""
    others = np.zeros(votes.shape)
    for fit in training.earlier:
        columns = training.labeled_classes if fit.member.uses_labels else slice(None)
        others[:, columns] += GAIN * fit.weight * fit.scores
    by_guesses = _SHARED * _best_scale(others, _winners(votes), consistency)

    labels_per_class = len(training.labeled) / votes.shape[1] + 0.5
    worth = _WORTH * np.mean(votes.max(axis=1) ** 2)
    by_labels = labels_per_class / (labels_per_class + worth)

    kept = min(max(by_labels, by_guesses), 1)
    return (1 - kept) / (1 + kept * sum(fit.weight for fit in training.earlier))


def _best_scale(logits: np.ndarray, guess: np.ndarray, consistency: float) -> float:
    """The factor on `logits` that best explains the guesses, if all but a share are random."""
    rows = np.flatnonzero(guess >= 0)
    rows = rows[sample_rows(len(rows), _SAMPLE_ROWS)]
    shares = (np.bincount(guess[rows], minlength=logits.shape[1]) + 1e-9) / (len(rows) + 1e-9)
    logits = logits[rows] - logits.mean(axis=0)
    informed = np.clip(consistency, 0.1, 0.95)

    def log_posterior(scale: float) -> float:
        chances = softmax(scale * logits + np.log(shares), axis=1)
        chances = informed * chances + (1 - informed) * shares
        return np.log(chances[np.arange(len(rows)), guess[rows]]).sum() - scale / 10

    return float(max(_SCALES, key=log_posterior))


def _from_like_rows(graph: FittedGraph, votes: np.ndarray) -> _FromLikeRows:
    walk = graph.derived(walk_of)
    means = walk @ (votes + step(walk, votes, votes)) / 2  # Over walks of one step and of two.
    returning = walk.multiply(walk.T).sum(axis=1)[:, None] / 2  # A node's own part in `means`.
    around = (means - returning * votes) / (1 - returning)
    if graph.derived(coordinates_of) is None:
        return _FromLikeRows(around, means, np.zeros(0))

    ridge = graph.derived(_ridge)
    coefficients = ridge.solved.T @ votes
    linear = (ridge.points @ coefficients - ridge.leverage * votes) / (1 - ridge.leverage)
    # The two predictions are mixed by least squares.
    change = around - linear
    share = float(np.clip(np.sum((votes - linear) * change) / (np.sum(change**2) + 1e-30), 0, 1))
    return _FromLikeRows(linear + share * change, share * means, (1 - share) * coefficients)


class _Ridge(NamedTuple):
    """What ridge regression needs of the `points`. `solved` is those times the inverse Gram."""

    points: np.ndarray
    solved: np.ndarray
    leverage: np.ndarray


def _ridge(graph: FittedGraph) -> _Ridge:
    coordinates = graph.derived(coordinates_of)
    assert coordinates is not None
    points = _with_ones(coordinates.fitted.points)
    gram = points.T @ points + np.eye(points.shape[1])
    solved = points @ np.linalg.inv(gram).astype(np.float32)
    return _Ridge(points, solved, (solved * points).sum(axis=1, keepdims=True))


def _with_ones(points: np.ndarray) -> np.ndarray:
    return np.column_stack([points, np.ones(len(points), points.dtype)])
