"""A labelling session: it replies to the screen's messages, and keeps no answer itself."""

from base64 import b64encode
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple, get_args

from .._networkx.source import Source
from .._utils.options import check_count
from . import views
from .answers import Label, Person, plain_name
from .asking import Stage
from .display import RowDisplay
from .engine import Engine
from .menu import Menu, storable
from .queues import Queue
from .reading import read_descriptions
from .state import State
from .status import Standing, skips_note, standing
from .steps import Intent, skip_step, undo_step
from .store import FileStore

if TYPE_CHECKING:
    from .campaign import Campaign

Json = dict[str, object]

_PICTURE_SIDE = 640
_THUMBNAIL_SIDE = 64
_PAGE = 30  # Rows in a list.
_LONGEST_NAME = 200


class Shown(NamedTuple):
    """What the user wants shown of each row, in place of the campaign's own rows."""

    text: object
    images: object
    data: object


class Download(NamedTuple):
    """A file for the browser to save."""

    name: str
    content: bytes


class Session:
    """Replies to the script's messages, from any number of people and threads.

    A message that comes twice counts once, even if its row has been asked again meanwhile.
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
        descriptions = engine.descriptions | read_descriptions(classes)
        self._menu = Menu([] if classes is None else classes, descriptions)
        self._queues: dict[str, Queue] = {}
        self._last_messages: dict[str, object] = {}

    def reply(self, message: object) -> Json:
        """Do what a message asks. The reply has an ``error`` unless that was done."""
        try:
            return self._reply(message)
        except Exception as error:  # In a log, nobody would see it, and the person would go on.
            is_refusal = isinstance(error, ValueError)
            return {"error": str(error) or type(error).__name__, "refused": is_refusal}

    def _reply(self, message: object) -> Json:
        if not isinstance(message, dict):
            raise TypeError("A message must be a JSON object.")
        by = _checked(message.get("by"), "A person")
        match message:
            case {"action": "next"}:
                return self._view(by, self._queue(by).first())
            case {"action": "look"}:
                return self._look(by, message.get("seen"), bool(message.get("has_row")))
            case {"action": "open", "row": row}:
                return self._view(by, self._position(row), message.get("among"))
            case {"action": "label" | "skip", "row": row}:
                return self._choose(by, self._position(row), message)
            case {"action": "undo", "row": row}:
                return self._undo(by, row, message.get("number"))
            case {"action": "rename", "old": str(old), "name": name}:
                return self._rename(by, old, _checked(name, "A class"), bool(message.get("merge")))
            case {"action": "answers" | "ties" | "skipped" | "rows" as which, "query": str(query)}:
                return self._list(by, which, query)
            case {"action": "download"}:
                return _as_json(self._download())
            case {"action": "report", "examples": bool(examples)}:
                page = self._campaign._report_page(examples, self._display)
                return _as_json(Download("report.html", page.encode()))
        raise ValueError("The screen sends no such message.")

    def _queue(self, by: str) -> Queue:
        return self._queues.setdefault(plain_name(by), Queue(self._engine, by, self._batch_size))

    def _position(self, row: object) -> int:
        if type(row) is not int or not 0 <= row < len(self._engine.dataset.nodes):
            raise ValueError(f"There is no row {row!r}.")
        return row

    def _choose(self, by: str, position: int, message: Json) -> Json:
        """Take a class or a skip, and show the next row."""
        with self._engine.reading() as state:
            if "id" not in message or message["id"] != self._last_messages.get(plain_name(by)):
                self._store_choice(state, by, position, message)
                self._last_messages[plain_name(by)] = message.get("id")
            later_skips = [at for at in state.skippers if at > position]
        queue = self._queue(by)
        queue.wake()
        if message.get("among") == "skipped" and later_skips:
            return self._view(by, min(later_skips), "skipped")
        return self._view(by, queue.first())

    def _store_choice(self, state: State, by: str, position: int, message: Json) -> None:
        intent = _intent(message.get("intent", "answer"))
        if message["action"] == "skip":
            with self._engine.writing() as (state, write):
                write(skip_step(state, position, state.person(by), intent))
            return
        text = message.get("name")
        if isinstance(text, str) and not message.get("new"):
            name = self._menu.existing(state, text)
        else:
            name = self._menu.typed(state, _checked(text, "A class"))
        self._engine.choose(position, storable(state, name), by, intent)

    def _undo(self, by: str, row: object, number: object) -> Json:
        """Take back the last deed on a row, or for None the last rename, if it has this number."""
        position = None if row is None else self._position(row)
        among = None
        with self._engine.writing() as (state, write):
            key = None if position is None else state.dataset.keys[position]
            deed = state.deeds.last(state.person(by), key)
            if deed is not None and number in (None, deed.number):
                write(undo_step(state, deed))
                among = "ties" if deed.step.action == "settle" else None
        queue = self._queue(by)
        queue.wake()
        if position is None:
            return self._view(by, queue.first())
        queue.put_back(position)
        return self._view(by, position, among)

    def _rename(self, by: str, old_text: str, new_text: str, may_merge: bool) -> Json:
        """Rename a class. If the new name is taken, the reply asks whether to ``merge``."""
        with self._engine.writing() as (state, write):
            classes = self._menu.classes(state)
            if old_text in classes:
                old = classes[old_text]
                new = storable(state, self._menu.typed(state, new_text, but=old))
                merges = new != old and (str(new) in classes or state.is_named(new))
                if merges and not may_merge:
                    return {"merge": str(new)}
                if new != old:
                    details = {"classes": ((old, new),), "merges": merges}
                    write(state.step("rename", author=by, details=details))
            elif new_text not in classes:  # Otherwise the message has come twice.
                raise ValueError(f"The class “{old_text}” was renamed or removed meanwhile.")
        queue = self._queue(by)
        queue.wake()
        return self._view(by, queue.first())

    def _look(self, by: str, n_steps_seen: object, has_row: bool) -> Json:
        """What colleagues have changed, for a screen that stays on its row."""
        with self._engine.reading() as state:
            if n_steps_seen == len(state.steps):
                return {}
            now = standing(state, self._engine.plan, self._engine.predictor.last)
            return self._overview(state, now, state.person(by), has_row)

    def _view(self, by: str, position: int | None, among: object = None) -> Json:
        """The whole screen. `among` names the list from which the row was opened."""
        queue = self._queue(by)
        is_busy = queue.is_busy
        said: Json = {}
        with self._engine.reading() as state:
            person = state.person(by)
            now = standing(state, self._engine.plan, self._engine.predictor.last)
            view = self._overview(state, now, person, position is not None or is_busy)
            view |= {"busy": is_busy, "row": None, "last": self._last(state, person, position)}
            if position is not None:
                said = self._said_of(state, now.stage, person, position, among)
            elif queue.error:
                view["wait"] = f"The next rows could not be chosen: {queue.error}"
            elif not is_busy or now.stage == "done":
                view["wait"] = views.why_no_row(state, now.stage, self._engine.plan, person)
        if position is not None:  # A picture takes time, so the state is no longer locked.
            view["row"] = self._describe(position, _PICTURE_SIDE) | said
        return view

    def _overview(self, state: State, now: Standing, by: Person, has_row: bool) -> Json:
        """All of the screen but its row."""
        find = state.settings.find
        return {
            "seen": len(state.steps),
            "stage": now.stage,
            **views.heading(state, now.stage, self._engine.plan, has_row)._asdict(),
            "answers": now.n_answers,
            "remaining": now.remaining,
            "found": None if find is None else state.counts[find],
            "notes": views.readable(now.notes),
            "ties": len(views.disputed_rows(state, by)),
            "skipped": len(state.skippers),
            "skips_matter": now.stage != "done" and skips_note(state) is not None,
            "recheck": state.settings.recheck,
            "on_disk": isinstance(self._engine.store, FileStore),
            **self._menu.describe(state),
        }

    def _said_of(
        self, state: State, stage: Stage, by: Person, position: int, among: object
    ) -> Json:
        intent = views.intent_of(state, position, by, wants_to_settle=among == "ties")
        return {
            "intent": intent,
            "among": among,
            "likely": views.hints(state, stage, self._engine.predictor.last, position),
            "verdict": views.own_verdict(state, position, by),
            "came_as": views.starting_label(state, position, by, views.is_checking(state)),
            "votes": views.votes(state, position) if intent == "settle" else None,
        }

    def _last(self, state: State, by: Person, on_screen: int | None) -> Json | None:
        """The deed that an undo would take back."""
        for deed in reversed(state.deeds.of(by)):
            last: Json = {"number": deed.number, "action": deed.step.action}
            if deed.step.action == "rename":
                last |= {"at": None, "is_final": deed.step.details["merges"]}
                return last | {"verdict": views.deed_in_words(deed, is_blind=False)}
            [position] = state.dataset.locate([deed.key]).tolist()
            if position >= 0:
                verdict = views.deed_in_words(deed, is_blind=position == on_screen)
                return last | self._describe(position, 0) | {"verdict": verdict}
        return None

    def _describe(self, position: int, side: int) -> Json:
        name = str(self._engine.dataset.nodes[position])
        return {"at": position, "name": name, **self._display.describe(position, side)._asdict()}

    def _list(self, by: str, which: str, query: str) -> Json:
        with self._engine.reading() as state:
            lines = views.lines(state, which, state.person(by))
        for word in query.casefold().split():
            lines = [line for line in lines if self._holds(line, word)]
        rows = [
            self._describe(position, _THUMBNAIL_SIDE) | {"verdict": verdict}
            for position, verdict in lines[:_PAGE]
        ]
        return {"rows": rows, "more": len(lines) > _PAGE}

    def _holds(self, line: views.Line, word: str) -> bool:
        return word in line.verdict.casefold() or word in self._display.searched_text(line.position)

    def _own_csv(self) -> Download:
        # Without the byte order mark, Excel does not read the file as UTF-8.
        text = self._display.csv(self._campaign.result())
        return Download("labels.csv", text.encode("utf-8-sig", errors="replace"))


def _as_json(file: Download) -> Json:
    return {"name": file.name, "content": b64encode(file.content).decode()}


def _checked(name: object, owner: str) -> str:
    if not isinstance(name, str) or not 0 < len(name.strip()) <= _LONGEST_NAME:
        raise ValueError(f"{owner} needs a name of 1 to {_LONGEST_NAME} characters.")
    return name.strip()


def _intent(word: object) -> Intent:
    for intent in get_args(Intent):
        if word == intent:
            return intent
    raise ValueError("The screen sends no such message.")
