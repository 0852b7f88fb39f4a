"""Deriving a fleet's history from the store's evidence, by today's policy."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from hearank.core import EARLIEST, HOUR, LATEST, Span, now
from hearank.core.executors import in_background
from hearank.domain.cards import logged_inventory_records
from hearank.domain.installations import RECORDED_SWAPS
from hearank.domain.monitoring import MAX_XID, SITE_SIGNAL, TELEMETRY
from hearank.domain.observation import OBSERVED, UNNAMED_SOURCE
from hearank.domain.records import EVENTS, FROM_METRICS, as_events, as_service_intervals
from hearank.history.cards.installations import derive_installations
from hearank.history.cards.swaps import derive_swaps
from hearank.history.events.corrections import apply_corrections
from hearank.history.events.health import HEALTH_XIDS
from hearank.history.events.killed_jobs import excuse_planned, kill_events, share_blame, suspects
from hearank.history.events.monitored import change_events, missing_gpu_events
from hearank.history.events.policy import judge_events
from hearank.history.events.pulled import observed_spans, with_pulled
from hearank.history.fleet import History, events_until
from hearank.history.incidents.deriving import derive_incidents
from hearank.history.incidents.returns import end_forgotten
from hearank.history.names.identity import with_stand_ins
from hearank.history.names.matching import all_aliases, find_renames
from hearank.history.service_intervals import derive_service_intervals
from hearank.history.topology import with_domains
from hearank.settings import Settings
from hearank.settings.logs import LogSourceSettings
from hearank.store import Store, cards, corrections, evidence, journal, log, monitoring, site_scores, telemetry
from hearank.store.attempts import read_killed
from hearank.store.log_events import read_log_events
from hearank.store.sources import read_log_sources
from hearank.store.topology import read_topologies


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the store knew at some time, with one name for each host."""

    events: pl.DataFrame  # in no particular order, each with the policy's `verdict`
    listed: pl.DataFrame  # the intervals of the hosts table
    sightings: pl.DataFrame
    site_scores: pl.DataFrame
    imports: pl.DataFrame  # with the `host`, if any, that each says it covers
    renames: dict[str, str]
    inventory_records: pl.DataFrame  # what tables and labels say of cards
    corrections: pl.DataFrame  # each with its `time`
    shared_blame: pl.DataFrame


def load_events(store: Store, settings: Settings, as_of: datetime = LATEST) -> pl.DataFrame:
    """The events of every source as they were known at `as_of`, each with the policy's `verdict`."""
    return load_evidence(store, settings, as_of).events


def load_history(store: Store, settings: Settings, as_of: datetime = LATEST) -> History:
    """The fleet as it was known at `as_of`. By default, with all the evidence, whatever its date."""
    position = log.position(store)
    # The watermark is read first, so that an ingest meanwhile cannot make hosts seem to have fallen silent.
    read = monitoring.read_spans(store)
    # Log sources see no host come or go, and how far they were read says nothing of Prometheus.
    logs = {source: read.pop(source) for source in sorted(read_log_sources(store)) if source in read}
    read_until = {source: end for source, spans in read.items() for start, end in spans if start < as_of}
    known = load_evidence(store, settings, as_of, xids={*_counted_xids(settings), *HEALTH_XIDS})
    (installations, swaps), given_up = _cards(known, as_of), _given_up(read_until, settings)
    service_intervals = derive_service_intervals(
        known.listed, known.sightings, swaps, settings.prometheus.retire_after, given_up
    )
    service_intervals, topology = with_domains(service_intervals, topologies := read_topologies(store), settings.fleet)
    changes = pl.concat([service_intervals.select("host", time="in_service_from"), swaps.select("host", "time")])
    hourly = telemetry.scan_telemetry(store).drop_nulls("mean").select(list(TELEMETRY))
    hourly = hourly.with_columns(_rename(known.renames))
    events = end_forgotten(known.events, changes, known.sightings, hourly, min(as_of, now()))
    failures = events.filter(verdict="failure").drop("verdict")
    incidents = derive_incidents(failures, service_intervals, settings.incidents)
    has_inventory = not service_intervals.is_empty()
    if not has_inventory:
        service_intervals = _without_inventory(
            failures, installations.join(known.inventory_records, on="host", how="semi")
        )
        service_intervals, topology = with_domains(service_intervals, topologies, settings.fleet)
    history = History(
        as_of=as_of,
        service_intervals=_in_order(service_intervals),
        **incidents._asdict(),
        rules=settings.incidents,
        warnings=known.events.filter(verdict="warning").drop("verdict"),
        site_scores=known.site_scores,
        telemetry=hourly,
        observed=pl.concat([_observed(known), _logged(logs, monitoring.read_heard(store), settings)]),
        read_until=read_until,
        has_inventory=has_inventory,
        listed=known.listed["host"],
        readings=known.events.filter(
            pl.col("verdict").is_in(["undated", "ignored"]),
            pl.col("source").is_in(FROM_METRICS),
            pl.col("signal") != "xid",
        ).select(list(EVENTS)),
        dismissed=known.events.filter(verdict="dismissed").select(list(EVENTS)),
        cards=installations,
        swaps=swaps,
        answers=known.corrections.drop_nulls("action").select("kind", "action", "host", "gpu", "time"),
        burn_ins=known.corrections.filter(kind="burn-in").select("host", "time"),
        repairs=known.corrections.filter(pl.col("kind").is_in(["repair", "done"])).select("host", "time", "reason"),
        topology=topology,
        shared_blame=known.shared_blame,
        position=position,
        simulated=journal.is_marked_simulated(store) or known.imports["simulated"].any(),
    )
    return history.until(as_of)


def load_evidence(
    store: Store, settings: Settings, as_of: datetime = LATEST, *, xids: Collection[int] | None = None
) -> Evidence:
    """`xids` limits which Xids are read from monitoring, where application faults far outnumber the rest."""
    sighted = in_background(monitoring.read_sightings, store)
    listed, imported = evidence.read_service_intervals(store), evidence.read_events(store)
    changes, sightings = monitoring.read_changes(store, xids), _sightings_until(sighted.result(), as_of)
    corrected, scores = corrections.read_corrections(store), site_scores.read_site_scores(store)
    listed = listed.filter((pl.col("in_service_from") <= as_of).fill_null(True))
    imported, changes = imported.filter(pl.col("start") < as_of), changes.filter(pl.col("time") < as_of)
    scores, pulled = scores.filter(pl.col("time") <= as_of), read_log_events(store).filter(pl.col("start") < as_of)

    imports = evidence.list_imports(store).rename({"covers_host": "host"})
    inventory_records, suspected = (
        cards.read_inventory_records(store),
        suspects(read_killed(store)).filter(pl.col("end") < as_of),
    )
    frames, known = (
        [changes, imported, pulled, corrected, scores, imports, inventory_records, suspected],
        _names(listed, sightings),
    )
    strangers = [frame.select("host").drop_nulls().join(known, on="host", how="anti")["host"] for frame in frames]
    renames, listed, sightings = _with_one_name(
        listed, sightings, [names.unique().sort() for names in strangers], settings.fleet.aliases
    )
    changes, imported, pulled, corrected, scores, imports, inventory_records, suspected = (
        frame.with_columns(_rename(renames)) if renames else frame for frame in frames
    )

    missing = in_background(missing_gpu_events, sightings)
    errors = change_events(changes, sightings)
    events = pl.concat([with_pulled(imported, pulled), errors, missing.result(), kill_events(suspected)])
    events = events_until(events, as_of)
    own = {SITE_SIGNAL + name: outcome for name, outcome in settings.prometheus.series_outcomes.items()}
    judged = excuse_planned(judge_events(events, settings.incidents, own))
    shared = share_blame(suspected, judged)  # first, so that dismissing an incident does not spread its blame
    judged = apply_corrections(judged, corrected, renames)
    corrected = corrected.rename({"start": "time"})
    # A repair may lie after `as_of`, too.
    return Evidence(
        events_until(judged, as_of), listed, sightings, scores, imports, renames, inventory_records, corrected, shared
    )


def _cards(known: Evidence, as_of: datetime) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Installations and swaps. A metric's events need not be searched, since its sightings name every card."""
    told = known.events.filter(~pl.col("source").is_in(FROM_METRICS), pl.col("gpu").is_not_null())
    named = told.filter(verdict="failure").select("host", "gpu", "start")
    recorded = known.corrections.filter(kind="swap").select(list(RECORDED_SWAPS))
    installations = derive_installations(
        pl.concat([known.inventory_records, logged_inventory_records(told)]), known.sightings, named, recorded
    )
    return installations, derive_swaps(installations, recorded, known.listed).filter(pl.col("time") <= as_of)


def _without_inventory(failures: pl.DataFrame, listed_installations: pl.DataFrame) -> pl.DataFrame:
    """A host is known from a table of cards, or else from its first failure on. A sooner start would foretell that."""
    failed = failures.select("host", since=pl.col("start") + pl.duration(microseconds=1))
    known = pl.concat([failed, listed_installations.select("host", "since")]).sort("since")
    return as_service_intervals(known.group_by("host").agg(in_service_from=pl.first("since")))


def _sightings_until(sightings: pl.DataFrame, as_of: datetime) -> pl.DataFrame:
    if not (sightings["last"] > as_of).any():
        return sightings
    # Of a run that goes on, only the hours that had ended were known.
    ended = pl.max_horizontal("first", pl.lit(as_of).dt.truncate(HOUR))
    return sightings.filter(pl.col("first") <= as_of).with_columns(
        last=pl.when(pl.col("last") > as_of).then(ended).otherwise("last")
    )


def _names(listed: pl.DataFrame, sightings: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([listed["host"], sightings["host"].rle().struct["value"]]).unique().to_frame()


def _with_one_name(
    listed: pl.DataFrame, sightings: pl.DataFrame, strangers: list[pl.Series], configured: Mapping[str, str]
) -> tuple[dict[str, str], pl.DataFrame, pl.DataFrame]:
    """The renames, and both frames with them made. `strangers` are the further names in each other kind of evidence."""
    aliases = with_stand_ins(all_aliases(configured, listed), sightings)
    names = [listed["host"], sightings["host"].rle().struct["value"], *strangers]
    renames = find_renames([some.to_list() for some in names], aliases)
    return renames, listed.with_columns(_rename(renames)), sightings.with_columns(_rename(renames))


def _in_order(service_intervals: pl.DataFrame) -> pl.DataFrame:
    return service_intervals.sort("host", "in_service_from", maintain_order=True)


def _observed(known: Evidence) -> pl.DataFrame:
    seen = known.sightings.select("source", "host", since=pl.col("first") - HOUR, until="last", monitored=True)
    stated = known.imports.drop_nulls("covers_since").select(
        source=pl.format("import {} ({})", "id", "origin"),
        host="host",
        since="covers_since",
        until="covers_until",
        monitored=False,
    )
    return pl.concat([seen, stated])


def _logged(read: Mapping[str, list[Span]], heard: Mapping[str, list[Span]], settings: Settings) -> pl.DataFrame:
    """A log source observes as a file with a stated span does, so it does not vouch for a host that monitoring lost."""
    rows = [
        (source, None, *span, False)
        for source, spans in read.items()
        for span in observed_spans(spans, heard.get(source, []), settings.log_sources.get(source, LogSourceSettings()))
    ]
    return pl.DataFrame(rows, OBSERVED, orient="row")


def _given_up(sources: Iterable[str], settings: Settings) -> set[str]:
    """The sources that will not be read again, as far as the configuration tells."""
    wanted = (
        {server.key for server in settings.prometheus.resolve()} if settings.prometheus.configured else set(sources)
    )
    return {UNNAMED_SOURCE, *sources} - wanted


def _rename(renames: dict[str, str]) -> pl.Expr:
    return pl.col("host").replace(renames) if renames else pl.col("host")


def _counted_xids(settings: Settings) -> list[int]:
    """The Xids that the policy takes for failures or warning signs."""
    codes = pl.DataFrame({"xid": range(MAX_XID + 1)})
    samples = as_events(codes.with_columns(start=EARLIEST, signal=pl.lit("xid"), source=pl.lit("prometheus")))
    judged = judge_events(samples, settings.incidents)
    return judged.filter(pl.col("verdict").is_in(["failure", "warning"])).get_column("xid").to_list()
