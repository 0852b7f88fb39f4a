"""The kernel's lines in one Loki, as a source that is pulled."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

import polars as pl

from hearank.core import DAY, EARLIEST, Finding, SourceError, Span, count_of, floor_hour, format_time, some_of
from hearank.core.spans import cut_span
from hearank.domain.monitoring import Batch, empty_hours
from hearank.domain.pulled import with_identity
from hearank.domain.records import TIME
from hearank.settings.logs import LokiSettings
from hearank.sources.logs import LineFilter, Tally, read_dated
from hearank.sources.logs.loki import HOST_LABELS
from hearank.sources.loki.client import Client, Entry, from_nanoseconds, needles_query
from hearank.sources.protocol import Poll, Request, wanted_spans

# A batch ends with the page that brings it to either of these, so that a flood needs no more memory than a trickle.
_BATCH_LINES, _BATCH_CHARACTERS = 20_000, 8 * 2**20
_LINES_CHECKED = 100
_PORT = r"^([^:]+):[0-9]+$"
_NO_HOST = "no.host.invalid"


@dataclass(frozen=True)
class Loki:
    server: LokiSettings
    line_filter: Callable[[], LineFilter]
    cluster = None

    @property
    def name(self) -> str:
        return self.server.key

    @property
    def concurrency(self) -> int:
        return self.server.concurrency

    def plan(self, request: Request, read: Sequence[Span]) -> list["Window"]:
        server, line_filter, end = self.server, self.line_filter(), request.end
        start = request.start or (read[0][0] if read else max(EARLIEST, end - server.first_pull))
        if not read:
            start = self._oldest((start, end))
        # A host that was cut off delivers its lines days late, under their own times.
        sweeps = bool(read) and read[-1][1].date() != end.date()
        late = max(server.overlap, server.sweep) if sweeps else server.overlap
        spans = wanted_spans(replace(request, start=start), read, late)
        return [Window(server, piece, line_filter) for span in spans for piece in cut_span(span, server.window)]

    def poll(self, poll: Poll) -> Iterator[Batch]:
        for piece in cut_span(poll.span, self.server.window):
            yield from Window(self.server, piece, self.line_filter()).read_lines().with_rest()

    def check(self, at: datetime, watermark: datetime | None) -> Iterator[Finding]:
        server, line_filter = self.server.with_values(retries=0), self.line_filter()
        recent = at - min(DAY, server.window), at
        with Client(server) as client:
            newest = client.sample(server.selector, recent, direction="backward")
            yield Finding("connection", "ok", f"{server.url} answers queries.")
            if not newest:
                yield Finding("log lines", "warning" if watermark else "error", _no_lines(server, recent))
                return
            query = f"{server.selector} {needles_query(line_filter.needles)}"
            entries = client.sample(query, recent, min(_LINES_CHECKED, server.page_size), "backward")
        _, tally, nameless = _read(server, entries, line_filter)
        if nameless:
            yield Finding("host label", "warning" if tally.used else "error", nameless)
        elif not tally.used and _host(server, newest[0]) is None:
            message = f"Of the lines in {server.url}, only those that name their host can be used."
            yield Finding("host label", "warning", f"{message} {_ask_for_label(newest[0])}")
        yield Finding(
            "log lines",
            "warning" if tally.skipped and not tally.used else "ok",
            f"{self.name} has lines up to {format_time(from_nanoseconds(newest[0].nanoseconds))}. "
            f"Of its last {count_of(tally.read, 'line')} about hardware, {tally.used:,} can be used.",
        )

    def _oldest(self, span: Span) -> datetime:
        """A record begins with its first line, so that a wrong address, tenant or selector marks nothing as read."""
        with Client(self.server) as client:
            for piece in cut_span(span, self.server.window):
                if first := client.sample(self.server.selector, piece):
                    return max(span[0], floor_hour(from_nanoseconds(first[0].nanoseconds)))
        raise SourceError(_no_lines(self.server, span))


@dataclass(frozen=True)
class Window:
    server: LokiSettings
    span: Span
    line_filter: LineFilter

    def read(self) -> Batch:
        with Client(self.server) as client:
            first = client.sample(self.server.selector, self.span)
            last = first and client.sample(self.server.selector, self.span, direction="backward")
        if not last:
            return Batch(self.span, gaps=empty_hours(self.span))
        heard = from_nanoseconds(first[0].nanoseconds), from_nanoseconds(last[0].nanoseconds)
        return self.read_lines(heard)

    def read_lines(self, *heard: Span) -> Batch:
        return self._next_batch(self._pages(), self.span[0], heard)

    def _pages(self) -> Iterator[list[Entry]]:
        with Client(self.server) as client:
            yield from client.pages(f"{self.server.selector} {needles_query(self.line_filter.needles)}", self.span)

    def _next_batch(self, pages: Iterator[list[Entry]], start: datetime, heard: tuple[Span, ...]) -> Batch:
        entries: list[Entry] = []
        end, rest, characters = self.span[1], None, 0
        for page in pages:
            entries += page
            characters += sum(len(entry.text) for entry in page)
            if len(entries) >= _BATCH_LINES or characters >= _BATCH_CHARACTERS:
                end = max(start, from_nanoseconds(entries[-1].nanoseconds).replace(microsecond=0))
                rest = partial(self._next_batch, pages, end, heard)
                break
        events, tally, nameless = _read(self.server, entries, self.line_filter)
        if nameless and not tally.used:
            raise SourceError(nameless)
        counts, notes = (tally.read, tally.used, tally.skipped), (nameless,) if nameless else ()
        return Batch((start, end), events=events, heard=heard, counts=counts, notes=notes, rest=rest)


def _read(
    server: LokiSettings, entries: list[Entry], line_filter: LineFilter
) -> tuple[pl.DataFrame, Tally, str | None]:
    """The events, their tally, and what to say if some lines are of no use only for want of a host."""
    lines, nameless = _dated_lines(server, entries), None
    # Many lines with no label name their own host, so only reading them tells whether any lacks one.
    events, tally = read_dated(lines.with_columns(pl.col("host").fill_null(_NO_HOST)), server.key, line_filter)
    if _NO_HOST in events["host"]:
        example = entries[lines["host"].is_null().arg_max() or 0]
        nameless = f"{server.url} has errors of no known host. {_ask_for_label(example)}"
        events, tally = read_dated(lines, server.key, line_filter)
    return with_identity(events, line_filter), tally, nameless


def _dated_lines(server: LokiSettings, entries: list[Entry]) -> pl.DataFrame:
    return pl.DataFrame(
        [
            pl.Series("time", [entry.nanoseconds // 1000 for entry in entries], pl.Int64).cast(TIME),
            pl.Series("host", [_host(server, entry) for entry in entries], pl.String).str.replace(_PORT, "$1"),
            pl.Series("text", [entry.text for entry in entries], pl.String),
        ]
    )


def _host(server: LokiSettings, entry: Entry) -> str | None:
    for label in (server.host_label,) if server.host_label else HOST_LABELS:
        if host := entry.labels.get(label):
            return host
    return None


def _no_lines(server: LokiSettings, span: Span) -> str:
    return (
        f"{server.url} has no line for {server.selector} from {format_time(span[0])} to {format_time(span[1])}. "
        "Check `selector` and `tenant` under [loki]."
    )


def _ask_for_label(example: Entry) -> str:
    return (
        "Set `host_label` under [loki] to the label that names the host, or narrow `selector`. "
        f"One stream has these labels: {some_of(sorted(example.labels), 30)}."
    )
