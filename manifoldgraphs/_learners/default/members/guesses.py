"""Other models' guesses: a row's own, and what is guessed for the rows like it.

A source's skill is its accuracy, on a scale from 0 for chance to 1 for no error. It is estimated
from how consistent the source is on like rows, and then from the labels.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit, softmax

from ...._graph.fitted import FittedGraph
from ...._graph.space import sample_rows
from ...._inputs.hints import Guesses, codes_among
from ...coordinates import coordinates_of
from ...walk import step, walk_of
from ..member import GAIN, Fit, Member, Queries, Training

# The candidates: a skill, and how fast its log odds rise with the source's confidence.
_GRID = np.array([(s, slope) for s in np.linspace(0.01, 0.97, 25) for slope in (0, 0.5, 1, 1.5)])
_EXPECTED = 0.75  # Skill over consistency, as a source repeats some of its errors on like rows.
_CONFUSION_PRIOR = 8  # In labels, for each pair of a guess and a class.
_WORTH = 1200  # Of a source with no error, in labels a class.

_SHARED = 0.3  # The factor on logits that were fitted to the guesses, and so share their errors.
_SCALES = np.geomspace(0.003, 30, 28)
_SAMPLE_ROWS = 2000


@dataclass(frozen=True, eq=False)
class GuessesMember(Member):
    """Scores at the nodes. A new row has no guess, and gets what predicts the nodes' `votes`."""

    values: np.ndarray
    votes: np.ndarray
    coefficients: np.ndarray

    uses_labels = False

    @classmethod
    def fit(cls, training: Training) -> Iterator[Fit]:
        sources = training.hints.get("guesses", {})
        sources = {name: source for name, source in sources.items() if source.chances.nnz}
        if not sources or training.classes is None or len(training.classes) < 2:
            return
        graph, held, n_classes = training.graph, training.held, len(training.classes)
        learnt = codes_among(training.labels.classes.tolist(), training.classes)
        truth = learnt[training.labels.codes[held]]
        logits = np.zeros((len(graph.nodes), n_classes), np.float32)
        votes, held_out, accuracies, guesses = logits.copy(), logits[held], {}, []
        for name, source in sources.items():
            chances, sureness = _read(source, training)
            guesses.append(guess := _tops(chances))
            consistency = _consistency(_predicted(graph, chances)[0], guess)
            (skill, slope), without = _skill(
                consistency, guess[held], sureness[held], truth, n_classes
            )
            logits += _logits(chances, sureness, skill, slope)
            held_out += _logits(chances[held], sureness[held], *without.T)
            accuracies[name] = float(skill + (1 - skill) / n_classes)
            votes += skill * chances

        vote, strengths = _tops(votes), votes.max(axis=1)
        worth, strength = (
            _WORTH * np.mean(strengths**2),
            strengths.sum() / max(np.sum(vote >= 0), 1),
        )
        nearby, means, coefficients = _predicted(graph, votes)
        consistency = _consistency(nearby, vote)
        scale = _SHARED * _scale(nearby / (strength or 1), vote, consistency) / max(strength, 0.3)
        logits += scale * nearby
        held_out += scale * nearby[held]
        for guess in guesses:
            table, without = _confusions(guess[held], truth, softmax(held_out, axis=1))
            logits += table[guess]
            held_out += without

        # The others keep what their labels are worth, or else what predicts the guesses best.
        pooled, labels = np.zeros(logits.shape), len(training.labeled) / n_classes + 0.5
        for fit in training.earlier:
            columns = learnt if fit.member.uses_labels else slice(None)
            pooled[:, columns] += GAIN * fit.weight * fit.scores
        kept = min(max(labels / (labels + worth), _SHARED * _scale(pooled, vote, consistency)), 1)
        lead = (1 - kept) / (1 + kept * sum(fit.weight for fit in training.earlier))

        values, scale = (logits - logits.mean(axis=1, keepdims=True)) / GAIN, scale / GAIN
        member = cls(values, scale * means, scale * coefficients)
        yield Fit("guesses", member, values, held_out / GAIN, 1.0, {"guesses": accuracies}, lead)

    def scores(self, queries: Queries) -> np.ndarray:
        if queries.attached is None:
            return queries.means(self.values)
        around = queries.means(self.votes)
        if queries.view is None:
            return around
        return around + queries.in_blocks(lambda view: _with_ones(view.points) @ self.coefficients)


def _read(source: Guesses, training: Training) -> tuple[np.ndarray, np.ndarray]:
    """Each row's chances, stretched to run from 0 to 1, and its confidence in deviations."""
    assert training.classes is not None
    chances = np.zeros((len(training.graph.nodes), len(training.classes)), np.float32)
    columns = np.eye(chances.shape[1])[codes_among(source.classes, training.classes)]
    chances[: source.chances.shape[0]] = source.chances @ columns  # Later rows have no guess.
    top, bottom = chances.max(axis=1), chances.min(axis=1)
    covered, odds = top > bottom, logit(np.clip(top, 0.01, 0.99))
    if covered.any():
        odds = (odds - odds[covered].mean()) / (odds[covered].std() + 0.1)
    chances = (chances - bottom[:, None]) / np.where(covered, top - bottom, 1)[:, None]
    return chances, np.clip(odds, -2, 2)


def _tops(chances: np.ndarray) -> np.ndarray:
    """Each row's guess, or -1."""
    return np.where(chances.any(axis=1), chances.argmax(axis=1), -1)


def _consistency(predicted: np.ndarray, guess: np.ndarray) -> float:
    """Cohen's kappa of guesses and their predictions, on the quarter where those are surest.

    Where too few guesses differ to tell, as those of a rule for one class, it tends to 1.
    """
    rows = np.flatnonzero(guess >= 0)
    counts = np.bincount(guess[rows], minlength=predicted.shape[1])
    surest = rows[np.argsort(-predicted[rows].max(axis=1), kind="stable")[: len(rows) // 4 + 1]]
    found = predicted[surest].argmax(axis=1)
    chance = counts[found].sum() / max(len(rows), 1)
    hits = np.sum(found == guess[surest]) + 3 * (1 - counts.max() / len(guess))
    return max((hits - chance) / (len(surest) - chance + 3), 0)


def _skill(
    consistency: float, guess: np.ndarray, sureness: np.ndarray, truth: np.ndarray, n_classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """The posterior mean of `_GRID` given all the labels, and given all but each in turn."""
    (skills, slopes), expected = _GRID.T, _EXPECTED * consistency
    prior = np.exp(-(((skills - expected) / (0.04 + 0.2 * expected)) ** 2) / 2) + 0.003
    skills = expit(logit(skills) + sureness[:, None] * slopes)
    right = skills + (1 - skills) / n_classes
    each = np.log(np.where((guess == truth)[:, None], right, 1 - right)) * (guess >= 0)[:, None]
    logs = np.log(prior) - (slopes - 0.75) ** 2 + each.sum(axis=0)
    return softmax(logs) @ _GRID, softmax(logs - each, axis=1) @ _GRID


def _logits(chances: np.ndarray, sureness: np.ndarray, skill: Any, slope: Any) -> np.ndarray:
    """For a source that knows the class at times, and else draws one."""
    odds = np.exp(logit(skill) + slope * sureness)
    return np.log1p(chances.shape[1] * odds[:, None] * chances)


def _confusions(
    guess: np.ndarray, truth: np.ndarray, expected: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each guess, the log of how much more often than `expected` each class is the true one.

    The last row is for no guess. Also each label's row, as it would be without that label.
    """
    n_classes = expected.shape[1]
    seen, by = np.eye(n_classes)[truth], np.eye(n_classes + 1)[guess]
    counts, dues = by.T @ seen + _CONFUSION_PRIOR, by.T @ expected + _CONFUSION_PRIOR
    table, without = (
        np.log(counts / dues),
        np.log((counts[guess] - seen) / (dues[guess] - expected)),
    )
    table[-1] = without[guess < 0] = 0
    return table, without


def _scale(logits: np.ndarray, guess: np.ndarray, consistency: float) -> float:
    """The factor on `logits` that best explains the guesses, if all but a share are random."""
    rows = np.flatnonzero(guess >= 0)
    rows = rows[sample_rows(len(rows), _SAMPLE_ROWS)]
    shares = (np.bincount(guess[rows], minlength=logits.shape[1]) + 1e-9) / (len(rows) + 1e-9)
    logits, real = logits[rows] - logits.mean(axis=0), np.clip(consistency, 0.1, 0.95)

    def likelihood(scale: float) -> float:
        chances = real * softmax(scale * logits + np.log(shares), axis=1) + (1 - real) * shares
        return np.log(chances[np.arange(len(rows)), guess[rows]]).sum() - scale / 10

    return float(max(_SCALES, key=likelihood))


def _predicted(graph: FittedGraph, votes: np.ndarray) -> tuple[np.ndarray, np.ndarray, Any]:
    """Each node's `votes`, as the nodes near it and a linear model predict them without it.

    Also the two parts for new rows: the values that they average, and the coefficients.
    """
    walk = graph.derived(walk_of)
    means = walk @ (votes + step(walk, votes, votes)) / 2
    returning = walk.multiply(walk.T).sum(axis=1)[:, None] / 2  # A node's own part in `means`.
    around = (means - returning * votes) / (1 - returning)
    if graph.derived(coordinates_of) is None:
        return around, means, 0.0
    points, solved, leverage = graph.derived(_ridge)
    coefficients = solved.T @ votes
    linear = (points @ coefficients - leverage * votes) / (1 - leverage)
    change = around - linear
    part = float(np.clip(np.sum((votes - linear) * change) / (np.sum(change**2) + 1e-30), 0, 1))
    return linear + part * change, part * means, (1 - part) * coefficients


def _ridge(graph: FittedGraph) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What ridge regression needs of the rows. Call it through ``graph.derived``."""
    coordinates = graph.derived(coordinates_of)
    assert coordinates is not None
    points = _with_ones(coordinates.fitted.points)
    gram = points.T @ points + np.eye(points.shape[1])
    solved = points @ np.linalg.inv(gram).astype(np.float32)
    return points, solved, (solved * points).sum(axis=1, keepdims=True)


def _with_ones(points: np.ndarray) -> np.ndarray:
    return np.column_stack([points, np.ones(len(points), points.dtype)])
