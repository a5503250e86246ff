"""The screen in a browser. Importing this module imports Starlette and uvicorn."""

import json
import re
import secrets
import socket
import threading
from contextlib import suppress
from importlib.resources import files
from ipaddress import ip_address
from urllib.parse import urlsplit

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from .session import Session

_LARGEST_REQUEST = 16_384  # Bytes. A message holds a few names.
_FILES = {
    "": ("page.html", "text/html"),
    "page.js": ("page.js", "text/javascript"),
    "screen.js": ("screen.js", "text/javascript"),
    "screen.css": ("screen.css", "text/css"),
}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",  # The address holds the secret.
    "X-Content-Type-Options": "nosniff",
}


class Server:
    """A running screen, at `url`, until `stop` is called or the program ends."""

    def __init__(self, session: Session, host: str, port: int, secret: str | None) -> None:
        secret = secrets.token_urlsafe(24) if secret is None else secret
        if not isinstance(secret, str) or not re.fullmatch(r"[A-Za-z0-9_-]{16,}", secret):
            raise ValueError("secret must be at least 16 letters, digits, hyphens or underscores.")
        listener = listen(host, port)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or replies lag 40 ms.
        address, self.port = listener.getsockname()[:2]
        host = socket.gethostname() if ip_address(address).is_unspecified else host
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.port}/{secret}/"
        app = _application(session, secret)
        self._server = uvicorn.Server(
            uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=2)
        )
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def __repr__(self) -> str:
        return f"<The labelling screen at {self.url}>"

    def wait(self) -> None:
        """Serve until Ctrl+C, or until a notebook's kernel is interrupted."""
        with suppress(KeyboardInterrupt):
            while self._thread.is_alive():
                self._thread.join(0.5)  # Windows cannot interrupt a wait that has no end.
        self.stop()

    def stop(self) -> None:
        """Finish the requests in hand, and close the port."""
        self._server.should_exit = True
        self._thread.join()


def listen(host: str, port: int) -> socket.socket:
    """Open a port, or say why that cannot be done."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise OSError(f"Cannot listen on {host}, port {port}: {error}") from error


def _application(session: Session, secret: str) -> Starlette:
    async def respond(request: Request) -> Response:
        given, _, name = request.path_params["path"].partition("/")
        if not secrets.compare_digest(given.encode(errors="replace"), secret.encode()):
            return _refusal(403, "This link is wrong or out of date. Ask for the current one.")
        if request.method != "POST":  # These files hold no data, so any page may link to them.
            if request.path_params["path"] == secret:
                return Response(status_code=308, headers={"Location": f"{secret}/"})
            if name not in _FILES:
                return _refusal(404, "There is no such page.")
            content = (files(__package__) / "static" / _FILES[name][0]).read_bytes()
            return Response(content, 200, _HEADERS, _FILES[name][1])
        headers = request.headers
        is_foreign = "origin" in headers and urlsplit(headers["origin"]).netloc != headers["host"]
        # A browser lets no other site send JSON without our leave, which we never give.
        if is_foreign or not headers.get("content-type", "").startswith("application/json"):
            return _refusal(403, "Only the screen's own page may send messages.")
        size = headers.get("content-length")
        if size is None or "transfer-encoding" in headers or int(size) > _LARGEST_REQUEST:
            return _refusal(413, f"A message must state its size, at most {_LARGEST_REQUEST:,}.")
        try:
            message = await request.json()
        except (ValueError, RecursionError):
            return _refusal(400, "A message must be JSON.")
        reply = await run_in_threadpool(session.reply, message)
        status = 400 if "error" in reply else 200
        return Response(json.dumps(reply), status, _HEADERS, "application/json")

    return Starlette(routes=[Route("/{path:path}", respond, methods=["GET", "POST"])])


def _refusal(status: int, reason: str) -> Response:
    return Response(reason, status, _HEADERS | {"Connection": "close"}, "text/plain")
