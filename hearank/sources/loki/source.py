"""The kernel's lines in one Loki, as a source that is pulled."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import astuple, dataclass, replace
from datetime import datetime
from itertools import chain

import polars as pl

from hearank.core import DAY, Diagnostic, SourceError, Span, Subject, count_of, floor_hour, format_time, now, some_of
from hearank.core.spans import cut_span
from hearank.domain.monitoring import Batch, empty_hours
from hearank.domain.pace import hour_number
from hearank.domain.pulled import with_identity
from hearank.domain.records import TIME
from hearank.settings.logs import LokiSettings
from hearank.sources.logs import LineFilter, Tally, read_dated
from hearank.sources.logs.loki import HOST_LABELS
from hearank.sources.loki.client import Client, Entry, from_nanoseconds, needles_query
from hearank.sources.loki.counting import PORT, count_hosts
from hearank.sources.protocol import Request, read_each

# A batch ends with the page that brings it to either of these, so that a flood needs no more memory than a trickle.
_BATCH_LINES, _BATCH_CHARACTERS = 20_000, 8 * 2**20
_LINES_CHECKED = 100
_CHECK_SELECTOR = "Check `selector` and `tenant` under [loki]."
_NO_HOST = "no.host.invalid"


@dataclass(frozen=True)
class Loki:
    server: LokiSettings
    line_filter: Callable[[], LineFilter]
    kind, unit, sees_hosts, cluster = "loki", "line", False, None

    @property
    def name(self) -> str:
        return self.server.key

    def read(self, request: Request) -> Iterator[Batch]:
        server, line_filter = self.server, self.line_filter()
        if request.is_poll:
            with Client(server) as client:
                for window in cut_span(request.span, server.window):
                    yield from _counted(client, window, line_filter, request.overdue)
            return
        start = request.start_or(server.first_pull)
        if not request.read:
            start = self._oldest((start, request.end))
        # A host that was cut off delivers its lines days late, under their own times.
        sweeps = bool(request.read) and request.read[-1][1].date() != request.end.date()
        late = max(server.overlap, server.sweep) if sweeps else server.overlap
        windows = [piece for span in request.wanted(start, late) for piece in cut_span(span, server.window)]

        def begin(window: Span) -> Iterator[Batch]:
            """Only a window's first batch is read ahead, so that a flood waits on the server."""
            batches = _read_window(server, window, line_filter)
            return chain([next(batches)], batches)

        yield from chain.from_iterable(read_each(begin, windows, self.name, server.concurrency))

    def check(self, at: datetime, watermark: datetime | None) -> Iterator[Diagnostic]:
        server, line_filter = self.server.with_values(retries=0), self.line_filter()
        recent, subject = (at - min(DAY, server.window), at), Subject("source", self.name)
        with Client(server) as client:
            newest = client.sample(server.selector, recent, direction="backward")
            yield Diagnostic("connection.ok", "ok", subject, f"{server.url} answers queries.")
            if not newest:
                message = _no_lines(server, recent)
                yield Diagnostic(
                    "log-lines.none", "warning" if watermark else "error", subject, message, _CHECK_SELECTOR
                )
                return
            query = f"{server.selector} {needles_query(line_filter.needles)}"
            entries = client.sample(query, recent, min(_LINES_CHECKED, server.page_size), "backward")
        _, tally, nameless = _read(server, entries, line_filter)
        if nameless:
            yield nameless if tally.used else replace(nameless, severity="error")
        elif not tally.used and _host(server, newest[0]) is None:
            message = f"Of the lines in {server.url}, only those that name their host can be used."
            yield Diagnostic("host-label.missing", "warning", subject, message, _ask_for_label(newest[0]))
        message = (
            f"{self.name} has lines up to {format_time(from_nanoseconds(newest[0].nanoseconds))}. "
            f"Of its last {count_of(tally.read, 'line')} about hardware, {tally.used:,} can be used."
        )
        if tally.skipped and not tally.used:
            yield Diagnostic("log-lines.unusable", "warning", subject, message)
        else:
            yield Diagnostic("log-lines.ok", "ok", subject, message)

    def _oldest(self, span: Span) -> datetime:
        """A record begins with its first line, so that a wrong address, tenant or selector marks nothing as read."""
        with Client(self.server) as client:
            for piece in cut_span(span, self.server.window):
                if first := client.sample(self.server.selector, piece):
                    return max(span[0], floor_hour(from_nanoseconds(first[0].nanoseconds)))
        raise SourceError(f"{_no_lines(self.server, span)} {_CHECK_SELECTOR}")


def _read_window(server: LokiSettings, span: Span, line_filter: LineFilter) -> Iterator[Batch]:
    with Client(server) as client:
        first = client.sample(server.selector, span)
        if last := first and client.sample(server.selector, span, direction="backward"):
            heard = from_nanoseconds(first[0].nanoseconds), from_nanoseconds(last[0].nanoseconds)
            yield from (replace(batch, heard=(heard,)) for batch in _counted(client, span, line_filter))
        else:
            yield Batch(span, gaps=empty_hours(span))


def _counted(
    client: Client, span: Span, line_filter: LineFilter, only: Collection[str] | None = None
) -> Iterator[Batch]:
    """The span's batches, the last with the hours of all hosts or of `only` some. A failed count loses no error."""
    server = client.server
    for batch in _batches(client, span, line_filter):
        if batch.span[1] < span[1] or not server.observes or (only is not None and not only):
            yield batch
            continue
        try:
            counted = replace(batch, host_hours=count_hosts(client, span, _labels(server), line_filter.needles, only))
        except SourceError as error:
            message = f"{server.key} did not count each host's lines, so a silent host may go unnoticed."
            failed = Diagnostic("log-lines.uncounted", "warning", Subject("source", server.key), message, str(error))
            counted = replace(batch, diagnostics=(*batch.diagnostics, failed))
        yield counted


def _batches(client: Client, span: Span, line_filter: LineFilter) -> Iterator[Batch]:
    server, start, entries, characters = client.server, span[0], list[Entry](), 0
    # Loki caches a query's empty answers for 12 hours, which would hide late lines. So each hour's query is new.
    needles = [*line_filter.needles, f"hearank-{hour_number(now())}"]
    for page in client.pages(f"{server.selector} {needles_query(needles)}", span):
        entries += page
        characters += sum(len(entry.text) for entry in page)
        if len(entries) >= _BATCH_LINES or characters >= _BATCH_CHARACTERS:
            end = max(start, from_nanoseconds(entries[-1].nanoseconds).replace(microsecond=0))
            yield _batch(server, (start, end), entries, line_filter)
            start, entries, characters = end, [], 0
    yield _batch(server, (start, span[1]), entries, line_filter)


def _batch(server: LokiSettings, span: Span, entries: list[Entry], line_filter: LineFilter) -> Batch:
    events, tally, nameless = _read(server, entries, line_filter)
    if nameless and not tally.used:
        raise SourceError(str(nameless))
    return Batch(span, events=events, counts=astuple(tally), diagnostics=(nameless,) if nameless else ())


def _read(
    server: LokiSettings, entries: list[Entry], line_filter: LineFilter
) -> tuple[pl.DataFrame, Tally, Diagnostic | None]:
    """The events, their tally, and what to say if some lines are of no use only for want of a host."""
    lines, nameless = _dated_lines(server, entries), None
    # Many lines with no label name their own host, so only reading them tells whether any lacks one.
    events, tally = read_dated(lines.with_columns(pl.col("host").fill_null(_NO_HOST)), server.key, line_filter)
    if _NO_HOST in events["host"]:
        example = entries[lines["host"].is_null().arg_max() or 0]
        subject, message = Subject("source", server.key), f"{server.url} has errors of no known host."
        nameless = Diagnostic("host-label.missing", "warning", subject, message, _ask_for_label(example))
        events, tally = read_dated(lines, server.key, line_filter)
    return with_identity(events, line_filter), tally, nameless


def _dated_lines(server: LokiSettings, entries: list[Entry]) -> pl.DataFrame:
    return pl.DataFrame(
        [
            pl.Series("time", [entry.nanoseconds // 1000 for entry in entries], pl.Int64).cast(TIME),
            pl.Series("host", [_host(server, entry) for entry in entries], pl.String).str.replace(PORT, "$1"),
            pl.Series("text", [entry.text for entry in entries], pl.String),
        ]
    )


def _labels(server: LokiSettings) -> tuple[str, ...]:
    return (server.host_label,) if server.host_label else HOST_LABELS


def _host(server: LokiSettings, entry: Entry) -> str | None:
    for label in _labels(server):
        if host := entry.labels.get(label):
            return host
    return None


def _no_lines(server: LokiSettings, span: Span) -> str:
    return f"{server.url} has no line for {server.selector} from {format_time(span[0])} to {format_time(span[1])}."


def _ask_for_label(example: Entry) -> str:
    return (
        "Set `host_label` under [loki] to the label that names the host, or narrow `selector`. "
        f"One stream has these labels: {some_of(sorted(example.labels), 30)}."
    )
