"""Importing files. Each import reads all of its input before it stores any, so a bad file changes nothing."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, partial
from pathlib import Path
from typing import Any

import polars as pl

from hearank.core import DAY, EARLIEST, LATEST, InputError, Subject, count_of, format_time, now, report, warn
from hearank.domain.attempts import IS_KILLED
from hearank.domain.evidence import EVENT, OnConflict
from hearank.domain.evidence.receipt import Receipt
from hearank.domain.observation import Answers, stated_coverage
from hearank.domain.records import Records, as_events
from hearank.edits.import_warnings import warn_of_events, warn_of_newcomers, warn_of_service_intervals
from hearank.edits.newcomers import with_arrivals
from hearank.history.diagnostics.caveats import import_caveats, named
from hearank.history.diagnostics.job_caveats import attempt_caveats
from hearank.history.events.killed_jobs import kill_events, suspects
from hearank.history.events.messages import load_line_filter
from hearank.history.events.policy import judge_events
from hearank.history.loading import load_events
from hearank.history.names.identity import naming_caveats, shared_alias_caveats
from hearank.history.names.matching import all_aliases, match_names, unify_names
from hearank.settings import Settings
from hearank.sources.inputs import Input, name_of
from hearank.sources.logs import LogOptions, bmc, read_logs
from hearank.sources.slurm.events import read_slurm_events
from hearank.sources.slurm.jobs import read_jobs
from hearank.sources.tables import TableOptions
from hearank.sources.tables.cards import read_gpus
from hearank.sources.tables.fleet import read_failures, read_hosts, read_site_scores
from hearank.sources.tables.hosts import Inventory
from hearank.sources.tables.traces import TRACES
from hearank.sources.zones import written_offsets
from hearank.store import Store
from hearank.store.attempts import read_pulled_attempts
from hearank.store.evidence import add_import, read_service_intervals
from hearank.store.monitoring import read_sightings
from hearank.store.site_scores import highest_scores

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stated:
    """What a user says of a file. An end of the span that it covers, if left out, is that of its rows."""

    covers_from: datetime | None = None
    covers_until: datetime | None = None
    simulated: bool = False
    only_host: str | None = None
    source: str | None = None  # the name of where it comes from
    replace: bool = False  # it is the whole truth for that source, within the ends that are stated
    on_conflict: OnConflict | None = None
    dry_run: bool = False


_NOTHING_STATED = Stated()


def import_hosts(
    store: Store, settings: Settings, path: Input, options: TableOptions | None = None, stated: Stated = _NOTHING_STATED
) -> Receipt:
    intervals = with_arrivals(store, settings, _with_offsets(read_hosts(path, options), "in_service_from", options))
    receipt = keep(store, f"hosts {name_of(path)}", stated, service_intervals=intervals)
    for difference in receipt.differences:
        warn_of_newcomers(difference, intervals)
        warn_of_service_intervals(store, settings, receipt, difference, replacing=stated.replace)
        listed, aliases = difference.after, settings.fleet.aliases
        report(*shared_alias_caveats(listed, aliases), *naming_caveats(listed, read_sightings(store), aliases))
        if not stated.dry_run:
            _check_inventory(store, settings, load_events(store, settings))
    return receipt


def import_failures(
    store: Store, settings: Settings, path: Input, options: TableOptions | None = None, stated: Stated = _NOTHING_STATED
) -> Receipt:
    records = read_failures(path, options, _inventory(store, settings))
    records = replace(records, events=_with_offsets(records.events, "start", options))
    return _keep_events(store, settings, f"failures {name_of(path)}", records, stated)


def import_gpus(
    store: Store,
    settings: Settings,
    path: Input,
    options: TableOptions | None = None,
    stated: Stated = _NOTHING_STATED,
    taken: datetime | None = None,
) -> Receipt:
    """`taken` is when the table was true, for its rows that have no start."""
    if taken and taken > now() + DAY:
        raise InputError(f"--at {format_time(taken)} is in the future. Give the time at which the table was taken.")
    cards = read_gpus(path, options, stated.only_host)
    records = _with_offsets(cards.records, "since", options)
    if cards.is_partial and stated.replace:
        message = f"{name_of(path)} lacks hosts or GPUs that did not answer, so --replace takes no card out."
        warn("import.partial", Subject("input", name_of(path)), message, "Import it again once all of them answer.")
        stated = replace(stated, replace=False)
    names = records["host"].unique().to_list()
    if unknown := sorted(set(names).difference(_inventory(store, settings)(names))):
        warn(
            "import.unknown-hosts",
            Subject("hosts", *unknown),
            f"The inventory lacks {named(Subject('hosts', *unknown))} of this table.",
            "Cards count only in hosts that are ranked: import the hosts too, or add these names to fleet.aliases.",
        )
    # Each host's own output is a source, so that --replace leaves the other hosts alone.
    stated = replace(stated, source=" ".join(filter(None, [stated.source, stated.only_host])))
    return keep(store, f"gpus {name_of(path)}", stated, inventory_records=records, taken=taken)


def import_trace(store: Store, settings: Settings, path: Input, name: str, stated: Stated = _NOTHING_STATED) -> Receipt:
    """Import the hosts and failures of a public trace: `infinitehbd` or `titan`."""
    if name not in TRACES:
        raise InputError(f"There is no trace '{name}'. Choose from: {', '.join(TRACES)}.")
    return _keep_events(store, settings, f"trace {name} {name_of(path)}", TRACES[name](path), stated)


def import_logs(
    store: Store, settings: Settings, paths: Sequence[Path], options: LogOptions, stated: Stated
) -> Receipt:
    origin = f"log {name_of(paths[0])}" + (f" and {len(paths) - 1:,} more" if len(paths) > 1 else "")
    events, unanswered = read_logs(paths, options, load_line_filter(settings.incidents))
    if options.host in unanswered:
        raise InputError(f"{options.host} gave no answer. Leave out --host, since the output names its hosts.")
    records = Records(events.drop("by_uptime", strict=False).with_columns(_log_offsets(events, options)))
    stated = replace(stated, only_host=options.host)
    return _keep_events(store, settings, origin, records, stated, Answers(unanswered, options.host))


def import_slurm(store: Store, settings: Settings, path: Path, timezone: str, stated: Stated) -> Receipt:
    events = _with_offsets(read_slurm_events(path, timezone), "start", TableOptions(timezone=timezone))
    return _keep_events(store, settings, f"slurm {name_of(path)}", Records(events), stated)


def import_jobs(
    store: Store, settings: Settings, path: Input, options: TableOptions | None = None, stated: Stated = _NOTHING_STATED
) -> Receipt:
    attempts = read_jobs(path, options)
    killing = judge_events(kill_events(suspects(attempts.filter(IS_KILLED))), settings.incidents)
    if attempts.is_empty():
        return keep(store, f"jobs {name_of(path)}", stated)
    first, last = attempts.select(pl.min("start"), pl.max("end")).row(0)
    log.info("They ran from %s to %s UTC.", f"{first:%Y-%m-%d %H:%M}", f"{last:%Y-%m-%d %H:%M}")
    _warn_of_future("Some jobs end", last)
    pulled = read_pulled_attempts(store, first - DAY, last + DAY)
    receipt = keep(store, f"jobs {name_of(path)}", stated, attempts=_with_offsets(attempts, "start", options))
    imported = receipt.differences[0].after.select(attempts.columns)
    stored = pl.concat([pulled, imported.filter(pl.col("start").is_between(first - DAY, last + DAY))])
    report(*attempt_caveats(attempts, stored, *known_hosts(store, settings)))
    if killing.height:
        _check_inventory(store, settings, killing)
    return receipt


def import_site_scores(
    store: Store,
    path: Input,
    options: TableOptions | None = None,
    stated: Stated = _NOTHING_STATED,
    *,
    higher_is_healthier: bool,
) -> Receipt:
    scores = read_site_scores(path, options)
    risks = highest_scores(scores.with_columns(-pl.col("score")) if higher_is_healthier else scores)
    return keep(store, f"health {name_of(path)}", stated, scores=_with_offsets(risks, "time", options))


def keep(store: Store, origin: str, stated: Stated, **given: Any) -> Receipt:
    """`add_import` on the user's terms. A dry run's receipt has the `rows` to show."""
    receipt = add_import(
        store,
        origin,
        simulated=stated.simulated,
        source=stated.source,
        replaces=(stated.covers_from or EARLIEST, stated.covers_until or LATEST) if stated.replace else None,
        on_conflict=stated.on_conflict,
        dry_run=stated.dry_run,
        **given,
    )
    if stated.dry_run and receipt.differences:
        files = [rows for rows in given.values() if isinstance(rows, pl.DataFrame) and rows.height]
        parts = [each.rows(files[0] if len(files) == 1 else None) for each in receipt.differences]
        return replace(receipt, rows=pl.concat(parts, how="diagonal"))
    return receipt


def _keep_events(
    store: Store, settings: Settings, origin: str, records: Records, stated: Stated, answers: Answers | None = None
) -> Receipt:
    judged = judge_events(as_events(records.events).unique(), settings.incidents)  # a broken policy stores nothing
    _describe(judged)
    stated = replace(stated, simulated=records.simulated or stated.simulated)
    left_out = [] if records.left_out is None else [records.left_out.to_frame()]
    given = {
        "events": pl.concat([records.events, *left_out], how="diagonal"),
        "service_intervals": records.service_intervals,
        "inventory_records": records.inventory_records,
        "covers": stated_coverage(records.events, stated.covers_from, stated.covers_until, stated.only_host, now()),
        "answers": answers,
    }
    # Conditions that leave no row are mistyped, unless they take back one that met them before.
    if records.unmet:
        trial = None if stated.replace else keep(store, origin, replace(stated, dry_run=True), **given)
        if not (trial and (trial.removed or trial.repeated)):
            raise InputError(records.unmet)
    receipt = keep(store, origin, stated, **given)
    for difference in receipt.differences:
        if difference.kind is EVENT:
            correcting = stated.on_conflict == "correct"
            warn_of_events(receipt, difference, records, replacing=stated.replace, correcting=correcting)
    if receipt.differences and not (stated.dry_run and records.service_intervals.height):
        _check_inventory(store, settings, load_events(store, settings) if judged.is_empty() else judged)
    if receipt.rows.height and records.service_intervals.is_empty():
        rows = judge_events(receipt.rows, settings.incidents).drop("source", "signal", "fatal", "dated")
        return replace(receipt, rows=rows.select(pl.exclude("was"), "was"))
    return receipt


def _with_offsets(rows: pl.DataFrame, time: str, options: TableOptions | None) -> pl.DataFrame:
    """So that the same rows are known again if they are read with other options."""
    options = options or TableOptions()
    month_first = options.date_order == "month-first"
    return rows.with_columns(written_offsets(rows[time], options.timezone, month_first=month_first))


def _log_offsets(events: pl.DataFrame, options: LogOptions) -> pl.Series:
    offsets = written_offsets(events["start"], options.timezone, yearless=options.year is not None)
    # Of the two ways to read a BMC's date, the earlier stands for both, however the order was settled.
    turned = written_offsets(events["start"], options.timezone, month_first=True, yearless=options.year is not None)
    offsets = turned.zip_with(
        events["detail"].str.starts_with(bmc.OPENING).fill_null(False) & (turned < offsets), offsets
    )
    if options.boot_time:  # such a line wrote only the time since then
        offsets = offsets.set(events["by_uptime"], -int(options.boot_time.timestamp()))
    return offsets


def _say_verdict(verdict: str, count: int) -> str:
    nouns = {"failure": "failure", "warning": "warning sign", "application": "application fault"}
    return count_of(count, nouns[verdict]) if verdict in nouns else f"{count:,} {verdict}"


def _describe(judged: pl.DataFrame) -> None:
    """Show the span of the times, in which a wrong year or zone is plain to see, and what the policy makes of them."""
    if judged.is_empty():
        return
    first, last, hosts = judged.select(pl.min("start"), last=pl.max("start"), hosts=pl.n_unique("host")).row(0)
    verdicts = judged.group_by("verdict").len().sort("len", "verdict", descending=[True, False])
    log.info(
        "Events on %s from %s to %s UTC. The policy counts them as: %s.",
        count_of(hosts, "host"),
        f"{first:%Y-%m-%d %H:%M}",
        f"{last:%Y-%m-%d %H:%M}",
        ", ".join(_say_verdict(verdict, count) for verdict, count in verdicts.iter_rows()),
    )
    _warn_of_future("Some events lie", last)


def _warn_of_future(some: str, last: datetime) -> None:
    if last > now() + DAY:
        message = f"{some} in the future, up to {last:%Y-%m-%d}."
        warn("import.future", Subject("input"), message, "Check the year and the date order.")


def _check_inventory(store: Store, settings: Settings, judged: pl.DataFrame) -> None:
    hosts, aliases = known_hosts(store, settings)
    report(*import_caveats(hosts, judged.filter(verdict="failure"), aliases))


def _inventory(store: Store, settings: Settings) -> Inventory:
    """The store is read only if a name needs it, as few files do."""
    known = cache(partial(known_hosts, settings=settings))

    def match(names: Collection[str]) -> dict[str, str]:
        hosts, aliases = known(store)
        return match_names(names, hosts["host"].to_list(), aliases)

    return match


def known_hosts(store: Store, settings: Settings) -> tuple[pl.DataFrame, dict[str, str]]:
    """The hosts that a table lists or monitoring saw, each by its one name, and their aliases."""
    listed = read_service_intervals(store)
    aliases = all_aliases(settings.fleet.aliases, listed)
    sources = [rows.select("host").unique() for rows in (listed, read_sightings(store))]
    return pl.concat(unify_names(sources, aliases)), aliases
