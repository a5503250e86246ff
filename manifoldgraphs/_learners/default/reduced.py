"""Answers at many rows, which come from the prediction of a smaller problem."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..._utils.options import check_memory
from ..prediction import Prediction, margins


@dataclass(frozen=True)
class Answers:
    """What a block of rows gets."""

    values: np.ndarray
    novelty: np.ndarray
    reached: np.ndarray
    labeled: np.ndarray


Keep = Callable[[Answers], tuple[np.ndarray, ...]]


def _briefly(found: Answers) -> tuple[np.ndarray, ...]:
    values = found.values
    return values.argmax(axis=1), values.max(axis=1), margins(values), found.novelty


class ReducedPrediction(Prediction):
    """It stores the `small` prediction. Whatever has a number for each class is made on first use.

    A subclass says how the blocks of rows are answered.
    """

    small: Prediction

    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)

    __repr__ = object.__repr__  # A dataclass's would read the values.

    has_values = property(lambda self: False)
    has_columns = property(lambda self: "_brief" in vars(self))

    def collect(self, keep: Keep) -> list[np.ndarray]:
        """What `keep` makes of each block's answers, joined over all rows."""
        raise NotImplementedError

    @cached_property
    def values(self) -> np.ndarray:  # type: ignore[override]
        n_rows, n_classes = len(self.labels.codes), len(self.labels.classes)
        check_memory(
            8 * n_rows * n_classes,
            f"Probabilities of {n_classes:,} classes at {n_rows:,} rows",
            "Use to_frame(), to_dask(), or predict_proba on some of the rows.",
        )
        return self.collect(lambda found: (found.values,))[0]

    @cached_property
    def _brief(self) -> list[np.ndarray]:
        return self.collect(_briefly)

    codes = property(lambda self: self._brief[0])
    confidence = property(lambda self: self._brief[1])
    margin = property(lambda self: self._brief[2])
    novelty = property(lambda self: self._brief[3])

    def filled(self) -> Prediction:
        filled = copy(self)  # Only rows that are near no other lack an answer, and they stay even.
        vars(filled).update(vars(self), answered=np.ones(len(self.reached), bool))
        return filled
