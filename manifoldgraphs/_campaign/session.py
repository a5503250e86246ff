"""A labelling session: what each person sees, and what their keys do. It keeps no answer itself."""

import threading
import time
from base64 import b64encode
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from numbers import Integral
from typing import TYPE_CHECKING, NamedTuple
from zlib import crc32

import numpy as np

from .._networkx.source import Source
from .._utils.options import check_count
from .answers import Label, Person
from .asking import Stage, is_wanted, stage_without_plan
from .display import RowDisplay
from .engine import Engine
from .state import State
from .status import standing

if TYPE_CHECKING:
    from .campaign import Campaign

Json = dict[str, object]

_PICTURE_SIDE = 640
_THUMBNAIL_SIDE = 64
_PAGE = 30  # Rows in a list of answers.
_LONGEST_NAME = 200
_UNHINTED = 5  # One new row in so many has no hint, or its lack would give a repeat away.
_PATIENCE = 0.15  # Seconds to wait for rows, before the screen is told to come back.
_IDLE = 3.0  # Seconds before a campaign that had no row is asked again.


class Shown(NamedTuple):
    """What the user wants shown of each row, in place of the campaign's own rows."""

    text: object
    images: object
    data: object


class Download(NamedTuple):
    """A file for the browser to save."""

    name: str
    content: bytes


class Deed(NamedTuple):
    """A person's answer to a row, or their skip of it, in the screen's words."""

    position: int
    verdict: str


@dataclass
class Queue:
    """One person's next rows, and the thread that is fetching more.

    `last_message` is the id of their last answer's message.
    """

    rows: list[int] = field(default_factory=list)
    fetch: threading.Thread | None = None
    idle_until: float = 0.0
    error: str | None = None
    last_message: object = None


class Session:
    """Replies to the script's messages, from any number of people and threads.

    An answer that comes twice counts once, even if its row has been asked again meanwhile.
    """

    def __init__(
        self,
        campaign: "Campaign",
        engine: Engine,
        shown: Shown,
        classes: Iterable[Label] | None,
        batch_size: int,
        download: Callable[[], Download] | None = None,
    ) -> None:
        check_count("batch_size", batch_size)
        if isinstance(classes, str) or not isinstance(classes, Iterable | None):
            raise TypeError(f"classes must be a list of classes; got {classes!r}.")
        self._campaign = campaign
        self._engine = engine
        self._batch_size = batch_size
        self._download = download or self._own_csv
        text, images, data = shown
        if data is None and (isinstance(text, str) or (text is None and images is None)):
            data = engine.dataset.table
        self._display = RowDisplay(Source(engine.dataset.graph), text, images, data)
        self._offered = [] if classes is None else list(classes)
        self._queues: defaultdict[str, Queue] = defaultdict(Queue)
        self._lock = threading.Lock()

    def reply(self, message: object) -> Json:
        """Do what a message asks. The reply has an ``error`` unless that was done."""
        try:
            return self._reply(message)
        except Exception as error:  # In a log, nobody would see it, and the person would go on.
            return {"error": str(error) or type(error).__name__}

    def _reply(self, message: object) -> Json:
        if not isinstance(message, dict):
            raise TypeError("A message must be a JSON object.")
        campaign = self._campaign
        by = _checked(message.get("by"), "A person")
        match message:
            case {"action": "next"}:
                pass
            case {"action": "label", "row": at, "name": name, "new": bool(may_be_new)}:
                queue = self._queues[by]
                if "id" not in message or message["id"] != queue.last_message:
                    campaign.label({self._name(at): self._class(name, may_be_new)}, by=by)
                    queue.last_message = message.get("id")
            case {"action": "skip", "row": at}:
                campaign.skip([self._name(at)], by=by)
            case {"action": "undo", "row": at}:
                self._name(at)
                self._engine.undo(at, by)
                with self._lock:
                    queue = self._queues[by]
                    queue.rows = list(dict.fromkeys([at, *queue.rows]))
                return self._view(by, at)
            case {"action": "rename", "old": old, "name": name}:
                self._rename(old, name)
            case {"action": "open", "row": at}:
                return self._view(by, at)
            case {"action": "answers", "query": str(query)}:
                with self._engine.reading() as state:
                    deeds = _own_deeds(state, by)
                    verdicts = {deed.position: deed.verdict for deed in deeds}
                    latest_first = dict.fromkeys(deed.position for deed in reversed(deeds))
                    shown = [at for at in latest_first if not state.awaits(at, by)]
                return self._list(((at, verdicts[at]) for at in shown), query)
            case {"action": "ties", "query": str(query)}:
                with self._engine.reading() as state:
                    ties = [(at, _votes(state.votes_at(at))) for at in _open_ties(state)]
                return self._list(ties, query)
            case {"action": "download"}:
                file = self._download()
                return {"name": file.name, "content": b64encode(file.content).decode()}
            case _:
                raise ValueError("The screen sends no such message.")
        if message["action"] != "next":
            self._queues[by].idle_until = 0
        return self._view(by, self._next(by))

    def _own_csv(self) -> Download:
        # Without the byte order mark, Excel does not read the file as UTF-8.
        text = self._display.csv(self._campaign.result())
        return Download("labels.csv", text.encode("utf-8-sig", errors="replace"))

    def _name(self, position: object) -> Hashable:
        nodes = self._engine.dataset.nodes
        if type(position) is not int or not 0 <= position < len(nodes):
            raise ValueError(f"There is no row {position!r}.")
        return nodes[position]

    def _classes(self) -> dict[str, Label]:
        """The classes on offer, by their text."""
        return {str(name): name for name in [*self._offered, *self._known_classes()]}

    def _known_classes(self) -> list[Label]:
        with self._engine.reading() as state:
            in_ties = (answer.label for at in state.tied for answer in state.answers_at(at))
            return list(dict.fromkeys([*state.classes, *in_ties]))

    def _still_wanted(self, positions: Iterable[int], by: str) -> list[int]:
        with self._engine.reading() as state:
            if stage_without_plan(state) == "done":
                return []
            now = datetime.now(UTC)
            return [at for at in positions if is_wanted(state, at, by, now)]

    def _class(self, text: object, may_be_new: bool) -> Hashable:
        classes = self._classes()
        if isinstance(text, str) and text in classes:
            return classes[text]
        text = _checked(text, "A class")
        if not may_be_new:
            raise ValueError(f"The class “{text}” was renamed or removed. Choose again.")
        are_numbers = classes and all(isinstance(name, Integral) for name in classes.values())
        is_number = are_numbers and text.removeprefix("-").isdecimal()
        return classes.get(text, int(text) if is_number else text)

    def _rename(self, old: object, name: object) -> None:
        classes = self._classes()
        if old not in classes and name in classes:  # A retry.
            return
        old = self._class(old, may_be_new=False)
        new = self._class(name, may_be_new=True)
        if old in self._known_classes():
            self._campaign.rename({old: new})
        self._offered = [new if each == old else each for each in self._offered]

    def _next(self, by: str) -> int | None:
        """A person's next row. More are fetched while they work, so that nobody waits for a fit."""
        with self._lock:
            queue = self._queues[by]
            queue.rows = self._still_wanted(queue.rows, by)
            is_low = len(queue.rows) <= self._batch_size // 2
            if is_low and queue.fetch is None and time.monotonic() > queue.idle_until:
                queue.fetch = threading.Thread(target=self._fetch, args=(by, queue), daemon=True)
                queue.fetch.start()
            fetch = queue.fetch
        if fetch and not queue.rows:
            fetch.join(_PATIENCE)
        return next(iter(queue.rows), None)

    def _fetch(self, by: str, queue: Queue) -> None:
        fetched = []
        queue.error = None
        try:
            fetched = self._engine.ask(self._batch_size, by, wait=False)
        except Exception as error:
            queue.error = str(error) or type(error).__name__
        with self._lock:
            on_screen = queue.rows[:1]
            queue.rows = self._still_wanted(dict.fromkeys(on_screen + fetched), by)
            queue.fetch = None
            queue.idle_until = 0 if fetched else time.monotonic() + _IDLE

    def _view(self, by: str, position: int | None) -> Json:
        queue = self._queues[by]
        engine = self._engine
        with engine.reading() as state:
            now = standing(state, engine.plan, engine.predictor.last)
            deeds = _own_deeds(state, by)
            # What a person said of a row stays hidden while that row is asked again.
            verdicts = {at: verdict for at, verdict in deeds if not state.awaits(at, by)}
            n_ties = len(_open_ties(state))
            is_blind = position is not None and _is_blind(state, now.stage, position)
            recheck = state.settings.recheck
        view: Json = {
            "stage": now.stage,
            "answers": now.n_answers,
            "remaining": now.remaining,
            "notes": now.notes + ([queue.error] if queue.error else []),
            "classes": list(self._classes()),
            "ties": n_ties,
            "recheck": recheck,
            "busy": queue.fetch is not None or bool(queue.rows),
            "last": None,
            "row": None,
        }
        if deeds and deeds[-1].position in verdicts:
            last = deeds[-1]
            view["last"] = self._describe(last.position, 0) | {"verdict": last.verdict}
        if position is not None:
            view["row"] = self._describe(position, _PICTURE_SIDE) | {
                "likely": [] if is_blind else self._likeliest_classes(position),
                "verdict": verdicts.get(position),
            }
        return view

    def _likeliest_classes(self, position: int) -> list[str]:
        """The classes by their chances at the last fit."""
        prediction = self._engine.predictor.last
        if prediction is None or position >= len(prediction.graph.nodes):
            return []
        chances = prediction.values_at(np.array([position]))[0]
        ranked = prediction.labels.classes[np.argsort(-chances, kind="stable")].tolist()
        known = set(self._known_classes())
        return [str(name) for name in ranked if name in known]

    def _describe(self, position: int, side: int) -> Json:
        name = str(self._name(position))
        return {"at": position, "name": name, **self._display.describe(position, side)._asdict()}

    def _list(self, verdicts: Iterable[tuple[int, str]], query: str) -> Json:
        found: list[Json] = []
        words = query.casefold().split()
        for position, verdict in verdicts:
            row = self._display.describe(position, 0)
            cells = [str(self._name(position)), verdict, row.text or ""]
            cells += [cell for _, cell in row.columns]
            if all(word in " ".join(cells).casefold() for word in words):
                if len(found) == _PAGE:
                    return {"rows": found, "more": True}
                found.append(self._describe(position, _THUMBNAIL_SIDE) | {"verdict": verdict})
        return {"rows": found, "more": False}


def _is_blind(state: State, stage: Stage, position: int) -> bool:
    """Whether to hide the likeliest classes, which would draw a person to the label in question."""
    is_unhinted = crc32(str(position).encode()) % _UNHINTED == 0
    is_checking = stage == "audit" or bool(state.own_audits)  # The draw may be yet to come.
    if state.settings.recheck and (is_checking or is_unhinted):
        return True
    return bool(state.n_answers[position] or state.audited[position])


def _open_ties(state: State) -> list[int]:
    """The ties to list with their votes. One that may be asked again must stay blind."""
    if state.settings.recheck:
        return sorted(state.tied.intersection(state.unclear))
    return sorted(state.tied)


def _own_deeds(state: State, by: Person) -> list[Deed]:
    """A person's answers and skips that still stand. The oldest come first."""
    answered: defaultdict[int, list[int]] = defaultdict(list)
    skipped: dict[int, int] = {}
    own_steps = (step for step in state.steps if step.author == by and step.action != "hold")
    entries = ((step, at) for step in own_steps for at in state.dataset.locate(step.rows).tolist())
    for moment, (step, position) in enumerate(entries):
        if step.action == "skip":
            skipped[position] = moment
        elif step.action in ("answer", "label"):
            answered[position].append(moment)
        elif step.action == "undo":
            del answered[position][-1:]

    deeds: dict[int, Deed] = {}
    for position, moment in skipped.items():
        if by in state.skippers.get(position, ()):
            deeds[moment] = Deed(position, "a skip")
    for position in answered.keys() - {-1}:
        # The state knows today's class names, and which answers a correction has replaced.
        own = [answer for answer in state.answers_at(position) if answer.person == by]
        for moment, answer in zip(reversed(answered[position]), reversed(own), strict=False):
            deeds[moment] = Deed(position, f"“{answer.label}”")
    return [deeds[moment] for moment in sorted(deeds)]


def _checked(name: object, owner: str) -> str:
    if not isinstance(name, str) or not 0 < len(name.strip()) <= _LONGEST_NAME:
        raise ValueError(f"{owner} needs a name of 1 to {_LONGEST_NAME} characters.")
    return name.strip()


def _votes(votes: dict[Person, Label]) -> str:
    return ", ".join(f"{person or 'unnamed'}: “{label}”" for person, label in votes.items())
