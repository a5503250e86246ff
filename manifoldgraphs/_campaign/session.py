"""A labelling session: what each person sees, and what their keys do. It keeps no answer itself."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Protocol

from .._networkx.source import Source
from .._utils.options import check_count
from .display import RowDisplay

_PICTURE_SIDE, _THUMBNAIL_SIDE = 640, 64
_PAGE = 30  # Rows in a list of answers.
_LONGEST_NAME = 200
_PATIENCE = 0.15  # Seconds to wait for rows, before the screen is told to come back.
_IDLE = 3.0  # Seconds before a campaign that had no row is asked again.


class Desk(Protocol):
    """What a campaign knows without a fit. Changes go through the campaign's public methods."""

    @property
    def data(self) -> Any:
        """The table that the campaign was given, or None."""

    @property
    def source(self) -> Source:
        """The rows' names and attributes."""

    def ask(self, n: int, by: str, wait: bool) -> list[Any]:
        """Rows' names for a person. Unless it may `wait`, it waits only for the very first fit."""

    def positions(self, rows: Iterable[Any]) -> list[int]:
        """Where the rows of some names stand."""

    def classes(self) -> list[Any]:
        """The declared classes, and then the others by first use."""

    def answers(self, by: str) -> dict[int, Any]:
        """A person's answers, oldest first, with None for a skip."""

    def ties(self) -> dict[int, dict[Any, Any]]:
        """Each person's answer, for the rows that have no majority."""

    def chances(self, position: int) -> dict[Any, float] | None:
        """The classes' chances at the last fit, or None for an audit's row."""

    def wanted(self, position: int, by: str) -> bool:
        """Whether a row that a person was given still needs their answer."""

    def standing(self) -> tuple[str, int, int | None, list[str]]:
        """The stage, the answers so far and to come, and sentences. The first names the stage."""


@dataclass
class Queue:
    """One person's next rows, and the thread that is fetching more."""

    rows: list[int] = field(default_factory=list)
    fetch: threading.Thread | None = None
    idle_until: float = 0.0
    error: str | None = None


class Session:
    """Replies to the script's messages, from any number of people and threads.

    A message names its row and its class, so one that comes twice counts once.
    """

    def __init__(
        self,
        campaign: Any,
        desk: Desk,
        text: Any,
        images: Any,
        data: Any,
        classes: Any,
        batch_size: int,
    ) -> None:
        check_count("batch_size", batch_size)
        if isinstance(classes, str) or not isinstance(classes, Iterable | None):
            raise TypeError(f"classes must be a list of classes; got {classes!r}.")
        self._campaign, self._desk, self._batch_size = campaign, desk, batch_size
        if data is None and (isinstance(text, str) or (text is None and images is None)):
            data = desk.data
        self._display = RowDisplay(desk.source, text, images, data)
        self._offered = [] if classes is None else list(classes)
        self._queues: defaultdict[str, Queue] = defaultdict(Queue)
        self._lock = threading.Lock()

    def reply(self, message: Any) -> dict[str, Any]:
        """Do what a message asks. The reply has an ``error`` unless that was done."""
        try:
            return self._reply(message)
        except Exception as error:  # In a log, nobody would see it, and the person would go on.
            return {"error": str(error) or type(error).__name__}

    def _reply(self, message: Any) -> dict[str, Any]:
        if not isinstance(message, dict):
            raise TypeError("A message must be a JSON object.")
        campaign, by = self._campaign, _checked(message.get("by"), "A person")
        match message:
            case {"action": "next"}:
                pass
            case {"action": "label", "row": at, "name": name, "new": bool(may_be_new)}:
                campaign.label({self._name(at): self._class(name, may_be_new)}, by=by)
            case {"action": "skip", "row": at}:
                campaign.skip([self._name(at)], by=by)
            case {"action": "undo", "row": at}:
                campaign.label({self._name(at): None}, by=by)
                with self._lock:
                    queue = self._queues[by]
                    queue.rows = list(dict.fromkeys([at, *queue.rows]))
                return self._view(by, at)
            case {"action": "rename", "old": old, "name": name}:
                self._rename(old, name)
            case {"action": "open", "row": at}:
                return self._view(by, at)
            case {"action": "answers", "query": str(query)}:
                answers = reversed(self._desk.answers(by).items())
                return self._list(((at, _verdict(label)) for at, label in answers), query)
            case {"action": "ties", "query": str(query)}:
                ties = self._desk.ties().items()
                return self._list(((at, _votes(votes)) for at, votes in ties), query)
            case {"action": "download"}:
                return {"csv": self._display.csv(campaign.result())}
            case _:
                raise ValueError("The screen sends no such message.")
        if message["action"] != "next":
            self._queues[by].idle_until = 0
        return self._view(by, self._next(by))

    def _name(self, position: Any) -> Any:
        nodes = self._desk.source.graph.nodes
        if type(position) is not int or not 0 <= position < len(nodes):
            raise ValueError(f"There is no row {position!r}.")
        return nodes[position]

    def _classes(self) -> dict[str, Any]:
        return {str(name): name for name in [*self._offered, *self._desk.classes()]}

    def _class(self, text: Any, may_be_new: bool) -> Any:
        classes = self._classes()
        if isinstance(text, str) and text in classes:
            return classes[text]
        text = _checked(text, "A class")
        if not may_be_new:
            raise ValueError(f"The class “{text}” was renamed or removed. Choose again.")
        are_numbers = classes and all(isinstance(name, Integral) for name in classes.values())
        is_number = are_numbers and text.removeprefix("-").isdecimal()
        return classes.get(text, int(text) if is_number else text)

    def _rename(self, old: Any, name: Any) -> None:
        classes = self._classes()
        if old not in classes and name in classes:  # A retry.
            return
        old, new = self._class(old, False), self._class(name, True)
        if old in self._desk.classes():
            self._campaign.rename({old: new})
        self._offered = [new if each == old else each for each in self._offered]

    def _next(self, by: str) -> int | None:
        """A person's next row. More are fetched while they work, so that nobody waits for a fit."""
        with self._lock:
            queue = self._queues[by]
            queue.rows = [at for at in queue.rows if self._desk.wanted(at, by)]
            is_low = len(queue.rows) <= self._batch_size // 2
            if is_low and queue.fetch is None and time.monotonic() > queue.idle_until:
                queue.fetch = threading.Thread(target=self._fetch, args=(by, queue), daemon=True)
                queue.fetch.start()
            fetch = queue.fetch
        if fetch and not queue.rows:
            fetch.join(_PATIENCE)
        return next(iter(queue.rows), None)

    def _fetch(self, by: str, queue: Queue) -> None:
        found, queue.error = [], None
        try:
            names = self._desk.ask(self._batch_size, by, wait=False)
            found = self._desk.positions(names)
        except Exception as error:
            queue.error = str(error) or type(error).__name__
        with self._lock:
            # The first row may be on the screen.
            rows = dict.fromkeys([*queue.rows[:1], *found])
            queue.rows, queue.fetch = [at for at in rows if self._desk.wanted(at, by)], None
            queue.idle_until = 0 if found else time.monotonic() + _IDLE

    def _view(self, by: str, position: int | None) -> dict[str, Any]:
        desk, queue = self._desk, self._queues[by]
        stage, n_answers, remaining, notes = desk.standing()
        answers, ties = desk.answers(by), desk.ties()
        view: dict[str, Any] = {
            "stage": stage,
            "answers": n_answers,
            "remaining": remaining,
            "notes": [*notes[1:], *filter(None, [queue.error])],
            "classes": list(self._classes()),
            "ties": len(ties),
            "busy": queue.fetch is not None or bool(queue.rows),
            "last": None,
            "row": None,
        }
        if answers:
            last = next(reversed(answers))
            view["last"] = self._describe(last, 0) | {"verdict": _verdict(answers[last])}
        if position is not None:
            row, chances = self._describe(position, _PICTURE_SIDE), desk.chances(position)
            # A hint would draw the auditor towards the prediction that is being judged.
            likely = sorted(chances, key=chances.__getitem__, reverse=True) if chances else []
            own = _verdict(answers[position]) if position in answers else None
            view["row"] = row | {"audit": chances is None, "likely": list(map(str, likely))}
            view["row"] |= {"verdict": own}
        return view

    def _describe(self, position: int, side: int) -> dict[str, Any]:
        name = str(self._name(position))
        return {"at": position, "name": name, **self._display.describe(position, side)}

    def _list(self, verdicts: Iterable[tuple[int, str]], query: str) -> dict[str, Any]:
        found: list[dict[str, Any]] = []
        words = query.casefold().split()
        for position, verdict in verdicts:
            row = self._describe(position, 0)
            cells = [row["name"], verdict, row["text"] or "", *(c for _, c in row["columns"])]
            if all(word in " ".join(cells).casefold() for word in words):
                if len(found) == _PAGE:
                    return {"rows": found, "more": True}
                found.append(self._describe(position, _THUMBNAIL_SIDE) | {"verdict": verdict})
        return {"rows": found, "more": False}


def _checked(name: Any, owner: str) -> str:
    if not isinstance(name, str) or not 0 < len(name.strip()) <= _LONGEST_NAME:
        raise ValueError(f"{owner} needs a name of 1 to {_LONGEST_NAME} characters.")
    return name.strip()


def _verdict(label: Any) -> str:
    return "a skip" if label is None else f"“{label}”"


def _votes(votes: dict[Any, Any]) -> str:
    return ", ".join(f"{person or 'unnamed'}: “{label}”" for person, label in votes.items())
