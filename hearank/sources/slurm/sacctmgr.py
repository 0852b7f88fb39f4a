"""One Slurm cluster's down and drained nodes, as a source that is pulled."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

import polars as pl

from hearank.core import DAY, EARLIEST, Diagnostic, InputError, SourceError, Span, Subject, count_of
from hearank.domain.line_filter import LineFilter
from hearank.domain.monitoring import Batch, empty_hours
from hearank.domain.pulled import with_identity
from hearank.settings.logs import SacctmgrSettings
from hearank.sources.protocol import Request, read_each
from hearank.sources.slurm.accounting import ask, slurm_time
from hearank.sources.slurm.events import parse_slurm_events

# While slurmdbd is down, slurmctld keeps its events and hands them over later, under their own times.
_LATE = timedelta(days=7)
_FORMAT = "format=NodeName,TimeStart,TimeEnd,State,User,Reason"


@dataclass(frozen=True)
class Sacctmgr:
    slurm_cluster: str
    settings: SacctmgrSettings
    kind, unit, sees_hosts, cluster = "sacctmgr", "row", False, None

    @property
    def name(self) -> str:
        return self.settings.key_of(self.slurm_cluster)

    def read(self, request: Request) -> Iterator[Batch]:
        """An event is given for every span that it overlaps, so an open drain comes again until it has its end."""
        if request.is_poll:
            yield Batch(request.span, events=self.events(request.span)[0])
            return
        began = request.read[0][0] if request.read else None
        windows = request.wanted(request.start or began or EARLIEST, _LATE)
        yield from read_each(partial(self._read_window, began), windows, self.name)

    def check(self, at: datetime, watermark: datetime | None) -> Iterator[Diagnostic]:
        events, rows = self.events((at - DAY, at))
        message = f"{self.name} answers, with {count_of(events.height, 'node event')} in a day."
        yield Diagnostic("connection.ok", "ok", Subject("source", self.name), message)
        if not rows:
            yield self._unknown()

    def events(self, span: Span) -> tuple[pl.DataFrame, int]:
        """The nodes' events, and the number of rows, which is never 0 while the cluster is registered."""
        start, end = map(slurm_time, span)
        query = ["-P", "show", "event", f"Clusters={self.slurm_cluster}", f"Start={start}", f"End={end}", _FORMAT]
        try:
            events, table = parse_slurm_events(ask(self.settings, self.name, query), f"The output of {self.name}")
        except InputError as error:
            raise SourceError(str(error)) from error
        return with_identity(events, LineFilter()), table.read

    def _read_window(self, began: datetime | None, span: Span) -> Batch:
        """`began` is where the record begins, if there is one."""
        (start, end), (events, rows) = span, self.events(span)
        if not rows:
            if began is None:
                raise SourceError(str(self._unknown()))
            return Batch(span, gaps=empty_hours(span))
        if began is None or start < began:
            # Older events may have been purged, so the cluster's own age proves nothing.
            start = max(start, min([*events["start"].bottom_k(1), began or end - timedelta(seconds=1), end]))
        return Batch((start, end), events=events, heard=((start, end),), counts=(rows, events.height, 0))

    def _unknown(self) -> Diagnostic:
        message = f"sacctmgr has no event at all of the cluster '{self.slurm_cluster}'."
        remedy = (
            "Check `clusters` under [sacctmgr] against `sacctmgr show cluster`, "
            "and that `PrivateData` does not hide events from this user."
        )
        return Diagnostic("log-lines.none", "error", Subject("source", self.name), message, remedy)
