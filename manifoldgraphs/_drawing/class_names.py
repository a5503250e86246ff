"""What each class is called in a picture, and where."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from .._inputs.labels import Labels
from .palette import class_samples

_SAMPLE = 200  # Nodes of each class, enough to find where most of it lies.


def class_names(classes: list[Any]) -> list[str]:
    """The classes as text. Those that print alike, such as 1 and "1", are told apart."""
    are_distinct = len(set(map(str, classes))) == len(classes)
    return list(map(str if are_distinct else repr, classes))


def class_anchors(points: np.ndarray, known: Labels) -> dict[int, int]:
    """For each class that has nodes, largest first, a node in the middle of its main cluster."""
    anchors, samples = {}, class_samples(known, _SAMPLE)
    sizes = np.bincount(known.codes[known.labeled])
    for code in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist():
        spots = points[samples[code]]
        # The root makes near nodes count most. A mean could lie between two clusters.
        anchors[code] = int(samples[code][np.sqrt(cdist(spots, spots)).sum(axis=1).argmin()])
    return anchors
