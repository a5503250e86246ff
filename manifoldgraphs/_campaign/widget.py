"""An `Interview` in a notebook. Importing this module imports anywidget."""

from importlib.resources import files
from typing import Any

import anywidget
import traitlets

from .interview import Interview

_STATIC = files(__package__) / "static"


class LabelWidget(anywidget.AnyWidget):
    """Shows the `view`. The browser sends back an action, and the turn that it answers."""

    _esm = (_STATIC / "widget.js").read_text(encoding="utf-8")
    _css = (_STATIC / "widget.css").read_text(encoding="utf-8")
    view = traitlets.Dict().tag(sync=True)

    def __init__(self, interview: Interview) -> None:
        super().__init__(view=interview.view() | {"turn": 0})
        self._interview = interview
        self.on_msg(self._receive)

    def __repr__(self) -> str:
        return "<A widget for labelling: it shows in a running notebook>"

    def _receive(self, _widget: Any, message: dict[str, Any], _buffers: Any) -> None:
        interview, turn, error = self._interview, self.view["turn"], None
        if message["turn"] != turn:  # A second click, which must not label the next row.
            return
        try:
            match message:
                case {"action": "choose", "code": code}:
                    interview.choose(code)
                case {"action": "name", "text": text}:
                    interview.name(text)
                case {"action": "skip"}:
                    interview.skip()
                case {"action": "undo"}:
                    interview.undo()
            if message["action"] != "undo":
                interview.advance()
        except Exception as cause:  # A notebook would hide it in a log, and the person go on.
            error = str(cause) or type(cause).__name__
        self.view = interview.view() | {"turn": turn + 1, "error": error}
