import json
import threading
import time
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest


class Person:
    """Sends a server what the script would."""

    def __init__(self, url, by):
        self.url, self.by = url, by

    def fetch(self, url, body=None, **headers):
        request = Request(url, body, {"Content-Type": "application/json"} | headers)
        try:
            with build_opener(ProxyHandler({})).open(request, timeout=60) as response:
                return response.status, response.read()
        except HTTPError as error:
            with error:
                return error.code, error.read()

    def send(self, action, **more):
        body = json.dumps({"action": action, "by": self.by, **more}).encode()
        return json.loads(self.fetch(f"{self.url}api", body)[1])

    def look(self):
        """The view, once the rows have been chosen."""
        while not (view := self.send("next"))["row"] and view["busy"]:
            time.sleep(0.01)
        return view

    def answer(self, truth):
        """Give the next row its class, and return the row."""
        row = self.look()["row"]["at"]
        assert "error" not in self.send("label", row=row, name=str(truth[row]), new=True)
        return row

    def undo(self):
        last = self.send("next")["last"]
        return self.send("undo", row=last["at"], number=last["number"])


@pytest.fixture
def person():
    return Person


@pytest.fixture
def hold_up(monkeypatch):
    """Make a method as slow as a large fit: it waits until the returned function is called."""
    event = threading.Event()

    def patch(owner, name):
        method = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: (event.wait(60), method(*a, **k))[1])
        return event.set

    yield patch
    event.set()


@pytest.fixture
def serve():
    """Start servers on the loopback address, and stop them after the test."""
    servers = []

    def start(campaign, **options):
        servers.append(campaign.serve(block=False, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()
