"""From kernel logs to events."""

import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from hearank.core import InputError, Subject, count_of, some_of, track, warn
from hearank.domain.cards import IDENTITY_SIGNAL
from hearank.domain.line_filter import LineFilter
from hearank.domain.records import EVENTS, TIME, as_events
from hearank.sources.inputs import join_blocks, peek, read_files
from hearank.sources.logs import bmc, bug_reports
from hearank.sources.logs.clock import Calendar, day_number, with_starts
from hearank.sources.logs.identities import pair_identities
from hearank.sources.logs.loki import dated_lines
from hearank.sources.logs.messages import find_messages, join_lost_gpus
from hearank.sources.logs.options import LogOptions
from hearank.sources.logs.outputs import scan_outputs
from hearank.sources.logs.prefixes import split_prefixes
from hearank.sources.logs.problems import OUT_OF_ORDER, PROBLEMS, Account, Tally, note_lines, note_messages
from hearank.sources.logs.scanning import Found, as_utf8, scan
from hearank.sources.logs.thinning import merge_repeats, thin
from hearank.sources.wrapping import Hosts, Peel
from hearank.sources.zones import seasonal_zone

log = logging.getLogger(__name__)
MAX_EVENTS = 500_000
DATED_LINES = pl.Schema({"time": TIME, "host": pl.String(), "text": pl.String()})
_BATCH = 20_000  # lines that are taken apart at once
_ORIGINS = pl.Schema({"file": pl.Int64(), "output": pl.Int64(), "heading": pl.String()})
_KEPT = ("host", "start", "signal", "xid", "gpu", "fatal", "detail", "rule", "shape", "pace")


class _Output(NamedTuple):
    """A file, or what one command printed in it."""

    file: int  # the position of its account
    number: int = 0  # in the file
    host: str | None = None  # that its header names


class Reading(NamedTuple):
    events: pl.DataFrame  # `EVENTS`, with the source `log`
    tally: Tally


class Logs(NamedTuple):
    events: pl.DataFrame  # with a boot time, `by_uptime` tells which of them it dated
    unanswered: list[str]  # the hosts that gave a shell no answer


def read_logs(paths: Sequence[Path], options: LogOptions, line_filter: LineFilter | None = None) -> Logs:
    """The lines of interest, as events. Of those that a host repeats, the first in a while stands for all."""
    reader = _Reader(line_filter or LineFilter())
    tracked = track(paths, f"Reading {count_of(len(paths), 'log')}")
    reader.read_files((file for path in tracked for file in read_files(path)), options)
    for account in reader.accounts:
        read, used, skipped = astuple(account.tally)
        counts = f"Used {used:,} and skipped {skipped:,}."
        rest = " The others tell of no fault." if read > used + skipped else ""
        log.info("Read %s of %s. %s%s", count_of(read, "line"), account.name, counts, rest)
    events = reader.events()
    if options.boot_time:
        events = events.with_columns(by_uptime=pl.col("start").is_in(reader.by_uptime.implode()))
    return Logs(events, reader.unanswered())


def read_dated(lines: pl.DataFrame, name: str, line_filter: LineFilter) -> Reading:
    """`lines` are `DATED_LINES`, oldest first. One that cannot be used is counted as skipped, and is no error.

    A `text` is the bare message, or has a prefix of syslog or dmesg, or is a journal's record in JSON. The time is
    always the one given. A host that the text names beats the one given, which may be a relay's, or null.
    """
    reader, account = _Reader(line_filter), Account(name, bearable=tuple(PROBLEMS))
    reader.accounts.append(account)
    found = (Found(dated_lines(part), part.height) for part in lines.iter_slices(_BATCH))
    reader.read(zip(itertools.repeat(_Output(0)), found), LogOptions())
    account.warn(with_remedies=False)  # those are options of an import
    return Reading(reader.events(), account.tally)


class _Reader:
    """Gathers the events of one import. Small files share a batch, since each batch takes some time."""

    def __init__(self, line_filter: LineFilter) -> None:
        self.accounts: list[Account] = []
        self.by_uptime = EVENTS.to_frame()["start"]  # the times that a boot time gave
        self._line_filter, self._needles = line_filter, line_filter.needles
        self._peels: list[Peel] = []
        self._groups: dict[str, Hosts] = {}  # hosts that printed the same, by what stands for them until the end
        self._booted: set[str] = set()  # the hosts whose lines a boot time dated
        self._kept: list[pl.DataFrame] = []
        self._naming_cards: list[pl.DataFrame] = []  # paired at the end, since a batch may end between two lines

    def read_files(self, files: Iterable[tuple[str, Iterator[bytes]]], options: LogOptions) -> None:
        self.read(self._scan(files, options), options)
        for account, peel in zip(self.accounts, self._peels, strict=True):
            if peel.errors and not account.first_line:
                raise peel.refusal()
            peel.report()
            account.insist_on_something()
            account.warn()
        if options.host and (others := self.events().filter(pl.col("host") != options.host)["host"].min()):
            warn(
                "import.own-host-kept",
                Subject("input"),
                f"Lines that name their host, such as {others!s}, kept it over --host.",
            )

    def read(
        self,
        outputs: Iterable[tuple[_Output, Found]],
        options: LogOptions,
        last_day: int | None = None,
        zone: str | None = None,
    ) -> int | None:
        """Returns the first line's day, if it had no year.

        `last_day` and `zone` are what the file says of all its lines.
        """
        batches: Iterable[pl.DataFrame] = (
            split_prefixes(merge_repeats(lines)) for lines in join_lost_gpus(self._in_batches(outputs))
        )
        calendar = Calendar(options.year)
        if last_day is not None:
            batches = list(batches)
            calendar = Calendar.ending_by(last_day, batches)
        for lines in batches:
            note_lines(lines, self.accounts)
            messages = find_messages(calendar.with_years(lines), self._line_filter)
            messages = self._with_hosts(messages, options.host)
            messages = messages.with_columns(pl.col("zone").fill_null(pl.lit(zone, pl.String)))
            messages = _with_problems(with_starts(messages, options.timezone, options.boot_time))
            note_messages(messages, self.accounts)
            usable, names_card = messages.filter(pl.col("problem").is_null()), pl.col("signal") == IDENTITY_SIGNAL
            if options.boot_time:
                self._note_uptimes(usable.filter(pl.col("wall").is_null(), pl.col("epoch").is_null()))
            self._kept.append(thin(usable.filter(~names_card).select(_KEPT)))
            if (naming := usable.select("file", "host", "start", "signal", "gpu", "detail").filter(names_card)).height:
                self._naming_cards.append(naming)
            if sum(part.height for part in self._kept[1:]) > MAX_EVENTS // 4:
                self._merge()
        for file in sorted(calendar.doubted) if last_day is None else ():
            warn(
                "log-lines.out-of-order",
                Subject("input", self.accounts[file].name),
                f"{self.accounts[file].name}: {OUT_OF_ORDER}",
            )
        return calendar.first_day

    def unanswered(self) -> list[str]:
        return sorted({host for peel in self._peels for host in peel.unanswered})

    def events(self) -> pl.DataFrame:
        self._merge()
        identities = [pair_identities(pl.concat(self._naming_cards))] if self._naming_cards else []
        parts = (as_events(part.with_columns(source=pl.lit("log"))) for part in (*self._kept, *identities))
        events = pl.concat([EVENTS.to_frame(), *parts])
        if not self._groups:
            return events
        _check_count(sum(len(self._groups.get(host, (host,))) for host in events["host"]))
        members = pl.DataFrame({"host": list(self._groups), "member": list(map(list, self._groups.values()))})
        each = events.join(members.explode("member", empty_as_null=False), "host", "left", maintain_order="left")
        return each.with_columns(host=pl.coalesce("member", "host")).drop("member")

    def _with_hosts(self, messages: pl.DataFrame, given: str | None) -> pl.DataFrame:
        """A line's own host comes first, then those that a shell names, and the user's last."""
        if not self._peels:
            return messages
        unnamed = messages.filter(pl.col("host").is_null())
        lists = unnamed.select("file", "relay").drop_nulls().unique("relay").rows()
        groups = {relay: self._one_name(self._peels[file].expand(relay)) for file, relay in lists}
        relayed = pl.col("relay").replace_strict(groups, default=None, return_dtype=pl.String)
        messages = messages.with_columns(host=pl.coalesce("host", relayed, "heading"))
        paths = messages.filter(pl.col("host").is_null()).select("file", "path").drop_nulls()
        for file, path in paths.unique(maintain_order=True).rows():
            self._peels[file].note_file(path)
        return messages.with_columns(pl.col("host").fill_null(pl.lit(given, pl.String)))

    def _one_name(self, hosts: Hosts) -> str | None:
        if len(hosts) < 2:
            return hosts[0] if hosts else None
        self._groups[name := f"{hosts[0]} and others ({hash(hosts)})"] = hosts
        return name

    def _note_uptimes(self, messages: pl.DataFrame) -> None:
        self.by_uptime.append(messages["start"])
        self._booted.update(*(self._groups.get(host, (host,)) for host in messages["host"].unique()))
        if len(self._booted) > 1:
            raise InputError(
                f"--boot-time is one host's, but lines of {some_of(sorted(self._booted), 2)} need one. "
                "Import each host's on their own, or the output of `dmesg --time-format iso`."
            )

    def _scan(
        self, files: Iterable[tuple[str, Iterator[bytes]]], options: LogOptions
    ) -> Iterator[tuple[_Output, Found]]:
        for file, (name, content) in enumerate(files):
            self.accounts.append(Account(name))
            self._peels.append(peel := Peel(name, options.host))
            head, blocks = peek(as_utf8(content, name))
            if bug_reports.SIGN in head[:1000]:
                self._read_bug_report(file, join_blocks(blocks, name), options)
            else:
                outputs = scan_outputs(blocks, peel, self._needles, options)
                yield from ((_Output(file, number, self._one_name(hosts)), found) for number, hosts, found in outputs)

    def _read_bug_report(self, file: int, content: bytes, options: LogOptions) -> None:
        report, account = bug_reports.parse_bug_report(content), self.accounts[file]
        zone = report.zone if options.timezone == "UTC" else None
        if zone and (place := seasonal_zone(zone)):  # its date has only that day's offset
            zone, options = None, replace(options, timezone=place)
        made = report.made or (options.year and datetime(options.year, 12, 30))  # noqa: DTZ001
        last_day = next_boot = day_number(made) if made else None
        options = replace(options, host=options.host or report.host)
        account.bearable += ("boot",)  # dmesg only repeats the journal's last boot, if there is a journal
        for section in report.sections:
            if any(needle.encode() in section.content for needle in self._needles):
                parts = ((_Output(file), one) for one in scan(iter([section.content]), account.name, self._needles))
                began = self.read(parts, options, next_boot if section.is_boot else last_day, zone)
                next_boot = began if section.is_boot and began else next_boot
        account.tally = replace(account.tally, read=len(content.splitlines()))

    def _in_batches(self, outputs: Iterable[tuple[_Output, Found]]) -> Iterator[pl.DataFrame]:
        texts: list[pl.Series] = []
        origins: list[_Output] = []
        waiting = 0
        for output, (lines, read) in outputs:
            self.accounts[output.file].tally += Tally(read=read)
            texts.append(lines)
            origins.append(output)
            if (waiting := waiting + lines.len()) >= _BATCH:
                yield _batch(origins, texts)
                texts, origins, waiting = [], [], 0
        if waiting:
            yield _batch(origins, texts)

    def _merge(self) -> None:
        if len(self._kept) > 1:
            self._kept = [thin(pl.concat(self._kept))]
        _check_count(self._kept[0].height if self._kept else 0)


def _batch(origins: Sequence[_Output], texts: Sequence[pl.Series]) -> pl.DataFrame:
    each = pl.DataFrame(origins, _ORIGINS, orient="row")[np.repeat(np.arange(len(texts)), list(map(len, texts)))]
    return each.with_columns(text=pl.concat(texts, rechunk=True))


def _check_count(events: int) -> None:
    if events > MAX_EVENTS:
        raise InputError(f"The logs hold over {MAX_EVENTS:,} events, the limit. Import them in parts.")


def _with_problems(messages: pl.DataFrame) -> pl.DataFrame:
    """Add those of the sender and the host to the `problem` of the time."""
    sender = pl.col("sender")
    return messages.with_columns(
        problem=pl.coalesce(
            pl.when(pl.col("stamp").is_null()).then(pl.lit("undated")),
            pl.when(sender.is_null()).then(pl.lit("form")).when(sender == "program").then(pl.lit("quoted")),
            pl.when(pl.col("problem") == "clock", pl.col("body").str.starts_with(bmc.OPENING)).then(pl.lit("unset")),
            "problem",
            pl.when(pl.col("host").is_null(), "is_nameless").then(pl.lit("nameless")),
            pl.when(pl.col("host").is_null()).then(pl.lit("host")),
        )
    )
