"""Refreshing again and again in one process, which keeps what it has loaded."""

import logging
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from hearank.core import Subject, count_of, format_time, now, report, warn
from hearank.core.diagnostics import Repeats
from hearank.core.signals import listen_for_stop
from hearank.settings import Settings
from hearank.store import Store
from hearank.store.prompts import last_prompt
from hearank.tasks.refresh import Refresher
from hearank.tasks.runs import Steps
from hearank.tasks.textfile import BackgroundTextfile

_POLL_SECONDS = 0.2
_REST_SECONDS = 5  # at least, before a refresh that was prompted


def keep_refreshing(
    store: Store, read_settings: Callable[[], Settings], every: timedelta, url: str | None, parent: int | None = None
) -> None:
    """Until SIGTERM or SIGINT, or until the process `parent` has gone. No failure of one refresh ends it."""
    refresher, stop_within = Refresher(store, read_settings(), url, BackgroundTextfile()), listen_for_stop()
    # The figures in a message change from minute to minute, which makes it no news.
    repeats = Repeats(lambda diagnostic: (diagnostic.code, diagnostic.subject))
    for handler in logging.getLogger("hearank").handlers:
        handler.addFilter(repeats)
    failed = 0
    while True:
        began, prompted, steps = time.monotonic(), last_prompt(store, refresher.settings.refresh), Steps()
        # The other tasks read the configuration whenever they start, and lists by two policies must not take turns.
        with steps.attempt("The settings stay as they were. "):
            if (settings := read_settings()) != refresher.settings:
                refresher = Refresher(store, settings, url, refresher.textfile)
        with steps.attempt():
            refresher.refresh()
            refresher.prepare(now())
        report(*steps.failures)
        if failed and not steps.failures:
            repeats.forget("task.failed", "task.recovered")  # a failure that comes back after this is news
            message = f"{format_time(now())} refresh works again, after {count_of(failed, 'failed run')}."
            warn("task.recovered", Subject("task", "refresh"), message)
        failed = failed + 1 if steps.failures else 0
        pause = Pause(began, time.monotonic(), every.total_seconds())
        while True:
            if stop_within(_POLL_SECONDS) or (parent and os.getppid() != parent):
                return
            if pause.is_over(time.monotonic(), prompted=last_prompt(store, refresher.settings.refresh) != prompted):
                break


@dataclass(frozen=True)
class Pause:
    """After a refresh that took from `began` to `ended`. All are in seconds."""

    began: float
    ended: float
    period: float

    def is_over(self, present: float, *, prompted: bool) -> bool:
        """A storm of prompts keeps the process busy for half of the time at most."""
        rested = present - self.ended >= max(_REST_SECONDS, self.ended - self.began)
        return present - self.began >= self.period or (prompted and rested)
