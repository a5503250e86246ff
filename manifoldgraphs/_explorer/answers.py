"""What is known of each node, from a model, from labels, or from a Graph's own attributes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._drawing.coloring import MEASURES, result_columns
from .._graphs.propagate import PropagationResult
from .._graphs.source import Source
from .._inputs.labels import UNLABELED, Labels
from .._model.prediction import Prediction


@dataclass(frozen=True)
class Answers:
    """Each node's class if there are `classes`, and its `numbers`, such as its confidence.

    The `prediction` traces the answers to their labels. It `is_shown` if they are its own, and
    else it was made afresh from the same labels.
    """

    classes: Labels
    numbers: dict[str, np.ndarray]
    labeled: np.ndarray
    prediction: Prediction | None
    is_shown: bool


def read_answers(source: Source, labels: Any) -> Answers:
    """Spread the labels if some are given, and else take the answers that the source has."""
    prediction, nodes = source.prediction, source.graph.nodes
    if isinstance(labels, PropagationResult):
        columns = {
            name: np.fromiter(v, object) for name, v in result_columns(labels, nodes).items()
        }
        source, prediction = replace(source, G=None, columns=columns), None
    elif labels is not None:
        prediction = source.predict(labels)
        source = replace(source, G=None, columns=prediction.columns())
    is_shown, predicted = prediction is not None, source.column("prediction")
    labeled = np.array([flag is not None and bool(flag) for flag in source.column("labeled")])
    numbers = {name: np.array(source.column(name), float) for name in MEASURES}
    numbers = {name: values for name, values in numbers.items() if np.isfinite(values).any()}
    if "confidence" not in numbers and any(isinstance(value, float) for value in predicted):
        nothing = Labels(np.empty(0), np.full(len(nodes), UNLABELED))
        numbers = {"prediction": np.array(predicted, float)}
        return Answers(nothing, numbers, labeled, prediction, is_shown)
    if prediction is None and labeled.any():
        prediction = source.predict(
            {nodes[row]: predicted[row] for row in np.flatnonzero(labeled).tolist()}
        )

    # The prediction's classes come first, so that both give a class the same code.
    names = [] if prediction is None else prediction.labels.classes.tolist()
    names = [name for name in dict.fromkeys(names + predicted) if name is not None]
    code_of = {name: code for code, name in enumerate(names)}
    codes = np.array([code_of.get(name, UNLABELED) for name in predicted])
    classes = Labels(np.fromiter(names, object), codes)
    return Answers(classes, numbers, labeled, prediction, is_shown)
