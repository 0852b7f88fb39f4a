"""One Slurm cluster's down and drained nodes, as a source that is pulled."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import polars as pl

from hearank.core import DAY, EARLIEST, Finding, InputError, SourceError, Span, count_of, format_duration, printable
from hearank.domain.lookout import Lookout
from hearank.domain.monitoring import Batch, empty_hours
from hearank.domain.pulled import with_identity
from hearank.settings.logs import SacctmgrSettings
from hearank.sources.protocol import Glance, Request, wanted_spans
from hearank.sources.slurm.events import parse_slurm_events

# While slurmdbd is down, slurmctld keeps its events and hands them over later, under their own times.
_LATE = timedelta(days=7)
_FORMAT = "format=NodeName,TimeStart,TimeEnd,State,User,Reason"


@dataclass(frozen=True)
class Sacctmgr:
    slurm_cluster: str
    settings: SacctmgrSettings
    cluster = None
    concurrency = 1

    @property
    def name(self) -> str:
        return self.settings.key_of(self.slurm_cluster)

    def plan(self, request: Request, read: Sequence[Span]) -> list["Window"]:
        """An event is given for every span that it overlaps, so an open drain comes again until it has its end."""
        spans = wanted_spans(replace(request, start=request.start or (read[0][0] if read else EARLIEST)), read, _LATE)
        return [Window(self, span, read[0][0] if read else None) for span in spans]

    def glance(self, glance: Glance) -> Iterator[Batch]:
        yield Batch(glance.span, events=with_identity(self.events(glance.span)[0], Lookout()))

    def check(self, at: datetime, watermark: datetime | None) -> Iterator[Finding]:
        events, rows = self.events((at - DAY, at))
        yield Finding(
            "connection", "ok", f"{self.name} answers, with {count_of(events.height, 'node event')} in a day."
        )
        if not rows:
            yield Finding("log lines", "error", self.unknown)

    @property
    def unknown(self) -> str:
        return (
            f"sacctmgr has no event at all of the cluster '{self.slurm_cluster}'. Check `clusters` under [sacctmgr] "
            "against `sacctmgr show cluster`, and that `PrivateData` does not hide events from this user."
        )

    def events(self, span: Span) -> tuple[pl.DataFrame, int]:
        """The nodes' events, and the number of rows, which is never 0 while the cluster is registered."""
        start, end = (f"{time:%Y-%m-%dT%H:%M:%S}" for time in span)
        query = ["-P", "show", "event", f"Clusters={self.slurm_cluster}", f"Start={start}", f"End={end}", _FORMAT]
        try:
            events, table = parse_slurm_events(self._run(query), f"The output of {self.name}")
        except InputError as error:
            raise SourceError(str(error)) from error
        return events, table.read

    def _run(self, arguments: list[str]) -> bytes:
        settings = self.settings
        if settings.conf and not settings.conf.is_file():  # sacctmgr would wait a minute for it
            raise SourceError(f"There is no file {settings.conf}. Check `conf` under [sacctmgr].")
        environment = os.environ | {"TZ": "UTC", "SLURM_TIME_FORMAT": "%s"}
        try:
            done = subprocess.run(
                [*settings.command, *arguments],
                env=environment | ({"SLURM_CONF": str(settings.conf)} if settings.conf else {}),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=settings.timeout.total_seconds(),
                check=False,
            )
        except OSError as error:
            raise SourceError(
                f"Cannot run {settings.command[0]}: {error.strerror}. "
                "Put it on the PATH, or set `command` under [sacctmgr]."
            ) from error
        except subprocess.TimeoutExpired as error:
            waited = format_duration(settings.timeout)
            raise SourceError(f"{self.name} gave no answer in {waited}. Check slurmdbd, or raise `timeout`.") from error
        if done.returncode or not done.stdout:
            said = printable(" ".join(done.stderr.decode(errors="replace").split()))[-300:] or "it printed nothing"
            raise SourceError(f"{self.name} failed: {said.rstrip('.')}. Check that slurmdbd is up, and `conf`.")
        return done.stdout


@dataclass(frozen=True)
class Window:
    source: Sacctmgr
    span: Span
    began: datetime | None  # where the record begins, if there is one

    def read(self) -> Batch:
        (start, end), (events, rows) = self.span, self.source.events(self.span)
        if not rows:
            if self.began is None:
                raise SourceError(self.source.unknown)
            return Batch(self.span, gaps=empty_hours(self.span))
        if self.began is None or start < self.began:
            # Older events may have been purged, so the cluster's own age proves nothing.
            start = max(start, min([*events["start"].bottom_k(1), self.began or end - timedelta(seconds=1), end]))
        events = with_identity(events, Lookout())
        return Batch((start, end), events=events, heard=((start, end),), counts=(rows, events.height, 0))
