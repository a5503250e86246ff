"""Classes from their names alone: the nearest name, corrected by the groups that the rows form."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import entr, softmax
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from ...._graph.space import sample_rows
from ...._inputs.hints import Names, codes_among
from ...coordinates import View
from ...methods.priors import class_offsets
from ...walk import step, walk_of
from ..discriminant import Discriminant
from ..member import GAIN, Fit, Member, Queries, Training

_ROWS = 20_000  # Enough for a mean over each class.
_RESTART, _STEPS = 0.2, 5  # Of the walk that smooths.
_HUBS = 0.25  # A name loses this much of its likeness to its nearest rows.
_CONTRAST = 6.0  # The deviation of the first logits.
_EVEN, _UNEVEN = 0.1, 0.4  # Between these degrees of unevenness, balancing is given up.
_ROUNDS = 2  # With more, the classes drift from their names.
_ANCHOR = 0.3  # The likeness's weight beside the discriminant.
_FLOOR = 1e-4  # So that labels can overrule any answer.
_WEIGHT, _WORTH = 2.2, 3.0  # The starting weight, and the labels a class that halve it.
_SKILLS = np.linspace(0, 0.8, 5)  # How good names may be, from 0 for chance to 1 for no error.


@dataclass(frozen=True, eq=False)
class NamesMember(Member):
    """A row's likeness to each of the `names`, plus a `discriminant` that was started from it.

    `codes` are the names' classes. Where rows are a table's, the names are `points` among them.
    """

    names: Names
    codes: np.ndarray
    n_classes: int
    points: np.ndarray | None
    gain: float = 1.0
    offsets: np.ndarray | float = 0.0
    discriminant: Discriminant | None = None

    uses_labels = False

    @classmethod
    def fit(cls, training: Training) -> Iterator[Fit]:
        names, coordinates, classes = (
            training.hints.get("names"),
            training.coordinates,
            training.classes,
        )
        if names is None or coordinates is None or classes is None:
            return
        rows, basis = sample_rows(len(coordinates.fitted), _ROWS), coordinates.basis
        are_directions = names.columns is not None or not basis.is_table
        are_directions |= np.allclose(row_norms(coordinates.fitted.rows[rows]), 1, atol=0.01)
        points = None if are_directions else basis.transform(names.vectors)
        member = cls(names, codes_among(names.classes, classes), len(classes), points)
        if (fitted := member._self_trained(training, rows)) is None:
            return
        scores, labels, held = fitted.scores(training.queries), training.labels, training.held
        truth = codes_among(labels.classes.tolist(), classes)[labels.codes[held]]
        hits = (scores[held].argmax(axis=1) == truth)[np.isin(truth, member.codes)]
        weight = _WEIGHT / (1 + (len(training.labeled) / len(classes) / _WORTH) ** 2)
        yield Fit("names", fitted, scores, scores[held], weight * _belief(hits, len(classes)))

    def _self_trained(self, training: Training, rows: np.ndarray) -> "NamesMember | None":
        """Fitted to some `rows`; None if no row is more like one name than another."""
        queries, walk = training.queries, training.graph.derived(walk_of)
        assert queries.view is not None
        likeness, n_names = queries.in_blocks(self._likeness), len(self.codes)
        nearest = np.sort(likeness[rows], axis=0)[-(len(rows) // (3 * n_names) + 1) :]
        hubs = _HUBS * nearest.mean(axis=0) * (self.points is None)
        smooth = _smoothed(walk, likeness - hubs)
        if not np.ptp(likeness, axis=1).any():
            return None
        gain = _CONTRAST / float(np.sqrt(smooth.var(axis=1).mean()))

        # Some names draw more rows than they should, but only so many: past that, sizes differ.
        even, sizes = np.full(n_names, 1 / n_names), softmax(gain * smooth[rows], 1).mean(axis=0)
        unevenness = (np.log(n_names) - entr(sizes).sum()) / (1 - 1 / n_names)
        trust = float(np.interp(unevenness, [_EVEN, _UNEVEN], [0.95, 0]))
        start = class_offsets(gain * smooth[rows], even, trust)
        logits, start = gain * smooth + start, _ANCHOR * (start - gain * hubs)
        for _ in range(_ROUNDS):
            values = _smoothed(walk, softmax(logits, axis=1))[rows] ** 2
            values /= values.sum(axis=1, keepdims=True)
            found = Discriminant.fit(queries.view[rows], values, self.points is None)
            logits = _ANCHOR * gain * likeness + start + queries.in_blocks(found.scores)
            logits += (offsets := class_offsets(logits[rows], even, trust))
        return replace(self, gain=_ANCHOR * gain, offsets=start + offsets, discriminant=found)

    def _likeness(self, view: View) -> np.ndarray:
        """To each name: the cosine, or for `points` what differs in minus the squared distance."""
        if self.points is not None:
            return 2 * view.points @ self.points.T - (self.points**2).sum(axis=1)
        rows, vectors, columns = view.rows, self.names.vectors, self.names.columns
        if columns is not None and not columns.all():
            rows, vectors = rows[:, columns], vectors[:, columns]
        return safe_sparse_dot(normalize(rows), normalize(vectors).T, dense_output=True)

    def scores(self, queries: Queries) -> np.ndarray:
        def answer(view: View) -> np.ndarray:
            assert self.discriminant is not None
            logits = self.gain * self._likeness(view) + self.offsets
            chances = softmax(logits + self.discriminant.scores(view), axis=1)
            # A class has several names after a merge, and none if it was not declared.
            members = np.eye(self.n_classes)[self.codes]
            unnamed = ~members.any(axis=0) / self.n_classes
            logits = np.log(chances @ members + unnamed + _FLOOR / self.n_classes)
            return (logits - logits.mean(axis=1, keepdims=True)) / GAIN

        return queries.in_blocks(answer, self.n_classes)


def _belief(hits: np.ndarray, n_classes: int) -> float:
    """From 0 to 1: whether the names are of use, given which labels they got right."""
    right = _SKILLS + (1 - _SKILLS) / n_classes
    logs = hits.sum() * np.log(right) + (~hits).sum() * np.log(1 - right)
    return float(softmax(logs) @ np.minimum(_SKILLS / 0.6, 1) ** 2) + 1e-3 if len(hits) else 1.0


def _smoothed(walk: sparse.csr_array, values: np.ndarray) -> np.ndarray:
    found = values
    for _ in range(_STEPS):
        found = _RESTART * values + (1 - _RESTART) * step(walk, found, values)
    return found
