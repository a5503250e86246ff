"""What is known of each node, from a model, from labels, or from a Graph's own attributes."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from .._inputs.labels import UNLABELED, Labels
from .._learners.prediction import Prediction
from .._networkx.propagate import PropagationResult
from .._networkx.source import Source
from .coloring import MEASURES, result_columns


@dataclass(frozen=True)
class Shown:
    """Each node's class if there are `classes`, and its `numbers`, such as its confidence.

    The `prediction` traces the answers to their labels. It `is_own` if they came from it, and else
    it was made afresh from the same labels.
    """

    classes: Labels
    numbers: dict[str, np.ndarray]
    labeled: np.ndarray
    prediction: Prediction | None
    is_own: bool


def read_shown(source: Source, labels: Any) -> Shown:
    """Spread the labels if some are given, and else take the answers that the source has."""
    prediction, nodes = source.prediction, source.graph.nodes
    if isinstance(labels, PropagationResult):
        columns = {
            name: np.fromiter(v, object) for name, v in result_columns(labels, nodes).items()
        }
        source, prediction = replace(source, G=None, columns=columns), labels._prediction_on(source)
    elif labels is not None:
        prediction = source.predict(labels)
        source = replace(source, G=None, columns=prediction.columns())
    is_own = prediction is not None
    predicted = [_as_answer(value) for value in source.column("prediction")]
    labeled = (_shares(source.column("labeled")) == 1) & [v is not None for v in predicted]
    numbers = {name: _shares(source.column(name)) for name in MEASURES}
    numbers = {name: values for name, values in numbers.items() if np.isfinite(values).any()}
    kinds = {type(value) for value in predicted} - {int, type(None)}
    if "confidence" not in numbers and kinds and all(issubclass(k, float) for k in kinds):
        nothing = Labels(np.empty(0), np.full(len(nodes), UNLABELED))
        numbers = {"prediction": np.array(predicted, float)}
        return Shown(nothing, numbers, labeled, prediction, is_own)
    if prediction is None and labeled.any():
        prediction = source.predict(
            {nodes[row]: predicted[row] for row in np.flatnonzero(labeled).tolist()}
        )

    # The prediction's classes come first, so that both give a class the same code.
    names = [] if prediction is None else prediction.labels.classes.tolist()
    names = [name for name in dict.fromkeys(names + predicted) if name is not None]
    code_of = {name: code for code, name in enumerate(names)}
    codes = np.array([code_of.get(name, UNLABELED) for name in predicted])
    return Shown(Labels(np.fromiter(names, object), codes), numbers, labeled, prediction, is_own)


def _as_answer(value: Any) -> Any:
    """None for a gap, and for what can be neither a class nor a number."""
    is_gap = isinstance(value, float) and np.isnan(value)
    return value if isinstance(value, Hashable) and not is_gap else None


def _shares(values: list[Any]) -> np.ndarray:
    """Numbers from 0 to 1. All are NaN if the user's attribute of that name means another thing."""
    if all(issubclass(kind, Real | np.bool_ | None) for kind in set(map(type, values))):
        numbers = np.array(values, float)
        if not (np.abs(numbers.round(6) - 0.5) > 0.5).any():
            return numbers
    return np.full(len(values), np.nan)
