"""One person labelling a campaign, a row at a time. The widget only shows it."""

from collections import deque
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from .._base.options import check_count
from .._report.details import as_text, read_details
from .._report.thumbnails import Thumbnails

_KEYS = 9  # The digits 1 to 9.
_LIKELIEST = 5  # Of many classes. More would be slower to read than to search.
_IMAGE_SIDE = 320


@dataclass(frozen=True)
class Question:
    """A row's position, and its classes' chances as they stood when it was chosen."""

    position: int
    chances: dict[Hashable, float]


class Interview:
    """Asks for an open audit's rows, and then for suggestions. It keeps no label of its own."""

    def __init__(
        self, campaign: Any, text: Any, images: Any, data: Any, classes: Any, batch_size: int
    ) -> None:
        check_count("batch_size", batch_size)
        if isinstance(classes, str) or not isinstance(classes, Iterable | None):
            raise TypeError(f"classes must be a list of classes; got {classes!r}.")
        source = campaign._as_source()
        self._campaign, self._batch_size = campaign, batch_size
        self._details, self._n_described = read_details(source, text, data), len(source.graph.nodes)
        self._images = None if images is None else Thumbnails.read(images, source.graph.nodes)
        self._classes: list[Any] = [] if classes is None else list(dict.fromkeys(classes))
        self._queue: deque[Question] = deque()
        self._answered: list[tuple[Question, Any]] = []  # With the label, or None for a skip.
        self.advance()

    def choose(self, code: int) -> None:
        """Give the row the class at this place in the view's ``classes``."""
        self._answer(self._classes[code])

    def name(self, text: str) -> None:
        """Give the row a class by its name. It may be new."""
        text = text.strip()
        if not text:
            raise ValueError("A class needs a name.")
        are_numbers = self._classes and all(isinstance(name, Integral) for name in self._classes)
        new = int(text) if are_numbers and text.removeprefix("-").isdecimal() else text
        self._answer(next((name for name in self._classes if str(name) == text), new))

    def skip(self) -> None:
        """Set the row aside."""
        self._campaign.skip([self._row(self._queue[0])])
        self._answered.append((self._queue.popleft(), None))

    def undo(self) -> None:
        """Ask for the last row again, and withdraw its label unless it was corrected since."""
        question, label = self._answered[-1]
        if label is not None and self._campaign._record.given.get(question.position) == label:
            self._campaign.label({self._row(question): None})
        self._answered.pop()
        self._queue.appendleft(question)

    def advance(self) -> None:
        """Pass the rows that were answered elsewhere, and get more when none is left."""
        record = self._campaign._record
        done = record.labeled | record.skipped
        self._queue = deque(question for question in self._queue if not done[question.position])
        if len(record.pending) and not (self._queue and record.audited[self._queue[0].position]):
            self._queue = deque(Question(position, {}) for position in record.pending.tolist())
        elif self._queue:
            return
        else:
            self._queue = deque(self._suggestions())
        self._standing = self._campaign._table()

    def view(self) -> dict[str, Any]:
        """What to show now, as JSON."""
        record = self._campaign._record
        self._classes = list(dict.fromkeys([*self._classes, *record.given.values()]))
        view = {
            "classes": list(map(str, self._classes)),
            "labels": len(record.given),
            "left": len(self._queue),
            "standing": [row for row in self._standing.rows if row[0] not in ("rows", "labels")],
            "advice": " ".join(self._standing.notes),
            "last": None,
            "row": None,
        }
        if self._answered:
            question, label = self._answered[-1]
            verdict = "skipped" if label is None else f"labelled {label}"
            view["last"] = f"Row {self._row(question)} was {verdict}."
        if self._queue:
            question = self._queue[0]
            is_audit = bool(record.audited[question.position])
            view |= {"row": str(self._row(question)), "audit": is_audit}
            # A hint would draw the auditor towards the prediction that is being judged.
            view["buttons"] = self._buttons({} if is_audit else question.chances)
            view |= self._describe(question.position)
        return view

    def _answer(self, label: Any) -> None:
        question = self._queue[0]
        self._campaign.label({self._row(question): label})
        if question.position not in self._campaign._record.given:
            raise ValueError(f"{label!r} marks a row without a label, so it cannot be a class.")
        self._answered.append((self._queue.popleft(), label))

    def _row(self, question: Question) -> Hashable:
        return self._campaign._record.pool.graph.nodes[question.position]

    def _suggestions(self) -> list[Question]:
        record = self._campaign._record
        n_free = int((~(record.labeled | record.skipped | record.audited)).sum())
        positions = record.pool.positions(self._campaign.suggest(min(self._batch_size, n_free)))
        if (prediction := self._campaign._as_source().prediction) is None:
            return [Question(position, {}) for position in positions]
        classes = prediction.labels.classes.tolist()
        found = prediction.values_at(np.asarray(positions, dtype=int)).tolist()
        return [
            Question(position, dict(zip(classes, values, strict=True)))
            for position, values in zip(positions, found, strict=True)
        ]

    def _buttons(self, chances: dict[Hashable, float]) -> list[tuple[int, float | None]]:
        """Classes' places and chances: the likeliest, and then those too new to have a chance."""
        found = [(code, chances.get(name)) for code, name in enumerate(self._classes)]
        rated = sorted((pair for pair in found if pair[1] is not None), key=lambda p: -(p[1] or 0))
        unrated = [pair for pair in found if pair[1] is None]
        if len(found) <= _KEYS:
            return rated + unrated
        return rated[:_LIKELIEST] + unrated[_LIKELIEST - _KEYS :] if rated else []

    def _describe(self, position: int) -> dict[str, Any]:
        if position >= self._n_described:  # It was added after the widget was made.
            return {}
        text, at = self._details.text, np.array([position])
        columns = [(name, as_text(c.take(at)[0])) for name, c in self._details.columns.items()]
        try:
            image = self._images and self._images.uri(position, _IMAGE_SIDE)
        except ValueError as error:  # One bad file must not end the labelling.
            image, columns = None, [("image", str(error)), *columns]
        return {"text": text and as_text(text.take(at)[0]), "image": image, "columns": columns}
