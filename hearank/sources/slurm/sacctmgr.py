"""One Slurm cluster's down and drained nodes, as a source that is pulled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import polars as pl

from hearank.core import DAY, EARLIEST, Finding, InputError, SourceError, Span, count_of
from hearank.domain.line_filter import LineFilter
from hearank.domain.monitoring import Batch, empty_hours
from hearank.domain.pulled import with_identity
from hearank.settings.logs import SacctmgrSettings
from hearank.sources.protocol import Poll, Request, wanted_spans
from hearank.sources.slurm.accounting import ask, slurm_time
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

    def poll(self, poll: Poll) -> Iterator[Batch]:
        yield Batch(poll.span, events=with_identity(self.events(poll.span)[0], LineFilter()))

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
        start, end = map(slurm_time, span)
        query = ["-P", "show", "event", f"Clusters={self.slurm_cluster}", f"Start={start}", f"End={end}", _FORMAT]
        try:
            events, table = parse_slurm_events(ask(self.settings, self.name, query), f"The output of {self.name}")
        except InputError as error:
            raise SourceError(str(error)) from error
        return events, table.read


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
        events = with_identity(events, LineFilter())
        return Batch((start, end), events=events, heard=((start, end),), counts=(rows, events.height, 0))
