"""Classes from their names alone: the nearest name, corrected by the groups that the rows form."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import entr, softmax
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from ...._graph.space import sample_rows
from ...._inputs.hints import Names, codes_among
from ...coordinates import Coordinates, View, step, walk_of
from ...methods.priors import class_offsets
from ..member import CLASS_ROWS, GAIN, Discriminant, Fit, Member, Queries, Training

_RESTART = 0.2  # Of the walk that smooths.
_STEPS = 5
_HUBNESS = 0.25  # A name loses this much of its similarity to its nearest rows.
_CONTRAST = 6.0  # The deviation of the first logits.
_UNEVENNESS = (0.1, 0.4)  # Between these, balancing is given up.
_ROUNDS = 2  # With more, the classes drift from their names.
_ANCHOR = 0.3  # The similarity's weight beside the discriminant.
_FLOOR = 1e-4  # No class is less likely than this, so labels can overrule any answer.
_WEIGHT = 2.2
_WORTH = 3.0  # So many labels a class halve the weight.
_SKILLS = np.linspace(0, 0.8, 5)  # How good names may be, from 0 for chance to 1 for no error.


@dataclass(frozen=True, eq=False)
class Similarity:
    """Compares rows with the `names` by the cosine, or in a table by distance to their `points`."""

    names: Names
    points: np.ndarray | None

    @classmethod
    def of(cls, names: Names, coordinates: Coordinates, sample: np.ndarray) -> "Similarity":
        """The measure that suits the rows, judged on a `sample` of them."""
        is_embedding = names.columns is not None or not coordinates.basis.is_table
        if is_embedding or np.allclose(row_norms(coordinates.fitted.rows[sample]), 1, atol=0.01):
            return cls(names, None)
        return cls(names, coordinates.basis.transform(names.vectors))

    @property
    def is_cosine(self) -> bool:
        """Whether only a row's direction counts."""
        return self.points is None

    def __call__(self, view: View) -> np.ndarray:
        if self.points is not None:
            # This is minus the squared distance, less a term that is the same for every name.
            return 2 * view.points @ self.points.T - (self.points**2).sum(axis=1)
        rows = view.rows
        vectors = self.names.vectors
        if self.names.columns is not None and not self.names.columns.all():
            rows = rows[:, self.names.columns]
            vectors = vectors[:, self.names.columns]
        return safe_sparse_dot(normalize(rows), normalize(vectors).T, dense_output=True)


@dataclass(frozen=True, eq=False)
class NamesMember(Member):
    """A row's similarity to each name, plus a `discriminant` that was self-trained from that.

    `membership` has a row for each name, which marks its class. A class has several names after a
    merge, and none if it was not declared.
    """

    similarity: Similarity
    gain: float
    offsets: np.ndarray
    discriminant: Discriminant
    membership: np.ndarray

    uses_labels = False
    order = 5

    @classmethod
    def fit(cls, training: Training) -> Iterator[Fit]:
        names = training.hints.get("names")
        if names is None or training.coordinates is None or training.classes is None:
            return
        n_classes = len(training.classes)
        named = codes_among(names.classes, training.classes)
        member = cls._self_trained(training, names, np.eye(n_classes)[named])
        if member is None:
            return

        scores = member.scores(training.queries)
        held_out = scores[training.held]
        truth = training.classes_at(training.held)
        is_right = (held_out.argmax(axis=1) == truth)[np.isin(truth, named)]
        labels_per_class = len(training.labeled) / n_classes
        weight = _WEIGHT / (1 + (labels_per_class / _WORTH) ** 2)
        yield Fit("names", member, scores, held_out, weight * _belief(is_right, n_classes))

    @classmethod
    def _self_trained(
        cls, training: Training, names: Names, membership: np.ndarray
    ) -> "NamesMember | None":
        """None if no row is more like one name than another."""
        coordinates = training.coordinates
        assert coordinates is not None
        n_names = len(membership)
        walk = training.graph.derived(walk_of)
        sample = sample_rows(len(coordinates.fitted), CLASS_ROWS)
        similarity = Similarity.of(names, coordinates, sample)
        similarities = training.queries.in_blocks(similarity)
        if not np.ptp(similarities, axis=1).any():
            return None

        # By the cosine, some names are hubs that are near to everything.
        n_nearest = len(sample) // (3 * n_names) + 1
        nearest = np.sort(similarities[sample], axis=0)[-n_nearest:]
        hubness = _HUBNESS * nearest.mean(axis=0) * similarity.is_cosine
        smoothed = _smoothed(walk, similarities - hubness)
        gain = _CONTRAST / float(np.sqrt(smoothed.var(axis=1).mean()))
        logits = gain * smoothed

        # Some names draw more rows than they should, but only so many: past that, sizes differ.
        sizes = softmax(logits[sample], axis=1).mean(axis=0)
        unevenness = (np.log(n_names) - entr(sizes).sum()) / (1 - 1 / n_names)
        trust = float(np.interp(unevenness, _UNEVENNESS, [0.95, 0]))
        even = np.full(n_names, 1 / n_names)
        offsets = class_offsets(logits[sample], even, trust)
        logits = logits + offsets

        anchor_offsets = _ANCHOR * (offsets - gain * hubness)
        anchor = _ANCHOR * gain * similarities + anchor_offsets
        view = coordinates.fitted[sample]
        for _ in range(_ROUNDS):
            sharpened = _smoothed(walk, softmax(logits, axis=1))[sample] ** 2
            sharpened /= sharpened.sum(axis=1, keepdims=True)
            discriminant = Discriminant.fit(view, sharpened, unit=similarity.is_cosine)
            logits = anchor + training.queries.in_blocks(discriminant.logits)
            offsets = class_offsets(logits[sample], even, trust)
            logits += offsets
        return cls(similarity, _ANCHOR * gain, anchor_offsets + offsets, discriminant, membership)

    def scores(self, queries: Queries) -> np.ndarray:
        n_classes = self.membership.shape[1]
        for_unnamed = ~self.membership.any(axis=0) / n_classes

        def answer(view: View) -> np.ndarray:
            anchor = self.gain * self.similarity(view) + self.offsets
            by_name = softmax(anchor + self.discriminant.logits(view), axis=1)
            logits = np.log(by_name @ self.membership + for_unnamed + _FLOOR / n_classes)
            return (logits - logits.mean(axis=1, keepdims=True)) / GAIN

        return queries.in_blocks(answer, n_classes)


def _belief(is_right: np.ndarray, n_classes: int) -> float:
    """From 0 to 1: whether the names are of use, given which labels they got right."""
    if not len(is_right):
        return 1.0
    accuracies = _SKILLS + (1 - _SKILLS) / n_classes
    logs = is_right.sum() * np.log(accuracies) + (~is_right).sum() * np.log(1 - accuracies)
    usefulness = np.minimum(_SKILLS / 0.6, 1) ** 2
    return float(softmax(logs) @ usefulness) + 1e-3


def _smoothed(walk: sparse.csr_array, values: np.ndarray) -> np.ndarray:
    smoothed = values
    for _ in range(_STEPS):
        smoothed = _RESTART * values + (1 - _RESTART) * step(walk, smoothed, values)
    return smoothed
