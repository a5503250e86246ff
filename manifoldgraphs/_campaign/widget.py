"""The screen in a notebook. Importing this module imports anywidget."""

from importlib.resources import files
from typing import Any

import anywidget
import traitlets

from .session import Session

_STATIC = files(__package__) / "static"


class LabelWidget(anywidget.AnyWidget):
    """Carries the script's messages to a `Session`, and its replies back."""

    _esm = (_STATIC / "screen.js").read_text(encoding="utf-8")
    _css = (_STATIC / "screen.css").read_text(encoding="utf-8")
    by = traitlets.Unicode(allow_none=True).tag(sync=True)

    def __init__(self, session: Session, by: str | None) -> None:
        super().__init__(by=by)
        self._session = session
        self.on_msg(self._receive)

    def __repr__(self) -> str:
        return "<A widget for labelling: it shows in a running notebook>"

    def _receive(self, _widget: Any, envelope: dict[str, Any], _buffers: Any) -> None:
        self.send({"id": envelope["id"], "reply": self._session.reply(envelope["message"])})
