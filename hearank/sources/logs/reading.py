"""From kernel logs to events."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import polars as pl

from hearank.core import EARLIEST, LATEST, InputError, count_of, track
from hearank.domain.records import EVENTS, TIME, as_events
from hearank.sources.inputs import read_files
from hearank.sources.logs.lookout import Lookout
from hearank.sources.logs.messages import find_message
from hearank.sources.logs.prefixes import Clock, match_prefix, sender_of
from hearank.sources.logs.scanning import scan
from hearank.sources.zones import to_utc, utc_offset

log = logging.getLogger(__name__)
MAX_EVENTS = 500_000
DATED_LINES = pl.Schema({"time": TIME, "host": pl.String(), "text": pl.String()})


@dataclass(frozen=True)
class LogOptions:
    """What some logs leave out. Each is used only for the lines that need it."""

    host: str | None = None
    year: int | None = None  # of the first line
    timezone: str = "UTC"
    boot_time: datetime | None = None
    written_by: datetime | None = None  # no line is later, as with a file's time of change. It stands in for `year`


@dataclass(frozen=True)
class Tally:
    """Numbers of lines. Those that are neither used nor skipped say nothing of the hardware."""

    read: int = 0
    used: int = 0  # an event stands for each, though one may stand for many
    skipped: int = 0  # of interest, but with no time or host, or not the kernel's

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.read + other.read, self.used + other.used, self.skipped + other.skipped)


class Reading(NamedTuple):
    events: pl.DataFrame  # `EVENTS`, with the source `log`
    tally: Tally


class _Line(NamedTuple):
    wall: datetime
    detail: str
    host: str
    zone: str | None
    signal: str
    xid: int | None
    gpu: str | None
    fatal: bool | None


_TYPES = pl.Schema({**EVENTS, "wall": pl.Datetime("us"), "zone": pl.String()})


@dataclass
class _Tally:
    has_text: bool = False
    has_times: bool = False
    messages: int = 0
    quoted: int = 0
    undated: int = 0
    example: str = ""  # of the undated
    other_hosts: set[str] = field(default_factory=set)


def read_logs(paths: Sequence[Path], options: LogOptions) -> pl.DataFrame:
    """The driver's errors. Of those that a GPU repeats within one minute, the first stands for all."""
    files = (file for path in track(paths, f"Reading {count_of(len(paths), 'log')}") for file in read_files(path))
    return _read(files, options).events


def read_block(content: bytes, name: str, options: LogOptions, lookout: Lookout) -> Reading:
    """Whole lines of a file, already unpacked, in any form that `read_logs` takes. `name` is for messages.

    It raises `InputError` where `read_logs` would, as when an error's line has no host or no line is understood.
    """
    if options.written_by:
        options = replace(options, year=options.written_by.year)
    reading = _read([(name, iter([content]))], options)
    return Reading(reading.events, replace(reading.tally, read=len(content.splitlines())))


def read_dated(lines: pl.DataFrame, name: str, lookout: Lookout) -> Reading:
    """`lines` are `DATED_LINES`, oldest first. One that cannot be used is counted as skipped, and is no error.

    A `text` is the bare message, or has a prefix of syslog or dmesg, or is a journal's record in JSON. The time is
    always the one given. A host that the text names beats the one given, which may be a relay's, or null.
    """
    named = lines.drop_nulls()
    text = named.select(pl.format("{} {} kernel: {}", pl.col("time").dt.to_string("%FT%T%.6fZ"), "host", "text"))
    events, tally = read_block("\n".join(text.to_series()).encode(), name, LogOptions(), lookout)
    return Reading(events, Tally(lines.height, tally.used, tally.skipped + lines.height - named.height))


def _read(files: Iterable[tuple[str, Iterator[bytes]]], options: LogOptions) -> Reading:
    clock, total = Clock(options.year, options.boot_time), Tally()
    firsts: dict[tuple[object, ...], _Line] = {}
    for name, blocks in files:
        tally = _Tally()
        for line in _read_lines(name, blocks, options, clock, tally):
            key = (line.wall.replace(second=0, microsecond=0), *line[2:])  # all but the seconds and the detail
            if key not in firsts or (line.wall, line.detail) < (firsts[key].wall, firsts[key].detail):
                firsts[key] = line
            if len(firsts) > MAX_EVENTS:
                raise InputError(f"The logs hold over {MAX_EVENTS:,} events, the limit. Import them in parts.")
        total += Tally(0, tally.messages, tally.quoted + tally.undated)
    schema = {name: _TYPES[name] for name in _Line._fields}
    lines = pl.DataFrame([tuple(line) for line in firsts.values()], schema, orient="row")
    return Reading(as_events(lines.with_columns(start=_starts(lines, options.timezone), source=pl.lit("log"))), total)


def _read_lines(
    name: str, blocks: Iterator[bytes], options: LogOptions, clock: Clock, tally: _Tally
) -> Iterator[_Line]:
    clock.begin_file()
    for text, has_needle in scan(blocks, name):
        prefix, message = match_prefix(text), find_message(text) if has_needle else None
        tally.has_text |= bool(text.strip())
        tally.has_times |= prefix is not None
        if message is None:
            if prefix:
                clock.follow(prefix)
            continue
        try:
            if prefix is None:
                raise ValueError(text)
            from_kernel, host = sender_of(prefix, message.position)
            if not from_kernel:
                tally.quoted += 1
                continue
            wall, zone = clock.read(prefix, name)
        except ValueError:
            tally.undated, tally.example = tally.undated + 1, tally.example or text[:120]
            continue
        if host and options.host and host != options.host:
            tally.other_hosts.add(host)
        if not (host := host or options.host):
            raise InputError(f"The lines of {name} do not name their host. Give it with --host.")
        tally.messages += 1
        yield _Line(wall, message.detail, host, zone, message.signal, message.xid, message.gpu, message.fatal)
    _report(name, tally)


def _report(name: str, tally: _Tally) -> None:
    if tally.undated:
        problem = f"{name} has {count_of(tally.undated, 'GPU error')} with no readable time, such as {tally.example!r}."
        if not tally.messages:
            raise InputError(f"{problem} Use `journalctl -o short-iso` or `dmesg --time-format iso`, with LC_ALL=C.")
        log.warning("%s They were left out.", problem)
    if tally.has_text and not tally.has_times:
        log.warning("%s has no line that begins with a time. Check that it is a kernel log, or unpack it.", name)
    if tally.quoted:
        log.warning("%s: left out %s that the kernel did not write.", name, count_of(tally.quoted, "line"))
    if tally.other_hosts:
        log.warning("%s: lines that name their host, such as %s, kept it over --host.", name, min(tally.other_hosts))
    log.info("%s: %s.", name, count_of(tally.messages, "GPU error message"))


def _starts(lines: pl.DataFrame, timezone: str) -> pl.Series:
    stated = lines.select((pl.col("wall") - utc_offset(pl.col("zone"))).dt.replace_time_zone("UTC")).to_series()
    unclear = lines["zone"].filter(stated.is_null()).drop_nulls()
    if unclear.len() and timezone == "UTC":
        raise InputError(f"The log's time zone {unclear[0]!r} is unclear. Give --timezone, such as America/Chicago.")
    starts = stated.fill_null(to_utc(lines["wall"].set(stated.is_not_null(), None), timezone, "The log"))
    if starts.has_nulls():
        skipped = lines["wall"].filter(starts.is_null())[0]
        raise InputError(f"The log has the time {skipped}, which {timezone} skipped. Check --timezone and --year.")
    if (outside := starts.filter((starts < EARLIEST) | (starts >= LATEST))).len():
        raise InputError(
            f"The log has a GPU error in the year {outside.dt.year()[0]}, so its host's clock was wrong. "
            "Correct or remove that line."
        )
    return starts
