"""How often each person errs, and how likely each answered row's label is to be wrong.

It is the model of Dawid and Skene (1979) with one error rate a person, where the learner's
held-out probabilities are each row's prior, as in CROWDLAB (Goh, Tkachenko and Mueller, 2022).
It decides what is asked again, what the learner is taught, and who takes part in an audit.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .answers import Answer, Label, Person

USUAL_ERROR_RATE = 0.05  # A person is taken to err this often, until there is evidence.
PRIOR_ANSWERS = 10  # That guess counts as much as so many answers.
_STEPS = 100
_CARELESS_RATE = 0.25  # From about here on, a person's checks vote down many right labels.
_ENOUGH_ANSWERS = 30  # Nobody is compared with others on fewer.

# The learner is calibrated on labels that hold slips, so it is too unsure of the true classes.
# Elsewhere it is too sure. So a row's prior is a mix of its probabilities at three powers.
_POWERS = np.array([3.0, 1.0, 0.3])
_USUAL_MIX = np.array([0.5, 0.45, 0.05])


class Source(NamedTuple):
    """Where answers come from: a person, or the starting labels."""

    person: Person
    is_start: bool = False


class Consensus(NamedTuple):
    """The `doubts` of the rows at some `positions`, and each source's estimated share of errors.

    `error_rate` is that of all the people together, apart from the `careless` ones.
    """

    positions: np.ndarray
    doubts: np.ndarray
    error_rates: dict[Source, float]
    error_rate: float
    careless: list[Person]


def weigh_answers(
    answers: Mapping[int, Sequence[Answer]],
    labels: Mapping[int, Label],
    classes: Sequence[Label],
    priors: np.ndarray,
) -> Consensus:
    """Estimate both by expectation maximization. `priors` has a line for each row in `answers`."""
    code_of = {name: code for code, name in enumerate(classes)}
    sources: dict[Source, int] = {}
    claims: dict[tuple[int, int], int] = {}  # A claim is that some row has some class.
    source_of = []
    claim_of = []
    for line, given in enumerate(answers.values()):
        for answer in given:
            source = Source(answer.person, answer.kind == "start")
            claim = line, code_of.get(answer.label, len(classes))
            source_of.append(sources.setdefault(source, len(sources)))
            claim_of.append(claims.setdefault(claim, len(claims)))
    lines, codes = np.array(list(claims)).T
    by_source = np.array(source_of)
    by_claim = np.array(claim_of)

    # The last column stands for the classes that are only named in answers which lost.
    chances = np.pad(priors, [(0, 0), (0, 1)]) + 1e-6
    claim_priors = []
    for power in _POWERS:
        tempered = chances**power
        tempered /= tempered.sum(axis=1, keepdims=True)
        claim_priors.append(tempered[lines, codes])
    lures = _lures(tempered)[lines, codes]  # Slips follow the last power, which is the flattest.
    is_start = np.array([source.is_start for source in sources])
    truths = _maximize(lines, np.array(claim_priors), lures, by_source, by_claim, is_start)

    doubts = np.ones(len(answers))
    for line, position in enumerate(answers):
        if position in labels:
            doubts[line] = 1 - truths[claims[line, code_of[labels[position]]]]

    answer_truths = truths[by_claim]
    rates = _error_rates(answer_truths, by_source)
    n_own_answers = np.where(is_start, 0, np.bincount(by_source))
    is_careless = _careless(rates, n_own_answers)
    careless = [source.person for source, number in sources.items() if is_careless[number]]
    by_people = ~(is_start | is_careless)[by_source]
    as_one_source = np.zeros(by_people.sum(), int)
    [overall] = _error_rates(answer_truths[by_people], as_one_source)
    error_rates = dict(zip(sources, rates.tolist(), strict=True))
    return Consensus(np.array(list(answers)), doubts, error_rates, overall, careless)


def _careless(rates: np.ndarray, n_answers: np.ndarray) -> np.ndarray:
    """A mask of the people who err often, and over twice as often as the most careful one."""
    is_known = n_answers >= _ENOUGH_ANSWERS
    best_rate = rates[is_known].min(initial=1)
    return is_known & (rates > max(_CARELESS_RATE, 2 * best_rate))


def _lures(chances: np.ndarray) -> np.ndarray:
    """The chance that a slip goes to each class. People err towards those the learner likes."""
    runner_up, best = np.partition(chances, -2, axis=1)[:, -2:].T
    likeliest_other = np.where(chances == best[:, None], runner_up[:, None], best[:, None])
    return chances / (1 - likeliest_other)


def _maximize(
    lines: np.ndarray,
    claim_priors: np.ndarray,
    lures: np.ndarray,
    by_source: np.ndarray,
    by_claim: np.ndarray,
    is_start: np.ndarray,
) -> np.ndarray:
    """Each claim's chance of being true, given its prior at each power.

    The mix of the powers is estimated too, or a poor learner would make people look careless.
    """
    n_rows = lines.max() + 1
    unclaimed = np.maximum([1 - np.bincount(lines, prior) for prior in claim_priors], 1e-12)
    rates = np.full(by_source.max() + 1, USUAL_ERROR_RATE)
    mix = _USUAL_MIX
    for _ in range(_STEPS):
        # Each answer makes its claim so many times likelier.
        log_ratios = np.log((1 - rates) / rates)[by_source] - np.log(lures)[by_claim]
        evidence = np.exp(np.minimum(np.bincount(by_claim, log_ratios), 300))
        likelihoods = unclaimed + [np.bincount(lines, prior * evidence) for prior in claim_priors]
        totals = mix @ likelihoods
        truths = (mix @ claim_priors) * evidence / totals[lines]

        rows_at_each_power = mix * (likelihoods / totals).sum(axis=1)
        mix = (rows_at_each_power + PRIOR_ANSWERS * _USUAL_MIX) / (n_rows + PRIOR_ANSWERS)
        # The learner agrees with the starting labels as it learnt from them, which is no evidence.
        rates = np.clip(
            _error_rates(truths[by_claim], by_source), is_start * USUAL_ERROR_RATE, 0.49
        )
    return truths


def _error_rates(truths: np.ndarray, by_source: np.ndarray) -> np.ndarray:
    n_errors = np.bincount(by_source, 1 - truths, minlength=1)
    n_answers = np.bincount(by_source, minlength=1)
    return (n_errors + PRIOR_ANSWERS * USUAL_ERROR_RATE) / (n_answers + PRIOR_ANSWERS)
