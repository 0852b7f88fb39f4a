"""Keeping the list in service in memory. Requests never wait for the disk."""

import hashlib
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from threading import Event, Lock, Thread

from hearank.core import Diagnostic, HearankError, StoreError, Subject, format_time, now, report
from hearank.domain.holding import with_departed
from hearank.domain.monitoring import Down
from hearank.domain.risk_list import RiskList
from hearank.domain.tasks import TaskStatus
from hearank.domain.tiers import Override
from hearank.publish.metrics import list_metrics
from hearank.queries.lists import lacked_corrections, noting
from hearank.queries.sources import down_sources
from hearank.queries.topology import located
from hearank.schedulers.scoring import Scorer
from hearank.settings import Settings
from hearank.store import Store
from hearank.store.current import Found, ListReader, Serving
from hearank.store.journal import task_statuses
from hearank.store.overrides import read_overrides
from hearank.store.topology import topology_stamp

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Snapshot:
    """A list and all that is made from it. A request takes one snapshot and uses no other."""

    risks: RiskList
    overrides: Mapping[str, Override]
    scorer: Scorer
    metrics: bytes
    digest: str

    def scorer_at(self, time: datetime) -> Scorer | None:
        return self.scorer if time < self.scorer.expires else None


class Watcher:
    def __init__(self, path: Path, settings: Settings) -> None:
        self.store, self.settings = Store(path.absolute()), settings
        self.snapshot: Snapshot | None = None
        self.statuses: dict[str, TaskStatus] = {}
        self.down: dict[str, Down] = {}
        self.problem = ""  # why the newest list is not in service, if it is not
        self._reader, self._serving = ListReader(self.store), Serving(Found())
        self._overrides: Mapping[str, Override] = {}
        self._topology: object = None
        self._warned: set[Diagnostic] = set()
        self._refreshing = Lock()

    @property
    def load_failing(self) -> bool:
        return bool(self.problem)

    @contextmanager
    def watching(self) -> Iterator[None]:
        stopped = Event()

        def watch() -> None:
            while not stopped.wait(self.settings.serve.reload_every.total_seconds()):
                self.refresh()

        self.refresh()
        Thread(target=watch, name="list watcher", daemon=True).start()
        try:
            yield
        finally:
            stopped.set()

    def refresh(self) -> None:
        """Pick up whatever has changed. On any failure, what is in service stays."""
        with self._refreshing:  # a request that has changed something calls this too
            self._refresh()

    def _refresh(self) -> None:
        warnings = set()
        try:
            store = Store.open(self.store.path)
            self._overrides, self.statuses = read_overrides(store, now()), task_statuses(store)
            self._topology, self.down = topology_stamp(store), down_sources(store, self.settings, now())
        except HearankError as error:
            warnings.add(Diagnostic("store.unreadable", "warning", Subject("store"), str(error)))
        try:
            self._serving = self._look()
            self._put_in_service(self._serving)
            self.problem = " ".join(map(str, self._serving.newest.passed_over[:1]))
            warnings |= set(self._serving.passed_over)
        except Exception as error:  # whatever is wrong with a list, it must not end the watching
            self.problem = f"The newest list was not put in service. {error}"
            warnings.add(Diagnostic("list.not-served", "warning", Subject("list"), self.problem))
        report(*sorted(warnings - self._warned, key=str))
        self._warned = warnings

    def _look(self) -> Serving:
        """The list in memory stays if all that is left on disk is older."""
        try:
            serving = self._reader.serving()
        except StoreError as error:
            serving = Serving(Found(passed_over=(error,)))
        found, had = serving.newest, self._serving.newest
        if not had.entry or (found.entry and (found.entry >= had.entry or not found.passed_over)):
            return serving
        why = found.passed_over or (StoreError(f"The lists of {self.store.path} are gone. Restore a backup."),)
        return replace(self._serving, newest=replace(had, passed_over=why))

    def _put_in_service(self, serving: Serving) -> None:
        newest, entry = serving.newest.risks, serving.newest.entry
        order = serving.frozen.risks if serving.frozen else None
        if not (newest and entry):
            return
        lacked: tuple[Diagnostic, ...] = ()
        with suppress(HearankError):  # a list is served even from a store that cannot be read
            lacked = lacked_corrections(self.store, newest)
        # A list never changes, so its entry and its header stand for its rows, on every replica.
        made_from = (
            entry,
            newest.header(),
            serving.passed_over + lacked,
            order and order.header(),
            self._overrides,
            self._topology,
        )
        digest = hashlib.blake2b(repr((made_from, self.settings.fleet)).encode(), digest_size=12).hexdigest()
        if self.snapshot and self.snapshot.digest == digest:
            return
        level = logging.DEBUG if self.snapshot and not entry.daily else logging.INFO  # not every minute
        risks = located(self.store, self.settings, noting(serving.risks or newest, lacked))
        steered = with_departed(risks, order and located(self.store, self.settings, order))
        scorer = Scorer(steered, self.settings, self._overrides)
        self.snapshot = Snapshot(risks, self._overrides, scorer, list_metrics(risks), digest)
        log.log(level, "Serving the list as of %s", format_time(risks.as_of))
