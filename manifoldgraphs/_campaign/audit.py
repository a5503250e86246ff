"""What a random sample proves about the predictions from which it was drawn.

The count of drawn rows among any fixed set, such as the wrong predictions, is hypergeometric. All
bounds come from that alone, so they hold for any data and any learner.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import lru_cache

import numpy as np
from scipy.stats import hypergeom

from .answers import Label


class Audit:
    """A list of frozen predictions, the surest first, and a uniform sample of it.

    A row's *place* is where it stands in this list, and its *position* where it stands in the data.

    Attributes
    ----------
    number : int
        1 for a campaign's first audit.
    positions, predictions, confidences : ndarray
        At each place, the row's position or -1, and what was predicted for it.
    sample, drawn : ndarray
        The places that were drawn, in the order of the draw, and their mask.
    answers, right, wrong : ndarray
        Each row's label now, and whether that confirms or refutes the prediction.
    merged : ndarray of bool
        Whether a row is right only because classes were merged after it was answered.
    allowed, find
        How many errors the target let the sample have, and the class that it was to find. Both
        were fixed before any answer was read.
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
    ) -> None:
        self.number = number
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
        self.draw(())

    def draw(
        self, keys: Sequence[Hashable], allowed: int | None = None, find: Label = None
    ) -> None:
        """Set the sample."""
        self.sample = np.array([self._place_of[key] for key in keys], np.intp)
        self.drawn = np.zeros(len(self.positions), bool)
        self.drawn[self.sample] = True
        self.allowed = allowed
        self.find = find

    def begin(self, key: Hashable) -> None:
        """Note that a row was answered or skipped."""
        if key in self._place_of and self.drawn[self._place_of[key]]:
            self.is_begun = True

    def judge(self, key: Hashable, label: Label) -> None:
        """Note a row's new label, or None."""
        place = self._place_of.get(key)
        if place is None:
            return
        is_right = label == self.predictions[place]
        self.answers[place] = label
        self.right[place] = is_right
        self.wrong[place] = label is not None and not is_right
        self.merged[place] &= is_right

    def rename(self, names: Mapping[Label, Label]) -> None:
        """Give the predictions and the answers their classes' new names."""

        def renamed(classes: np.ndarray) -> np.ndarray:
            return np.fromiter((names.get(name, name) for name in classes), object)

        self.find = names.get(self.find, self.find)
        self.predictions = renamed(self.predictions)
        self.answers = renamed(self.answers)
        self._classes = set(self.predictions)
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

    def errors_left(self) -> float:
        """An estimate of the wrong predictions that no answer has found yet."""
        n_answered = len(self.sample) - self.n_unknown
        if not n_answered:
            return 0.0
        rate = self.wrong[self.drawn].sum() / n_answered
        return rate * len(self.drawn) - self.wrong.sum()


def risk_of(number: int, risk: float, first_share: float = 0.9) -> float:
    """An audit's part of the risk. The parts sum to it, so auditing until one passes is safe.

    The first gets most, since a review always ends the job and a second audit is rare.
    """
    if number == 1:
        return risk * first_share
    return risk * (1 - first_share) / (number * (number - 1))


def most_in_all(found: np.ndarray, n: int, n_rows: int, risk: float) -> np.ndarray:
    """The most rows of a kind that there can be, but for `risk`, if n drawn rows held `found`."""
    low = found.copy()
    high = n_rows - n + found
    while (low < high).any():
        middle = (low + high + 1) // 2
        is_possible = hypergeom.cdf(found, n_rows, middle, n) > risk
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
    passes = hypergeom.cdf(found, n_rows, over_budget, n) <= risk
    return int(found[passes].max(initial=0))
