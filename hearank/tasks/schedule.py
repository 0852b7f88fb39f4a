"""Refreshes, ingest and the nightly run on a timetable, for machines without cron.

Each task is a process of its own. Its memory goes back when it ends, and if it is killed the timetable goes on.
Refreshes share one that stays, beside the others, and is started again if it ends.
"""

import logging
import os
import subprocess
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from hearank.core import DAY, Diagnostic, StoreError, Subject, count_of, format_duration, format_time, now, report, warn
from hearank.core.signals import listen_for_stop
from hearank.settings import Settings
from hearank.settings.operations import ScheduleSettings
from hearank.store import Store, journal, lists

log = logging.getLogger(__name__)
_POLL_SECONDS = 0.2


def run_schedule(store: Store, settings: Settings, hearank: Sequence[str], url: str | None = None) -> None:
    """Keep the timetable until SIGTERM or SIGINT. `hearank` is the command line that starts a task on this store."""
    timetable, ingests = settings.schedule, bool(url) or settings.has_sources
    tasks = _Tasks(store, timetable, hearank, ["--url", url] if url else [], ingests)
    # One thread, so that ingest and the nightly run never overlap. One that is late runs however late, but only once.
    scheduler = BackgroundScheduler(
        timezone=UTC,
        executors={"default": ThreadPoolExecutor(1), "refresh": ThreadPoolExecutor(1)},
        job_defaults={"coalesce": True, "misfire_grace_time": None},
    )
    logging.getLogger("apscheduler.scheduler").setLevel(logging.ERROR)  # or it warns of each turn that a task outlasts
    at, every = timetable.nightly_at, timetable.ingest_every
    scheduler.add_job(tasks.do_what_is_due, "cron", hour=at.hour, minute=at.minute, second=at.second)
    scheduler.add_job(tasks.do_what_is_due, "interval", seconds=every.total_seconds(), next_run_time=now())
    if period := timetable.refresh_every.total_seconds():
        scheduler.add_job(tasks.keep_refreshing, "interval", seconds=period, next_run_time=now(), executor="refresh")

    with store.lock("schedule"):
        stop_within = listen_for_stop()
        ingest = f"Ingest runs every {format_duration(every)}" if ingests else "No source is configured"
        log.info("The nightly run is at %s UTC. %s.", at, ingest)
        if period:
            log.info("The current list is refreshed every %s.", format_duration(timetable.refresh_every))
        scheduler.start()
        stop_within(None)
        log.info("Stopping.")
        tasks.stopping.set()
        scheduler.shutdown()


def nightly_is_owed(store: Store, timetable: ScheduleSettings, present: datetime) -> bool:
    """Whether its last turn was missed, cut short, or made no list. Only the store is asked, so restarts are free."""
    turn = datetime.combine(present.date(), timetable.nightly_at, UTC)
    if turn > present:
        turn -= DAY
    last = journal.last_run(store, "run")
    listed = any(turn <= as_of <= present for as_of in lists.list_times(store))
    return not (listed and last and last.started >= turn)


@dataclass(frozen=True)
class _Tasks:
    store: Store
    timetable: ScheduleSettings
    hearank: Sequence[str]
    options: Sequence[str]
    ingests: bool
    stopping: threading.Event = field(default_factory=threading.Event)
    failures: Counter[str] = field(default_factory=Counter)  # of each task, since it last worked

    def do_what_is_due(self) -> None:
        if self.stopping.is_set():
            return
        try:
            if nightly_is_owed(self.store, self.timetable, now()):
                self._run("run")  # which begins with an ingest
            elif self.ingests:
                self._run("ingest")
        except (StoreError, OSError) as error:
            report(Diagnostic("task.failed", "error", Subject("task"), f"No task could be started: {error}"))

    def keep_refreshing(self) -> None:
        if not self.stopping.is_set():
            every = f"--every={self.timetable.refresh_every.total_seconds():.3f}s"
            self._run("refresh", every, f"--parent={os.getpid()}", endless=True)

    def _run(self, task: str, *more: str, endless: bool = False) -> None:
        log.info("%s %s started.", format_time(now()), task)
        command = [*self.hearank, task, *self.options, *more]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None and not self.stopping.wait(_POLL_SECONDS):
                pass
            if endless:
                process.terminate()
            try:
                status = process.wait(self.timetable.stop_within.total_seconds())
            except subprocess.TimeoutExpired:
                process.kill()  # which every task is built to survive
                log.info("%s %s was stopped. The next start takes it up again.", format_time(now()), task)
                return
        if status == 0:
            log.info("%s %s finished.", format_time(now()), task)
            if (failed := self.failures.pop(task, 0)) and not endless:  # which ends well only by being stopped
                # A warning, so that a log that shows the failures shows their end too.
                warn(
                    "task.recovered",
                    Subject("task", task),
                    f"{format_time(now())} {task} works again, after {count_of(failed, 'failed run')}.",
                )
        else:
            self.failures[task] += 1
            ending = f"failed with status {status}" if status > 0 else f"was ended by signal {-status}"
            warn("task.failed", Subject("task", task), f"{format_time(now())} {task} {ending}.")
