"""Importing files. Each import reads all of its input before it stores any, so a bad file changes nothing."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, partial
from pathlib import Path

import polars as pl

from hearank.core import DAY, EARLIEST, LATEST, InputError, count_of, format_time, now, report
from hearank.domain.attempts import IS_KILLED
from hearank.domain.observation import stated_coverage
from hearank.domain.records import Records
from hearank.edits.revisions import warn_of_revisions, warn_of_service_intervals
from hearank.history.diagnostics.caveats import import_caveats, named_hosts
from hearank.history.diagnostics.job_caveats import attempt_caveats
from hearank.history.events.killed_jobs import kill_events, suspects
from hearank.history.events.messages import load_line_filter
from hearank.history.events.policy import judge_events
from hearank.history.loading import load_events
from hearank.history.names.identity import naming_caveats, shared_alias_caveats
from hearank.history.names.matching import all_aliases, match_names, unify_names
from hearank.settings import Settings
from hearank.sources.inputs import Input, name_of
from hearank.sources.logs import LogOptions, read_logs
from hearank.sources.slurm.events import read_slurm_events
from hearank.sources.slurm.jobs import read_jobs
from hearank.sources.tables import TableOptions
from hearank.sources.tables.cards import read_gpus
from hearank.sources.tables.fleet import read_failures, read_hosts, read_site_scores
from hearank.sources.tables.hosts import Inventory
from hearank.sources.tables.traces import TRACES
from hearank.store import Store
from hearank.store.attempts import JobsReceipt, add_jobs_import, read_attempts
from hearank.store.evidence import Receipt, add_cards_import, add_import, read_service_intervals
from hearank.store.monitoring import read_sightings
from hearank.store.site_scores import ScoresReceipt, add_scores_import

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


_NOTHING_STATED = Stated()


def import_hosts(
    store: Store, settings: Settings, path: Input, options: TableOptions | None = None, stated: Stated = _NOTHING_STATED
) -> Receipt:
    before = read_service_intervals(store)
    receipt = _keep(
        store, settings, f"hosts {name_of(path)}", Records(service_intervals=read_hosts(path, options)), stated
    )
    listed, aliases = read_service_intervals(store), settings.fleet.aliases
    warn_of_service_intervals(store, settings, before, listed)
    report(*shared_alias_caveats(listed, aliases), *naming_caveats(listed, read_sightings(store), aliases))
    return receipt


def import_failures(
    store: Store, settings: Settings, path: Input, options: TableOptions | None = None, stated: Stated = _NOTHING_STATED
) -> Receipt:
    records = read_failures(path, options, _inventory(store, settings))
    return _keep(store, settings, f"failures {name_of(path)}", records, stated)


def import_gpus(
    store: Store,
    settings: Settings,
    path: Input,
    options: TableOptions | None = None,
    stated: Stated = _NOTHING_STATED,
    taken: datetime | None = None,
) -> Receipt:
    """`taken` is when the table was true, for its rows that have no start."""
    inventory_records = preview_gpus(store, settings, path, options, stated.only_host, taken)
    # Each host's own output is a source, so that --replace leaves the other hosts alone.
    source = " ".join(filter(None, [stated.source, stated.only_host]))
    return add_cards_import(
        store, f"gpus {name_of(path)}", inventory_records, taken=taken, source=source, replace=stated.replace
    )


def preview_gpus(
    store: Store | None,
    settings: Settings,
    path: Input,
    options: TableOptions | None,
    host: str | None,
    taken: datetime | None,
) -> pl.DataFrame:
    """The installations that `import_gpus` would store. There may be no store."""
    if taken and taken > now() + DAY:
        raise InputError(f"--at {format_time(taken)} is in the future. Give the time at which the table was taken.")
    inventory_records = read_gpus(path, options, host)
    names = inventory_records["host"].unique().to_list()
    if unknown := set(names).difference(_inventory(store, settings)(names)):
        log.warning(
            "The inventory lacks %s of this table. Cards count only in hosts that are ranked: import the hosts too, "
            "or add these names to fleet.aliases.",
            named_hosts(pl.DataFrame({"host": sorted(unknown)})),
        )
    return inventory_records


def preview_hosts(path: Path, options: TableOptions) -> pl.DataFrame:
    """The intervals that `import_hosts` would store."""
    return read_hosts(path, options)


def preview_failures(store: Store | None, settings: Settings, path: Path, options: TableOptions) -> pl.DataFrame:
    """The events that `import_failures` would store, with the policy's category and verdict. There may be no store."""
    judged = judge_events(read_failures(path, options, _inventory(store, settings)).events, settings.incidents)
    _describe(judged)
    if store:
        _check_inventory(store, settings, judged)
    return judged.drop("source", "signal", "fatal", "dated")


def import_trace(store: Store, settings: Settings, path: Input, name: str) -> Receipt:
    """Import the hosts and failures of a public trace: `infinitehbd` or `titan`."""
    if name not in TRACES:
        raise InputError(f"There is no trace '{name}'. Choose from: {', '.join(TRACES)}.")
    return _keep(store, settings, f"trace {name} {name_of(path)}", TRACES[name](path))


def import_logs(
    store: Store, settings: Settings, paths: Sequence[Path], options: LogOptions, stated: Stated
) -> Receipt:
    more = f" and {len(paths) - 1:,} more" if len(paths) > 1 else ""
    records = Records(read_logs(paths, options, load_line_filter(settings.incidents)))
    return _keep(store, settings, f"log {name_of(paths[0])}{more}", records, replace(stated, only_host=options.host))


def import_slurm(store: Store, settings: Settings, path: Path, timezone: str, stated: Stated) -> Receipt:
    return _keep(store, settings, f"slurm {name_of(path)}", Records(read_slurm_events(path, timezone)), stated)


def import_jobs(
    store: Store, settings: Settings, path: Input, options: TableOptions | None = None, *, simulated: bool = False
) -> JobsReceipt:
    attempts = read_jobs(path, options)
    if attempts.height:
        first, last = attempts.select(pl.min("start"), pl.max("end")).row(0)
        log.info("They ran from %s to %s UTC.", f"{first:%Y-%m-%d %H:%M}", f"{last:%Y-%m-%d %H:%M}")
        if last > now() + DAY:
            log.warning("Some jobs end in the future. Check the year and the date order.")
        stored = read_attempts(store, first - DAY, last + DAY)
        for caveat in attempt_caveats(attempts, stored, *known_hosts(store, settings)):
            log.warning("%s", caveat)
    killing = judge_events(kill_events(suspects(attempts.filter(IS_KILLED))), settings.incidents)
    receipt = add_jobs_import(store, f"jobs {name_of(path)}", attempts, simulated=simulated)
    if killing.height:
        _check_inventory(store, settings, killing)
    return receipt


def import_site_scores(
    store: Store, path: Path, options: TableOptions | None = None, *, higher_is_healthier: bool
) -> ScoresReceipt:
    scores = read_site_scores(path, options)
    risks = scores.with_columns(-pl.col("score")) if higher_is_healthier else scores
    return add_scores_import(store, f"health {name_of(path)}", risks)


def _keep(store: Store, settings: Settings, origin: str, records: Records, stated: Stated = _NOTHING_STATED) -> Receipt:
    events, simulated = records.events, records.simulated or stated.simulated
    judged = judge_events(events.unique(), settings.incidents)  # first, so that a broken policy stores nothing
    _describe(judged)
    covers = stated_coverage(events, stated.covers_from, stated.covers_until, stated.only_host, now())
    replaces = (stated.covers_from or EARLIEST, stated.covers_until or LATEST) if stated.replace else None
    receipt = add_import(
        store,
        origin,
        events=events,
        service_intervals=records.service_intervals,
        covers=covers,
        simulated=simulated,
        source=stated.source,
        replaces=replaces,
        inventory_records=records.inventory_records,
    )
    warn_of_revisions(store, receipt, records, replacing=stated.replace)
    if receipt.import_id is not None:
        _check_inventory(store, settings, load_events(store, settings) if judged.is_empty() else judged)
    return receipt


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
    if last > now() + DAY:
        log.warning("Some events lie in the future, up to %s. Check the year and the date order.", f"{last:%Y-%m-%d}")


def _check_inventory(store: Store, settings: Settings, judged: pl.DataFrame) -> None:
    hosts, aliases = known_hosts(store, settings)
    report(*import_caveats(hosts, judged.filter(verdict="failure"), aliases))


def _inventory(store: Store | None, settings: Settings) -> Inventory:
    """The store is read only if a name needs it, as few files do."""
    known = cache(partial(known_hosts, settings=settings))

    def match(names: Collection[str]) -> dict[str, str]:
        if store is None:
            return {}
        hosts, aliases = known(store)
        return match_names(names, hosts["host"].to_list(), aliases)

    return match


def known_hosts(store: Store, settings: Settings) -> tuple[pl.DataFrame, dict[str, str]]:
    """The hosts that a table lists or monitoring saw, each by its one name, and their aliases."""
    listed = read_service_intervals(store)
    aliases = all_aliases(settings.fleet.aliases, listed)
    sources = [rows.select("host").unique() for rows in (listed, read_sightings(store))]
    return pl.concat(unify_names(sources, aliases)), aliases
