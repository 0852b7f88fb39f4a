"""Keeping the newest sound list in memory. Requests never wait for the disk."""

import hashlib
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from threading import Event, Thread

from hearank.core import HearankError, StoreError, format_time, now
from hearank.domain.risk_list import RiskList
from hearank.domain.tasks import TaskStatus
from hearank.domain.tiers import Override
from hearank.publish.metrics import list_metrics
from hearank.queries.topology import located
from hearank.schedulers.scoring import Scorer
from hearank.settings import Settings
from hearank.store import Store, current, lists
from hearank.store.directory import UnreadableError
from hearank.store.journal import task_statuses
from hearank.store.overrides import read_overrides
from hearank.store.topology import topology_stamp

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Snapshot:
    """A list and all that is made from it. A request takes one snapshot and uses no other."""

    risks: RiskList
    overrides: Mapping[str, Override]
    trusted: RiskList | None  # what the extenders go by: `risks`, or while that is held, the last that was not
    scorer: Scorer | None
    metrics: bytes
    digest: str

    @classmethod
    def of(
        cls, risks: RiskList, trusted: RiskList | None, settings: Settings, overrides: Mapping[str, Override]
    ) -> "Snapshot":
        # Made from the content, so that replicas agree and a list that is ranked again gets another.
        content = repr((risks.header(), overrides, settings.fleet)) + risks.hosts.write_csv()
        digest = hashlib.blake2b(content.encode(), digest_size=12).hexdigest()
        scorer = Scorer(trusted, settings, overrides) if trusted else None
        return cls(risks, overrides, trusted, scorer, list_metrics(risks), digest)

    def scorer_at(self, time: datetime) -> Scorer | None:
        return self.scorer if self.trusted and not self.trusted.is_stale(time) else None


class Watcher:
    def __init__(self, path: Path, settings: Settings) -> None:
        self.store, self.settings = Store(path.absolute()), settings
        self.snapshot: Snapshot | None = None
        self.statuses: dict[str, TaskStatus] = {}
        self.load_failing = False
        self.problem = ""  # why the lists cannot be read, if they cannot
        self._overrides: Mapping[str, Override] = {}
        self._topology: object = None
        self._seen: object = None
        self._retry = False
        self._last_warning = self._damage = ""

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
        try:
            store = Store.open(self.store.path)
            self._overrides, self.statuses = read_overrides(store, now()), task_statuses(store)
            self._topology = topology_stamp(store)
            self._last_warning = ""
        except HearankError as error:
            self._warn_once(str(error))
        try:
            times = lists.list_times(self.store)
        except StoreError as error:
            if self.problem != str(error) != self._last_warning:
                log.warning("%s", error)
            self.problem, self.load_failing, self._retry = str(error), True, True
            self._apply_overrides()
            return
        refreshed, damaged = self._current_time(times)
        times = sorted({*times, refreshed}) if refreshed else times
        seen = (
            self._overrides,
            self._topology,
            [(as_of, self._file_version(as_of, refreshed)) for as_of in times[-2:]],
        )
        # A failure is tried again, since its cause may have been a passing one.
        if seen != self._seen or self._retry:
            self._retry = not self._load(times, refreshed, retrying=seen == self._seen)
            self._seen = seen
        self.load_failing = self._retry or damaged

    def _current_time(self, daily: list[datetime]) -> tuple[datetime | None, bool]:
        """The time of the current list, unless a daily one is newer, and whether its header is damaged."""
        try:
            as_of, self._damage = current.read_time(self.store), ""
        except StoreError as error:
            if self._damage != str(error):
                log.warning("%s", error)
            self._damage = str(error)
            return None, True
        return as_of if as_of and as_of >= max(daily, default=as_of) else None, False

    def _load(self, times: list[datetime], refreshed: datetime | None, *, retrying: bool) -> bool:
        """Whether the newest list, if there is any, is now in service."""
        serving, self.problem = self.snapshot, ""
        for as_of in reversed(times):
            if retrying and serving and serving.risks.as_of == as_of != times[-1]:
                break
            try:
                trusted: RiskList | None
                trusted = risks = located(self.store, self.settings, lists.read_file(self._path(as_of, refreshed)))
                if risks.held:
                    earlier = current.last_trusted(self.store, risks.as_of)
                    trusted = earlier and located(self.store, self.settings, earlier)
                self.snapshot = Snapshot.of(risks, trusted, self.settings, self._overrides)
            except Exception as error:  # whatever is wrong with a file, it must not end the watching
                self.problem = str(error) if isinstance(error, UnreadableError) else self.problem
                if not retrying:
                    log.warning("The list as of %s was not put in service. %s", format_time(as_of), error)
                if serving and as_of <= serving.risks.as_of:
                    break
            else:
                if not serving or serving.digest != self.snapshot.digest:
                    level = logging.DEBUG if serving and as_of == refreshed else logging.INFO  # not every minute
                    log.log(level, "Serving the list as of %s", format_time(as_of))
                return as_of == times[-1]
        self._apply_overrides()
        return not (times or serving)

    def _apply_overrides(self) -> None:
        if (serving := self.snapshot) and serving.overrides != self._overrides:
            self.snapshot = Snapshot.of(serving.risks, serving.trusted, self.settings, self._overrides)

    def _path(self, as_of: datetime, refreshed: datetime | None) -> Path:
        return current.path_of(self.store) if as_of == refreshed else lists.list_path(self.store, as_of)

    def _file_version(self, as_of: datetime, refreshed: datetime | None) -> object:
        with suppress(OSError, StoreError):
            status = self._path(as_of, refreshed).stat()
            return status.st_ino, status.st_mtime_ns, status.st_size
        return None

    def _warn_once(self, warning: str) -> None:
        if warning != self._last_warning:
            log.warning("%s", warning)
        self._last_warning = warning
