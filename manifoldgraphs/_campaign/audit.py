"""What a random sample proves about the predictions from which it was drawn.

The count of drawn rows among any fixed set, such as the wrong predictions, is hypergeometric. All
bounds come from that alone, so they hold for any data and any learner.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import lru_cache

import numpy as np

from .answers import Answer, Label, Person
from .checks import LEAD, Checks, lead_of, verdict
from .hypergeometric import chance_of_at_most

_EXPECTED_ERRORS = 3  # The weight of the learner's own view, beside the errors that audits found.


class Audit:
    """A list of frozen predictions, the surest first, and a uniform sample of it.

    A row's *place* is where it stands in this list, and its *position* where it stands in the data.

    Attributes
    ----------
    number : int
        1 for a batch's first audit of its kind.
    batch : int
        The batch whose rows it lists.
    checks : Checks or None
        None if the audit takes each answer to be right. It then lists only unanswered rows.
    frozen_at : int
        When the list was frozen, by `State.n_taken`.
    positions, predictions, confidences : ndarray
        At each place, the row's position or -1, and what was predicted for it.
    sample, drawn : ndarray
        The places that were drawn, in the order of the draw, and their mask.
    answers, right, wrong : ndarray
        Each row's label now, or its first fresh answer if there are `checks`, and whether that
        confirms or refutes the prediction.
    merged : ndarray of bool
        Whether a row is right only because classes were merged after it was answered.
    allowed, find
        How many errors the target let the sample have, and the class that it was to find. Both
        were fixed before any answer was read. An audit with `checks` needs no allowance.
    careless : list
        The people who get none of its questions. That too was fixed before any answer.
    known_classes : set
        The classes that had been named when the list was frozen.
    is_begun : bool
        Whether any drawn row was ever answered or skipped.
    """

    def __init__(
        self,
        number: int,
        keys: Sequence[Hashable],
        positions: np.ndarray,
        predictions: Sequence[Label],
        confidences: np.ndarray,
        checks: Checks | None = None,
        frozen_at: int = 0,
        batch: int = 0,
    ) -> None:
        self.number = number
        self.batch = batch
        self.checks = checks
        self.frozen_at = frozen_at
        self.positions = positions
        self.predictions = np.fromiter(predictions, object)
        self.confidences = confidences
        self.answers = np.full(len(keys), None)
        self.right = np.zeros(len(keys), bool)
        self.wrong = np.zeros(len(keys), bool)
        self.merged = np.zeros(len(keys), bool)
        self.is_begun = False
        self._classes = set(predictions)
        self._place_of = {key: place for place, key in enumerate(keys)}
        self._edited_keys: set[Hashable] = set()
        self.known_classes: set[Label] = set()
        self.draw(())

    def draw(
        self,
        keys: Sequence[Hashable],
        allowed: int | None = None,
        find: Label = None,
        careless: Sequence[Person] = (),
    ) -> None:
        """Set the sample."""
        self.sample = np.array([self._place_of[key] for key in keys], np.intp)
        self.drawn = np.zeros(len(self.positions), bool)
        self.drawn[self.sample] = True
        self.allowed = allowed
        self.find = find
        self.careless = list(careless)

    def begin(self, key: Hashable) -> None:
        """Note that a row was answered or skipped."""
        if key in self._place_of and self.drawn[self._place_of[key]]:
            self.is_begun = True

    def judge(self, key: Hashable, label: Label) -> None:
        """Note a row's new label, or None."""
        place = self._place_of.get(key)
        if place is None or key in self._edited_keys:
            return
        is_right = label == self.predictions[place]
        self.answers[place] = label
        self.right[place] = is_right
        self.wrong[place] = label is not None and not is_right
        self.merged[place] &= is_right

    def forget(self, keys: Iterable[Hashable]) -> None:
        """Let no answer to these rows count, since their contents are no longer those listed."""
        self._edited_keys.update(keys)

    def check(self, key: Hashable, position: int, label: Label, answers: list[Answer]) -> None:
        """Note a row's label and answers in an audit that has `checks`."""
        checks = self.checks
        assert checks is not None
        fresh = self._fresh(answers)
        self.judge(key, fresh[0] if fresh else None)
        place = None if key in self._edited_keys else self._place_of.get(key)
        sides = list(map(self._side, fresh))
        if place is not None and not checks.is_kept[place]:
            found = verdict(self._frozen_side(place), sides)
            checks.is_overturned[place] = found.is_overturned
            checks.is_final[place] = found.is_final
            checks.strikes[place] = found.strikes
            checks.is_disputed[place] = found.is_disputed
        if position < 0:
            return
        checks.n_fresh[position] = len(sides)
        checks.is_settled[position] = lead_of(self._side(label), sides) >= LEAD
        if place is not None:
            is_other = self._side(label) != self._frozen_side(place)
            checks.is_changed[position] = label is not None and is_other

    def _fresh(self, answers: list[Answer]) -> list[Label]:
        """The replies to questions since the freeze. Any other answer may have had a hint."""
        return [answer.label for answer in answers if answer.asked_at >= self.frozen_at]

    def _side(self, label: Label) -> Hashable:
        """What counts of a label. In a search, that is only whether it is the class to find."""
        return label if self.find is None else label == self.find

    def _frozen_side(self, place: int) -> Hashable:
        return self.predictions[place] if self.find is None else False

    def rename(self, names: Mapping[Label, Label]) -> None:
        """Give the predictions and the answers their classes' new names."""

        def renamed(classes: np.ndarray) -> np.ndarray:
            return np.fromiter((names.get(name, name) for name in classes), object)

        if self.checks is not None:
            # Classes may be merged because the sample confused them, so that earns nothing.
            self.checks.is_kept |= self.checks.is_final & (self.checks.strikes > 0)
        self.find = names.get(self.find, self.find)
        self.predictions = renamed(self.predictions)
        self.answers = renamed(self.answers)
        self._classes = set(self.predictions)
        self.known_classes = {names.get(name, name) for name in self.known_classes}
        now_right = self.wrong & (self.predictions == self.answers)
        self.merged |= now_right
        self.right |= now_right
        self.wrong &= ~now_right

    def stands(self, classes: Iterable[Label]) -> np.ndarray:
        """A mask of the rows that are still there, and whose predicted class is too."""
        stands = self.positions >= 0
        if gone := self._classes.difference(classes):
            stands &= np.array([name not in gone for name in self.predictions])
        return stands

    @property
    def n_unknown(self) -> int:
        """The drawn rows without a label. Hard rows get skipped, so they may all be wrong."""
        return int((self.drawn & ~self.right & ~self.wrong).sum())

    def prediction_for(self, key: Hashable) -> Label:
        """A row's frozen label, or None if it is not listed."""
        place = self._place_of.get(key)
        return None if place is None else self.predictions[place]


def surprise(audits: Iterable[Audit], for_review: bool = False) -> float:
    """How many times more errors the audits' samples held than the learner expected."""
    found = float(_EXPECTED_ERRORS)
    expected = float(_EXPECTED_ERRORS)
    for audit in audits:
        checks = audit.checks
        if checks is None:
            judged = audit.drawn & (audit.right | audit.wrong)
            found += audit.wrong[judged].sum()
        else:
            judged = audit.drawn & checks.is_final
            if for_review:
                judged = _like_next_reviewed(audit, checks)
            found += checks.is_overturned[judged].sum()
        expected += (1 - audit.confidences[judged]).sum()
    return found / expected


def _like_next_reviewed(audit: Audit, checks: Checks) -> np.ndarray:
    """The checks that tell what a review will find: its own later half, and the sample ahead."""
    # A review goes from the end of the list to its start.
    is_unchecked = (checks.n_fresh[audit.positions] == 0) & ~audit.drawn
    front = np.flatnonzero(is_unchecked).max(initial=0)
    halfway = (front + len(is_unchecked)) // 2
    judged = checks.is_final.copy()
    judged[:front] &= audit.drawn[:front]
    judged[halfway:] = False
    return judged


def risk_of(number: int, risk: float, first_share: float) -> float:
    """An audit's part of the risk. The parts sum to it, so auditing until one passes is safe."""
    if number == 1:
        return risk * first_share
    return risk * (1 - first_share) / (number * (number - 1))


def most_in_all(found: np.ndarray, n: int, n_rows: int, risk: float) -> np.ndarray:
    """The most rows of a kind that there can be, but for `risk`, if n drawn rows held `found`."""
    low = found.copy()
    high = n_rows - n + found
    while (low < high).any():
        middle = (low + high + 1) // 2
        is_possible = chance_of_at_most(found, n_rows, middle, n) > risk
        low = np.where(is_possible, middle, low)
        high = np.where(is_possible, high, middle - 1)
    return low


@lru_cache(256)
def most_errors(found: int, n: int, n_rows: int, risk: float) -> int:
    """`most_in_all` for one count, which a campaign needs again after every answer."""
    return int(most_in_all(np.array([found]), n, n_rows, risk)[0])


def allowance(n: int, n_rows: int, budget: int, risk: float) -> int:
    """The most errors that n drawn rows may hold, if at most `budget` are to be left elsewhere."""
    surely_too_many = min(n, int(2 * n * budget / max(n_rows - n, 1)))
    found = np.arange(surely_too_many + 1)
    over_budget = np.minimum(budget + found + 1, n_rows)
    passes = chance_of_at_most(found, n_rows, over_budget, n) <= risk
    return int(found[passes].max(initial=0))
