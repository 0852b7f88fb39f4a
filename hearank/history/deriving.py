"""Deriving a fleet's whole history from its evidence, by today's policy."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

import polars as pl

from hearank.core import LATEST, now
from hearank.domain.cards import logged_inventory_records
from hearank.domain.faults import IS_FOLLOWED, MISSING
from hearank.domain.installations import RECORDED_SWAPS
from hearank.domain.liveness import ANSWERS, GONE, LISTED
from hearank.domain.monitoring import TELEMETRY
from hearank.domain.observation import OBSERVED, STATED_SOURCE, UNNAMED_SOURCE
from hearank.domain.records import EVENTS, FROM_METRICS, as_service_intervals
from hearank.history.attributes import as_groups, as_known_at, derive_attributes, without_changes
from hearank.history.cards.installations import derive_installations
from hearank.history.cards.renumbering import derive_renumberings
from hearank.history.cards.swaps import derive_swaps
from hearank.history.degradation import derive_slowdowns
from hearank.history.events.drains import IS_UNCOUNTED_DRAIN
from hearank.history.events.pulled import observed_spans
from hearank.history.evidence import Evidence, counted_xids, load_evidence, renamed, sighted_spans
from hearank.history.fleet import History
from hearank.history.incidents.deriving import derive_incidents
from hearank.history.incidents.merging import KNOWN_OVER_AT
from hearank.history.incidents.returns import end_at_new_boards, end_forgotten
from hearank.history.observation.lulls import derive_lulls, with_returns
from hearank.history.service_intervals import derive_service_intervals
from hearank.history.status.absences import ABSENCES, IS_LET_GO
from hearank.history.status.cordons import derive_unschedulable, with_words
from hearank.history.topology import with_domains
from hearank.settings import Settings
from hearank.settings.logs import LogSourceSettings
from hearank.store import Store, journal, log, monitoring, telemetry
from hearank.store.cards import read_table_times
from hearank.store.liveness import read_unheard
from hearank.store.sources import read_down, read_log_sources
from hearank.store.topology import read_topologies


def derive_history(store: Store, settings: Settings, as_of: datetime) -> tuple[History, Evidence]:
    # These two are read first. Evidence that comes meanwhile is then read again later, and an ingest cannot make
    # hosts seem to have fallen silent.
    position, read_until = log.position(store), watermarks(store, as_of)
    known = load_evidence(store, settings, as_of, xids=counted_xids(settings))
    installations, swaps = _cards(known, as_of)
    given_up, topologies = _given_up(read_until, settings), read_topologies(store)
    was_handed_over = pl.col("server").is_in(list(given_up)) & pl.col("end").is_not_null()
    told = with_words(known.absences, known.pulled.changes, known.renames, as_of)
    dead = known.absences.filter(pl.col("planned").is_null(), ~was_handed_over).join(told, ["host", "start"], "anti")
    listed = without_changes(known.listed, known.sightings)
    intervals = derive_service_intervals(
        listed, known.sightings, swaps, settings.prometheus.retire_after, given_up, _presence(known, told), dead
    )
    attributes = derive_attributes(known.listed, listed, known.overwritten, known.sightings)
    intervals, attributes = as_known_at(intervals, attributes, as_of)
    intervals, topology = with_domains(intervals, topologies, settings.fleet)
    hourly = hourly_telemetry(store, known.renames)
    events = with_ends(known.events, intervals, swaps, known.sightings, hourly, newest_hour(read_until, as_of))
    failures = failures_among(events)
    incidents = derive_incidents(failures, as_groups(intervals, attributes), settings.incidents)
    if not (has_inventory := not intervals.is_empty()):
        intervals = _without_inventory(failures, installations.join(known.inventory_records, on="host", how="semi"))
        intervals, topology = with_domains(intervals, topologies, settings.fleet)
    seen = sighted_spans(known.sightings)
    corrections = known.corrections.rename({"start": "time"})
    known = replace(known, lulls=derive_lulls(store, settings, intervals, as_of))
    history = History(
        as_of=as_of,
        service_intervals=intervals.sort("host", "in_service_from", maintain_order=True),
        attributes=attributes,
        **incidents._asdict(),
        **lesser_events(events),
        rules=settings.incidents,
        site_scores=known.site_scores,
        telemetry=hourly,
        observed=pl.concat([seen, stated_spans(known.imports), logged_spans(store, settings)]),
        unanswered=known.unanswered,
        lulls=with_returns(known.lulls, store),
        read_until=read_until,
        unreadable=unreadable_sources(store, as_of),
        absences=known.absences,
        unheard=unheard_hosts(store, read_until, known.renames, as_of),
        reboots=known.reboots,
        unschedulable=derive_unschedulable(known.pulled.changes, known.renames, as_of),
        has_inventory=has_inventory,
        listed=listed["host"],
        cards=installations,
        renumberings=derive_renumberings(
            installations, known.sightings, lambda: renamed(read_table_times(store), known.renames)
        ),
        swaps=swaps,
        answers=corrections.drop_nulls("action").select("kind", "action", "host", "gpu", "time"),
        burn_ins=corrections.filter(kind="burn-in").select("host", "time"),
        repairs=corrections.filter(pl.col("kind").is_in(["repair", "done"])).select("host", "time", "reason"),
        topology=topology,
        shared_blame=known.shared_blame,
        simulated=journal.is_marked_simulated(store) or known.imports["simulated"].any(),
        degradation=known.degradation.lazy(),
        nameless=known.nameless,
        position=position,
    )
    history = history.until(as_of)
    return replace(history, slowdowns=derive_slowdowns(history)), known


def watermarks(store: Store, as_of: datetime) -> dict[str, datetime]:
    """Log sources see no host come or go, and how far they were read says nothing of Prometheus."""
    read, logs = monitoring.read_spans(store), read_log_sources(store)
    return {source: end for source in read if source not in logs for start, end in read[source] if start < as_of}


def unreadable_sources(store: Store, as_of: datetime) -> dict[str, datetime]:
    return {source: down.since for source, down in read_down(store).items() if down.since <= as_of}


def unheard_hosts(store: Store, servers: Iterable[str], renames: Mapping[str, str], as_of: datetime) -> pl.DataFrame:
    found = [
        rows.with_columns(server=pl.lit(server)) for server in servers if (rows := read_unheard(store, server)).height
    ]
    if not found:
        return ABSENCES.to_frame()
    rows = pl.concat([ABSENCES.to_frame(), *found], how="diagonal").select(list(ABSENCES))
    return renamed(rows.filter(pl.col("known") <= as_of), renames)


def newest_hour(read_until: Mapping[str, datetime], as_of: datetime) -> datetime:
    """Up to when there may be telemetry."""
    return min(as_of, max(read_until.values(), default=now()))


def hourly_telemetry(store: Store, renames: Mapping[str, str]) -> pl.LazyFrame:
    hourly = telemetry.scan_telemetry(store).drop_nulls("mean").select(list(TELEMETRY))
    return hourly.with_columns(pl.col("host").replace(renames)) if renames else hourly


def with_ends(
    events: pl.DataFrame,
    intervals: pl.DataFrame,
    swaps: pl.DataFrame,
    sightings: pl.DataFrame,
    hourly: pl.LazyFrame,
    newest: datetime,
) -> pl.DataFrame:
    changes = pl.concat([intervals.select("host", time="in_service_from"), swaps.select("host", "time")])
    return end_forgotten(end_at_new_boards(events, swaps), changes, sightings, hourly, newest)


def failures_among(events: pl.DataFrame) -> pl.DataFrame:
    return events.filter(verdict="failure").drop("verdict")


def lesser_events(events: pl.DataFrame) -> dict[str, Any]:
    """The fields of `History` for the events that do not count as failures."""
    is_reading = pl.col("source").is_in(FROM_METRICS) & (pl.col("signal") != "xid")
    return {
        "warnings": events.filter(verdict="warning").drop("verdict", "back_because"),
        "drains": events.filter(IS_UNCOUNTED_DRAIN).select(list(EVENTS)),
        "readings": events.filter(pl.col("verdict").is_in(["undated", "ignored"]), is_reading).select(list(EVENTS)),
        "missing_gpus": events.filter(signal=MISSING).select(*EVENTS, "verdict"),
        "dismissed": events.filter(verdict="dismissed").select(list(EVENTS)),
    }


def stated_spans(imports: pl.DataFrame) -> pl.DataFrame:
    return imports.drop_nulls("covers_since").select(
        source=STATED_SOURCE,
        host="host",
        since="covers_since",
        until="covers_until",
        monitored=False,
    )


def logged_spans(store: Store, settings: Settings) -> pl.DataFrame:
    """A log source observes as a file with a stated span does, so it does not vouch for a host that monitoring lost."""
    read, heard = monitoring.read_spans(store), monitoring.read_heard(store)
    rows = [
        (source, None, *span, False)
        for source in sorted(read_log_sources(store) & set(read))
        for span in observed_spans(
            read[source], heard.get(source, []), settings.log_sources.get(source, LogSourceSettings())
        )
    ]
    return pl.DataFrame(rows, OBSERVED, orient="row")


def _cards(known: Evidence, as_of: datetime) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Installations and swaps. A metric's events need not be searched, since its sightings name every card."""
    told = known.events.filter(~pl.col("source").is_in(FROM_METRICS), pl.col("gpu").is_not_null())
    named = told.filter(verdict="failure").select("host", "gpu", "start")
    recorded = known.corrections.filter(kind="swap").rename({"start": "time"}).select(list(RECORDED_SWAPS))
    records = pl.concat([known.inventory_records, logged_inventory_records(told)])
    installations = derive_installations(records, known.sightings, named, recorded)
    return installations, derive_swaps(installations, recorded, known.listed).filter(pl.col("time") <= as_of)


def _without_inventory(failures: pl.DataFrame, listed_installations: pl.DataFrame) -> pl.DataFrame:
    """A host is known from a table of cards, or else from its first failure on. A sooner start would foretell that."""
    failed = failures.select("host", since=pl.col("start") + pl.duration(microseconds=1))
    known = pl.concat([failed, listed_installations.select("host", "since")]).sort("since")
    return as_service_intervals(known.group_by("host").agg(in_service_from=pl.first("since")))


def _presence(known: Evidence, told: pl.DataFrame) -> pl.DataFrame:
    """When a silent host may still be given jobs, and when it is known to have gone. What Kubernetes `told` decides.

    A lost GPU may well take its exporter down, and a host that left the list would no longer be avoided.
    """
    stays = pl.when(IS_LET_GO | (pl.col("detail") == GONE)).then(False).when(detail=ANSWERS).then(True)
    absences = known.absences.select("host", since="start", until=pl.col("end").fill_null(LATEST), stays=stays)
    faults = known.events.filter(IS_FOLLOWED, verdict="failure")
    faults = faults.select("host", since="start", until=KNOWN_OVER_AT, stays=True)
    is_listed = pl.col("word") == LISTED
    since, until = pl.when(is_listed).then("start").otherwise("said"), pl.col("unsaid").fill_null(LATEST)
    words = told.select("host", since=since, until=until, stays=is_listed, decides=True)
    signs = pl.concat([absences.drop_nulls("stays"), faults]).with_columns(decides=False)
    return pl.concat([signs, words]).filter(pl.col("since") < pl.col("until"))


def _given_up(sources: Iterable[str], settings: Settings) -> set[str]:
    """The sources that will not be read again, as far as the configuration tells."""
    wanted = (
        {server.key for server in settings.prometheus.resolve()} if settings.prometheus.configured else set(sources)
    )
    return {UNNAMED_SOURCE, *sources} - wanted
