"""The work list as metrics."""

import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Event, Lock, Thread

from fastapi import FastAPI

from hearank.core import HearankError, NotEnoughDataError, Subject, warn
from hearank.publish.metrics import action_metrics
from hearank.queries.actions import list_actions
from hearank.settings import Settings
from hearank.web.context import read_for


@dataclass
class ActionMetrics:
    """From the answer of /v1/actions. They are made ahead, since a scrape cannot wait for a large fleet's."""

    app: FastAPI
    text: bytes = b""
    problem: str = ""  # why they are not up to date, if they are not
    _of: object = None
    _refreshing: Lock = field(default_factory=Lock)

    @contextmanager
    def following(self, every_seconds: float) -> Iterator[None]:
        stopped = Event()

        def follow() -> None:
            took = 0.0
            # A store that never stops changing keeps the server busy for half of the time at most.
            while not stopped.wait(max(every_seconds, took)):
                began = time.monotonic()
                self.refresh()
                took = time.monotonic() - began

        Thread(target=follow, name="action metrics", daemon=True).start()
        try:
            yield
        finally:
            stopped.set()

    def refresh(self) -> None:
        """On a failure the last ones stay, so that an alert does not end for want of an answer."""
        with self._refreshing:  # a request that has changed something calls this too
            self._refresh()

    def _refresh(self) -> None:
        began = time.time()
        try:
            work = read_for(self.app, list_actions)
        except NotEnoughDataError:
            work = None
        except (HearankError, OSError) as error:
            if str(error) != self.problem:
                warn("actions.failing", Subject("task", "actions"), f"The work list was not made: {error}")
            self.problem = str(error)
            return
        if work is not self._of:
            self.text, self._of = action_metrics(work, page_address(self.app.state.watcher.settings), began), work
        self.problem = ""


def page_address(settings: Settings) -> str:
    serve = settings.serve
    host = socket.gethostname() if serve.host in ("0.0.0.0", "::") else serve.host
    scheme = "https" if serve.tls_cert_file else "http"
    return settings.report.url or f"{scheme}://{f'[{host}]' if ':' in host else host}:{serve.port}/"
