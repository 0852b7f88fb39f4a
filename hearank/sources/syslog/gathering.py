"""Making events of pieces of many files. They are taken apart together, since each call of the reader takes time."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

import polars as pl

from hearank.core import DAY, HOUR, Span
from hearank.domain.monitoring import merge_runs
from hearank.domain.pace import HOST_HOURS, hour_number
from hearank.domain.records import EVENTS, TIME
from hearank.sources.logs import LineFilter, Tally, read_dated
from hearank.sources.logs.clock import with_starts
from hearank.sources.logs.prefixes import split_prefixes
from hearank.sources.logs.scanning import scan
from hearank.sources.syslog.speakers import distinct_heads

_BATCH = 20_000  # lines
_BATCH_BYTES = 16 * 2**20
_MOST_BEHIND = 14  # hours by which a wrong time zone sets a host's lines back
_ORIGINS = pl.Schema({"file": pl.String(), "folder": pl.String(), "written": TIME})


class Origin(NamedTuple):
    file: str
    folder: str | None  # the host of the lines that name none
    written: datetime  # no line is later


@dataclass
class Gatherer:
    name: str
    timezone: str
    line_filter: LineFilter
    tally: Tally = field(default_factory=Tally)
    events: pl.DataFrame = field(default_factory=EVENTS.to_frame)
    undated: dict[str, str] = field(default_factory=dict)  # the files of which no line had a date, each with a line
    _dated: set[str] = field(default_factory=set)
    _hours: dict[datetime, datetime] = field(default_factory=dict)  # each that had lines, with the time of its last
    _origins: list[Origin] = field(default_factory=list)
    _lines: list[pl.Series] = field(default_factory=list)
    _waiting: int = 0
    _blocks: list[tuple[Origin, str]] = field(default_factory=list)
    _bytes: int = 0
    _host_hours: list[pl.DataFrame] = field(default_factory=list)

    def add(self, block: bytes, origin: Origin) -> None:
        """Of a block's lines, those of interest are kept, and a sample of the others, which shows the time go by."""
        for lines, read in scan(iter([block]), origin.file, self.line_filter.needles):
            self._origins.append(origin)
            self._lines.append(lines)
            self._waiting += lines.len()
            self.tally += Tally(read=read)
        if block:
            self._blocks.append((origin, block.decode(errors="replace")))
            self._bytes += len(block)
        if self._waiting >= _BATCH or self._bytes >= _BATCH_BYTES:
            self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        self._note_hosts()
        origins = pl.DataFrame(self._origins, _ORIGINS, orient="row")
        origins = origins[[position for position, lines in enumerate(self._lines) for _ in range(lines.len())]]
        lines = _with_times(origins.with_columns(text=pl.concat(self._lines)), self.timezone)
        self._origins, self._lines, self._waiting = [], [], 0

        dated = lines.drop_nulls("time")
        for hour, last in dated.group_by(hour=pl.col("time").dt.truncate(HOUR)).agg(pl.max("time")).iter_rows():
            self._hours[hour] = max(last, self._hours.get(hour, last))
        self._dated.update(dated["file"].unique())
        examples = dict(
            lines.filter(pl.col("text").str.strip_chars() != "").unique("file").select("file", "text").rows()
        )
        self.undated = {file: text for file, text in (examples | self.undated).items() if file not in self._dated}

        wanted = lines.filter(pl.col("text").str.contains_any(list(self.line_filter.needles)))
        events, tally = read_dated(wanted.select("time", "text", host="folder"), self.name, self.line_filter)
        self.events = pl.concat([self.events, events])
        self.tally += Tally(0, tally.used, tally.skipped)

    def heard(self) -> list[Span]:
        """Each run of hours that had lines, up to its last line."""
        hours = pl.Series(list(self._hours), dtype=TIME)
        runs = merge_runs(pl.DataFrame({"first": hours, "last": hours}), [])
        return [(first, self._hours[last]) for first, last in runs.iter_rows()]

    def host_hours(self, span: Span, last_read: datetime | None) -> pl.DataFrame:
        """When each host had lines in the span. One whose clock is behind is also heard when its lines came."""
        first, last = pl.col("first"), pl.col("last")
        earliest, latest = map(hour_number, span)
        hours = pl.concat([HOST_HOURS.to_frame(), *self._host_hours]).filter(last >= earliest)
        if last_read:
            came = hour_number(last_read)
            behind = hours.group_by("host").agg(last.max()).filter(last.is_between(came - _MOST_BEHIND, came - 2))
            hours = pl.concat([hours, behind.select("host", first=came, last=came).cast(HOST_HOURS)])
        return merge_runs(hours.with_columns(first.clip(earliest, latest), last.clip(earliest, latest)), ["host"], 1)

    def _note_hosts(self) -> None:
        origins, texts = zip(*self._blocks, strict=True)
        blocks = pl.DataFrame(origins, _ORIGINS, orient="row").with_columns(text=pl.Series(texts))
        self._blocks, self._bytes = [], 0
        if (heads := distinct_heads(blocks, list(self.line_filter.needles))).height:
            hour = pl.col("time").dt.epoch("s") // 3600
            dated = _with_times(heads.drop("host"), self.timezone).select(heads["host"], first=hour, last=hour)
            self._host_hours.append(merge_runs(dated.drop_nulls().cast(HOST_HOURS), ["host"], 1))


def _with_times(lines: pl.DataFrame, timezone: str) -> pl.DataFrame:
    """A line with no year is of the last 12 months, so one host with a wrong clock cannot misdate the others' lines."""
    latest, split = pl.col("written") + DAY, split_prefixes(lines)

    def starts(years_back: int) -> pl.Series:
        year = pl.col("year").cast(pl.Int64).fill_null(latest.dt.year() - years_back)
        dated = with_starts(split.with_columns(year), timezone, None)
        is_possible = pl.col("month").is_null() | (pl.col("start") <= latest)
        return dated.select(pl.when(pl.col("problem").is_null(), is_possible).then("start")).to_series()

    times = starts(0)
    return lines.with_columns(time=times.fill_null(starts(1)) if times.has_nulls() else times)
