"""What the nodes are coloured by, and each class's colour, marker and name."""

from collections.abc import Hashable, Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from .._inputs.labels import ContinuousLabelError, Labels, NoLabelError, encode_labels
from .._inputs.types import Nodes
from .._learners.systems import reach
from .._networkx.propagate import PropagationResult
from .._networkx.source import Source, positions_of

# Okabe and Ito's palette, and Paul Tol's "muted" one with black, were made for colour-blind
# readers. No palette has grey, which is kept for nodes without a class.
_OKABE_ITO = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00")
_TOL_MUTED = (
    *("#332288", "#CC6677", "#117733", "#DDCC77", "#88CCEE"),
    *("#882255", "#44AA99", "#999933", "#AA4499", "#000000"),
)
_LARGE_PALETTE = (
    *_OKABE_ITO,
    *("#332288", "#117733", "#882255", "#999933", "#AA44CC", "#D62246", "#7BC043"),
    *("#8C5A2B", "#22C7C0", "#FF8F80", "#8A84F0", "#E0C81E", "#F04FB4", "#1F5560"),
)
BLUE = _OKABE_ITO[0]
ORANGE = _OKABE_ITO[1]
GREY = "#BBBBBB"
DARK = "#222222"
MOST_FIXED_COLORS = len(_TOL_MUTED)  # Up to here, a class has the same colour in every picture.
MOST_DISTINCT_COLORS = len(_LARGE_PALETTE)

# The scores from 0 to 1 that come with a predicted class. In each colour map, dark means doubt.
SCORE_COLORMAPS = {"confidence": "viridis", "novelty": "plasma_r"}

NUMBERED_SETS = ("manifold", "subspace", "decision_set")  # These are categories, however many.
_MOST_NUMBERED_CLASSES = 30  # More different whole numbers than this are likelier to be counts.
_OUTLINE_NODES = 12  # So many nodes of a class are enough to tell which classes it touches.
_NEAR_NODES = 5 * _OUTLINE_NODES  # A sampled node is near those of about five classes.


class Coloring(NamedTuple):
    """What a picture says of each node.

    Nodes are coloured by `values` if there are any, and else by `classes`. Either way, an edge
    between two classes is dashed. `name` is the attribute that is shown, or "" for given labels.
    """

    name: str
    labeled: NDArray[np.bool_]
    unreached: NDArray[np.bool_]
    classes: Labels | None = None
    values: NDArray[np.float64] | None = None

    @property
    def has_many_classes(self) -> bool:
        """Whether the classes are too many for a legend, so that their names go on the picture."""
        if self.values is not None or self.classes is None:
            return False
        return len(self.classes.classes) > MOST_DISTINCT_COLORS


def read_coloring(source: Source, labels: object, color: str, unlabeled: object) -> Coloring:
    """The colouring that the arguments of `draw` ask for."""
    if not isinstance(color, str):
        raise TypeError(f'color must be "class" or the name of a node attribute; got {color!r}.')

    columns: dict[str, Sequence[object]] = {}
    if labels is None:
        columns = {name: source.column(name) for name in ("prediction", "labeled", "reached")}
        coloring = _by_predictions("prediction", columns)
    elif isinstance(labels, PropagationResult):
        columns = result_columns(labels, source.graph.nodes)
        coloring = _by_predictions("", columns)
    else:
        coloring = _by_labels(source, labels, unlabeled)

    if color == "class":
        return coloring
    column = columns[color] if color in columns else source.column(color)
    return _by_attribute(coloring, color, column)


def result_columns(result: PropagationResult, nodes: Nodes) -> dict[str, Sequence[object]]:
    """What a result says of each of these nodes, which may be a part of its graph."""
    order = positions_of(nodes, result.nodes, "the result. Run propagate on this graph")
    return {name: values[order].tolist() for name, values in result._columns().items()}


def _by_predictions(name: str, columns: dict[str, Sequence[object]]) -> Coloring:
    labeled = np.array([bool(flag) for flag in columns["labeled"]], bool)
    unreached = np.array([flag is not None and not flag for flag in columns["reached"]], bool)
    coloring = Coloring(name, labeled, unreached)
    return _with_column(coloring, columns["prediction"], may_be_counts=False)


def _by_labels(source: Source, labels: object, unlabeled: object) -> Coloring:
    """The labels as they are, with nothing spread to the other nodes."""
    classes = None
    values = None
    labeled = np.zeros(len(source.graph.nodes), bool)
    try:
        classes = source.classes(labels, unlabeled)
    except ContinuousLabelError:
        targets = source.labels(labels, real=True)
        values = targets.values[:, 0]
        labeled = targets.labeled
    if classes is not None:
        labeled = classes.labeled

    unreached = np.zeros_like(labeled)
    if labeled.any():
        unreached = ~reach(source.graph.adjacency, labeled)[0]
    return Coloring("", labeled, unreached, classes, values)


def _by_attribute(coloring: Coloring, name: str, column: Sequence[object]) -> Coloring:
    """The same marks for labelled and unreached nodes, with the colours of a node attribute."""
    if column and all(value is None for value in column):
        hint = " Pass the result of propagate as labels." if name in SCORE_COLORMAPS else ""
        raise ValueError(f"Cannot colour by {name!r}: no node has that attribute.{hint}")
    if not all(isinstance(value, Hashable) for value in column):
        raise ValueError(f"Cannot colour by {name!r}: it must be one number or name a node.")

    coloring = coloring._replace(name=name, values=None)
    if name in SCORE_COLORMAPS and all(isinstance(value, Real | None) for value in column):
        return coloring._replace(values=np.array(column, dtype=np.float64))
    return _with_column(coloring, column, may_be_counts=name not in NUMBERED_SETS)


def _with_column(coloring: Coloring, column: Sequence[object], may_be_counts: bool) -> Coloring:
    """Take a column as `values` if it looks like measurements, and else as `classes`.

    Fractions are measurements. So are many different whole numbers, if they are floats or
    `may_be_counts`.
    """
    present = [value for value in column if value is not None]
    if present and all(isinstance(value, Real) for value in present):
        numbers = np.array(column, dtype=np.float64)
        is_finite = np.isfinite(numbers)
        distinct = np.unique(numbers[is_finite])
        has_fractions = (distinct % 1).any()
        are_many = len(distinct) > _MOST_NUMBERED_CLASSES
        are_floats = type(present[0]) is float
        if has_fractions or (are_many and (may_be_counts or are_floats)):
            return coloring._replace(values=np.where(is_finite, numbers, np.nan))
    try:
        classes = encode_labels(np.fromiter(column, object), range(len(column)), unlabeled=None)
    except NoLabelError:
        return coloring
    return coloring._replace(classes=classes)


def fixed_colors(n_classes: int) -> list[str]:
    """A colour for each class, in order, from the smallest palette that has enough."""
    for palette in _OKABE_ITO, _TOL_MUTED:
        if n_classes <= len(palette):
            return list(palette[:n_classes])
    return [_LARGE_PALETTE[code % len(_LARGE_PALETTE)] for code in range(n_classes)]


def class_markers(n_classes: int) -> list[str]:
    """A marker for each class. Shapes help where a legend has too many colours to tell apart."""
    shapes = "o"
    if MOST_FIXED_COLORS < n_classes <= MOST_DISTINCT_COLORS:
        shapes = "os^D"
    return [shapes[code % len(shapes)] for code in range(n_classes)]


def class_colors(points: NDArray[np.float64], labels: Labels) -> list[str]:
    """The classes' colours. Beyond ten, each in turn takes the one least like its neighbours'."""
    n_classes = len(labels.classes)
    if n_classes <= MOST_FIXED_COLORS or labels.labeled.sum() < 2:
        return fixed_colors(n_classes)

    # Small dots are easily taken for each other within a distance of 0.35 in RGB.
    rgb = np.array([list(bytes.fromhex(color[1:])) for color in _LARGE_PALETTE]) / 255
    likeness = np.exp(-((cdist(rgb, rgb) / 0.35) ** 2)) + np.eye(len(rgb))
    nearness = _class_nearness(points, labels)

    # While there are enough colours, using one twice costs more than any clash.
    reuse_cost = 1 / _NEAR_NODES
    if n_classes <= MOST_DISTINCT_COLORS:
        reuse_cost = nearness.sum()

    clashes = np.zeros((n_classes, len(rgb)))
    uses = np.zeros(len(rgb))
    chosen = np.zeros(n_classes, int)
    for code in np.argsort(-nearness.sum(axis=1), kind="stable"):
        color = (clashes[code] + uses * reuse_cost).argmin()
        chosen[code] = color
        uses[color] += 1
        entries = slice(nearness.indptr[code], nearness.indptr[code + 1])
        neighbors = nearness.indices[entries]
        clashes[neighbors] += np.outer(nearness.data[entries], likeness[color])
    return [_LARGE_PALETTE[color] for color in chosen]


def _class_nearness(points: NDArray[np.float64], labels: Labels) -> sparse.csr_array:
    """How closely each two classes meet in the picture. A node's k-th nearest counts as 1 / k."""
    sample = np.concatenate(_class_samples(labels, _OUTLINE_NODES))
    codes = labels.codes[sample]
    ranks = np.arange(1, min(_NEAR_NODES, len(sample)) + 1)
    _, nearest = KDTree(points[sample]).query(points[sample], ranks)

    own_codes = codes.repeat(len(ranks))
    other_codes = codes[nearest].ravel()
    weights = np.tile(1 / ranks, len(sample))
    n_classes = len(labels.classes)
    nearness = sparse.csr_array((weights, (own_codes, other_codes)), (n_classes, n_classes))
    return sparse.csr_array(nearness + nearness.T)


def _class_samples(labels: Labels, most: int) -> list[NDArray[np.intp]]:
    """For each class, up to `most` of its nodes, drawn at random."""
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(labels.labeled))
    by_class = shuffled[np.argsort(labels.codes[shuffled], kind="stable")]
    sizes = np.bincount(labels.codes[by_class], minlength=len(labels.classes))
    return [members[:most] for members in np.split(by_class, np.cumsum(sizes)[:-1])]


def class_anchors(points: NDArray[np.float64], labels: Labels) -> dict[int, int]:
    """For each class that has nodes, largest first, a node in the middle of its main cluster."""
    samples = _class_samples(labels, most=200)
    sizes = np.bincount(labels.codes[labels.labeled])
    largest_first = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    anchors = {}
    for code in largest_first.tolist():
        members = samples[code]
        # The root makes near nodes count most. A mean could lie between two clusters.
        remoteness = np.sqrt(cdist(points[members], points[members])).sum(axis=1)
        anchors[code] = int(members[remoteness.argmin()])
    return anchors


def distinct_names(values: Sequence[object]) -> list[str]:
    """Classes or nodes as text. Those that print alike, such as 1 and "1", are told apart."""
    names = [str(value) for value in values]
    if len(set(names)) == len(names):
        return names
    return [repr(value) for value in values]


def short_name(value: object) -> str:
    """A name on one line of at most 40 characters. A longer one would squeeze the picture."""
    text = "".join(char if char.isprintable() else " " for char in str(value))
    if len(text) <= 40:
        return text
    return f"{text[:24]}...{text[-13:]}"
