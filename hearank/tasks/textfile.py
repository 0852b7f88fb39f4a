"""The metrics as a file, for a site that has node-exporter and no server."""

import time
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass

from hearank.core import NotEnoughDataError, now, write_for_all
from hearank.core.executors import in_background
from hearank.domain.risk_list import RiskList
from hearank.domain.tasks import TaskStatus
from hearank.publish.metrics import (
    action_metrics,
    list_metrics,
    load_metrics,
    page_metrics,
    source_metrics,
    task_metrics,
)
from hearank.queries.actions import list_actions
from hearank.queries.sources import down_sources
from hearank.settings import Settings
from hearank.store import Store
from hearank.tasks.ranking import REPORT_FILE, published_directory
from hearank.tasks.runs import Steps


def write_textfile(store: Store, settings: Settings, risks: RiskList, statuses: Mapping[str, TaskStatus]) -> None:
    """A work list that cannot be made costs no other metric. It is raised at the end."""
    if not settings.sync.textfile:
        return
    with Steps() as steps:
        work, began = None, time.time()
        with steps.attempt("The work list was not made: "), suppress(NotEnoughDataError):
            work = list_actions(store, settings)
        statuses = {**statuses, "actions": TaskStatus(None, bool(steps.failures))}
        metrics = list_metrics(risks) + load_metrics(risks.is_fallback) + task_metrics(statuses)
        page = settings.report.url or (published_directory(store, settings) / REPORT_FILE).absolute().as_uri()
        metrics += page_metrics(page) + action_metrics(work, page, began)
        write_for_all(settings.sync.textfile, metrics + source_metrics(down_sources(store, settings, now())))


@dataclass
class BackgroundTextfile:
    """For a process that stays. A large fleet's work list takes seconds, for which no refresh may wait."""

    _writing: Future[None] | None = None

    def write(self, store: Store, settings: Settings, risks: RiskList, statuses: Mapping[str, TaskStatus]) -> None:
        """It skips its turn while the last write goes on, and raises what that one raised."""
        last = self._writing
        if last and not last.done():
            return
        self._writing = in_background(write_textfile, store, settings, risks, statuses)
        if last:
            last.result()
