"""How each class looks in a picture: its colour, its marker, its name and where that stands."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from .._inputs.labels import Labels

# The first is Okabe and Ito's palette and the second Paul Tol's "muted" one, with black. Both
# were made for colour-blind readers. Grey is kept for nodes without a class.
_FEW = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00")
_SEVERAL = (
    *("#332288", "#CC6677", "#117733", "#DDCC77", "#88CCEE"),
    *("#882255", "#44AA99", "#999933", "#AA4499", "#000000"),
)
_MANY = (
    *_FEW,
    *("#332288", "#117733", "#882255", "#999933", "#AA44CC", "#D62246", "#7BC043"),
    *("#8C5A2B", "#22C7C0", "#FF8F80", "#8A84F0", "#E0C81E", "#F04FB4", "#1F5560"),
)
_MARKERS = "os^D"
BLUE, ORANGE = _FEW[:2]
GREY, DARK = "#BBBBBB", "#222222"
MOST_FIXED = len(_SEVERAL)  # Up to here, a class has the same colour in every picture.
MOST_DISTINCT = len(_MANY)

_SAMPLE = 12  # Nodes of each class, enough to outline it.
_ANCHOR_SAMPLE = 200  # Nodes of each class, enough to find where most of it lies.
_NEAR = 5 * _SAMPLE  # Sampled nodes that count as near: those of about five classes.
_ALIKE = 0.35  # The distance in RGB at which small dots are easily taken for each other.


def class_styles(n_classes: int) -> tuple[list[str], list[str]]:
    """A colour and a marker for each class. Beyond ten classes, the marker changes too."""
    palette = next((p for p in (_FEW, _SEVERAL) if n_classes <= len(p)), _MANY)
    colors = [palette[code % len(palette)] for code in range(n_classes)]
    n_markers = len(_MARKERS) if MOST_FIXED < n_classes <= MOST_DISTINCT else 1
    return colors, [_MARKERS[code % n_markers] for code in range(n_classes)]


def class_colors(points: np.ndarray, known: Labels) -> list[str]:
    """The classes' colours. Beyond ten, each takes the one least like its neighbours'."""
    n_classes = len(known.classes)
    if n_classes <= MOST_FIXED or known.labeled.sum() < 2:
        return class_styles(n_classes)[0]
    rgb = np.array([list(bytes.fromhex(color[1:])) for color in _MANY]) / 255
    likeness = np.exp(-((cdist(rgb, rgb) / _ALIKE) ** 2)) + np.eye(len(rgb))
    nearness = _nearness(points, known)
    clashes, uses = np.zeros((n_classes, len(rgb))), np.zeros(len(rgb))
    chosen = np.zeros(n_classes, int)
    for code in np.argsort(-nearness.sum(axis=1), kind="stable"):
        # While there are enough colours, none is used twice.
        reuse = uses * (nearness.sum() if n_classes <= MOST_DISTINCT else 1 / _NEAR)
        chosen[code] = (clashes[code] + reuse).argmin()
        uses[chosen[code]] += 1
        row = slice(*nearness.indptr[code : code + 2])
        clashes[nearness.indices[row]] += np.outer(nearness.data[row], likeness[chosen[code]])
    return [_MANY[turn] for turn in chosen]


def class_samples(known: Labels, most: int) -> list[np.ndarray]:
    """For each class, up to `most` of its nodes, drawn at random."""
    order = np.random.default_rng(0).permutation(np.flatnonzero(known.labeled))
    order = order[np.argsort(known.codes[order], kind="stable")]
    ends = np.cumsum(np.bincount(known.codes[order], minlength=len(known.classes)))
    return [members[:most] for members in np.split(order, ends[:-1])]


def _nearness(points: np.ndarray, known: Labels) -> sparse.csr_array:
    """How closely each two classes meet in the picture."""
    sample = np.concatenate(class_samples(known, _SAMPLE))
    codes, ranks = known.codes[sample], np.arange(1, min(_NEAR, len(sample)) + 1)
    near = KDTree(points[sample]).query(points[sample], ranks)[1]
    pairs = codes.repeat(len(ranks)), codes[near].ravel()
    found = sparse.csr_array((np.tile(1 / ranks, len(sample)), pairs), (len(known.classes),) * 2)
    return sparse.csr_array(found + found.T)


def class_names(classes: list[Any]) -> list[str]:
    """The classes as text. Those that print alike, such as 1 and "1", are told apart."""
    are_distinct = len(set(map(str, classes))) == len(classes)
    return list(map(str if are_distinct else repr, classes))


def class_anchors(points: np.ndarray, known: Labels) -> dict[int, int]:
    """For each class that has nodes, largest first, a node in the middle of its main cluster."""
    anchors, samples = {}, class_samples(known, _ANCHOR_SAMPLE)
    sizes = np.bincount(known.codes[known.labeled])
    for code in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist():
        spots = points[samples[code]]
        # The root makes near nodes count most. A mean could lie between two clusters.
        anchors[code] = int(samples[code][np.sqrt(cdist(spots, spots)).sum(axis=1).argmin()])
    return anchors
