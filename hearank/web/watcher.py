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
from hearank.domain.jobs import JobStatus
from hearank.domain.risk_list import RiskList
from hearank.domain.tiers import Override
from hearank.publish.metrics import list_metrics
from hearank.schedulers.scoring import Scorer
from hearank.settings import Settings
from hearank.store import Store, lists
from hearank.store.directory import UnreadableError
from hearank.store.journal import job_statuses
from hearank.store.overrides import read_overrides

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
        self.statuses: dict[str, JobStatus] = {}
        self.load_failing = False
        self.problem = ""  # why the lists cannot be read, if they cannot
        self._overrides: Mapping[str, Override] = {}
        self._seen: object = None
        self._last_warning = ""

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
            self._overrides, self.statuses = read_overrides(store, now()), job_statuses(store)
            self._last_warning = ""
        except HearankError as error:
            self._warn_once(str(error))
        try:
            times = lists.list_times(self.store)
        except StoreError as error:
            if self.problem != str(error) != self._last_warning:
                log.warning("%s", error)
            self.problem, self.load_failing = str(error), True
            self._apply_overrides()
            return
        seen = (self._overrides, [(as_of, self._file_version(as_of)) for as_of in times[-2:]])
        # A failure is tried again, since its cause may have been a passing one.
        if seen != self._seen or self.load_failing:
            self._load(times, retrying=seen == self._seen)
            self._seen = seen

    def _load(self, times: list[datetime], *, retrying: bool) -> None:
        current, self.problem = self.snapshot, ""
        for as_of in reversed(times):
            if retrying and current and current.risks.as_of == as_of != times[-1]:
                break
            try:
                risks = lists.read_list(self.store, as_of)
                trusted = lists.last_trusted(self.store, as_of) if risks.held else risks
                self.snapshot = Snapshot.of(risks, trusted, self.settings, self._overrides)
            except Exception as error:  # whatever is wrong with a file, it must not end the watching
                self.problem = str(error) if isinstance(error, UnreadableError) else self.problem
                if not retrying:
                    log.warning("The list as of %s was not put in service. %s", format_time(as_of), error)
                if current and as_of <= current.risks.as_of:
                    break
            else:
                self.load_failing = as_of != times[-1]
                if not current or current.digest != self.snapshot.digest:
                    log.info("Serving the list as of %s", format_time(as_of))
                return
        self.load_failing = bool(times or current)
        self._apply_overrides()

    def _apply_overrides(self) -> None:
        if (current := self.snapshot) and current.overrides != self._overrides:
            self.snapshot = Snapshot.of(current.risks, current.trusted, self.settings, self._overrides)

    def _file_version(self, as_of: datetime) -> object:
        with suppress(OSError, StoreError):
            status = lists.list_path(self.store, as_of).stat()
            return status.st_ino, status.st_mtime_ns, status.st_size
        return None

    def _warn_once(self, warning: str) -> None:
        if warning != self._last_warning:
            log.warning("%s", warning)
        self._last_warning = warning
