"""Reading the store's evidence as of a time, with one name for each host, and judging its events."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple, Self

import polars as pl

from hearank.core import EARLIEST, HOUR, LATEST
from hearank.core.executors import in_background
from hearank.domain.attributes import OVERWRITTEN, attribute_columns
from hearank.domain.liveness import GONE, IS_LIVENESS
from hearank.domain.monitoring import MAX_XID, SITE_SIGNAL
from hearank.domain.observation import LULLS
from hearank.domain.placeholders import real_name
from hearank.domain.records import TIME, as_events
from hearank.history.events.corrections import apply_corrections
from hearank.history.events.faults import awaits_a_gpu, with_faults, without_settled
from hearank.history.events.health import HEALTH_XIDS
from hearank.history.events.killed_jobs import excuse_planned, kill_events, share_blame, suspects
from hearank.history.events.liveness import condition_events, with_reboots
from hearank.history.events.monitored import change_events, missing_gpu_events
from hearank.history.events.policy import judge_events
from hearank.history.events.pulled import with_pulled
from hearank.history.fleet import NAMELESS, events_until
from hearank.history.names.identity import with_stand_ins
from hearank.history.names.matching import all_aliases, find_renames
from hearank.history.status.absences import derive_absences
from hearank.history.status.handover import with_handovers
from hearank.history.status.waves import judge_reboots
from hearank.settings import Settings
from hearank.store import Store, cards, corrections, degradation, evidence, monitoring, site_scores
from hearank.store.attempts import read_killed
from hearank.store.log_events import read_log_events

NEVER = LATEST + timedelta(days=1)
_NO_HOST = ""  # the new name of a placeholder that was stored as a host, unless an alias says which host it meant


class Pulled(NamedTuple):
    """The evidence that a poll may add to, with hosts as their sources spell them."""

    changes: pl.DataFrame
    log_events: pl.DataFrame

    def before(self, as_of: datetime) -> Self:
        return type(self)(self.changes.filter(pl.col("time") < as_of), self.log_events.filter(pl.col("start") < as_of))

    def unfinished(self, as_of: datetime) -> Self:
        """The rows that a later time sees otherwise."""
        goes_on = (pl.col("start") >= as_of) | (pl.col("end") > as_of)
        changes = self.changes.filter((pl.col("time") >= as_of) | awaits_a_gpu(self.changes, as_of))
        return type(self)(changes, self.log_events.filter(goes_on))


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the store knew at some time, with one name for each host."""

    events: pl.DataFrame  # in no particular order, each with the policy's `verdict`
    absences: pl.DataFrame
    reboots: pl.DataFrame
    listed: pl.DataFrame  # the intervals of the hosts table
    overwritten: pl.DataFrame  # the attributes that they had until a later import
    sightings: pl.DataFrame
    site_scores: pl.DataFrame
    imports: pl.DataFrame  # with the `host`, if any, that each says it covers
    unanswered: pl.DataFrame
    inventory_records: pl.DataFrame  # what tables and labels say of cards
    corrections: pl.DataFrame
    suspects: pl.DataFrame  # of having killed a job
    shared_blame: pl.DataFrame
    degradation: pl.DataFrame
    renames: dict[str, str]
    nameless: pl.DataFrame  # as in `History`
    known_names: pl.DataFrame  # as the hosts table and monitoring spell each `host`
    # What `events` were made from. The first is not cut at the time, and the second is every other event.
    pulled: Pulled
    filed: pl.DataFrame
    expires: datetime  # the next time at which anything else that is stored happens
    lulls: pl.DataFrame = field(default_factory=LULLS.to_frame)  # once the hosts are known; not cut at the time


def load_evidence(
    store: Store, settings: Settings, as_of: datetime = LATEST, *, xids: Collection[int] | None = None
) -> Evidence:
    """`xids` limits which Xids are read from monitoring, where application faults far outnumber the rest."""
    sighted = in_background(monitoring.read_sightings, store)
    listed, imported = evidence.read_service_intervals(store), evidence.read_events(store)
    pulled = Pulled(monitoring.read_changes(store, xids), read_log_events(store))
    corrected, scores = corrections.read_corrections(store), site_scores.read_site_scores(store)
    records, suspected = cards.read_inventory_records(store), suspects(read_killed(store))
    imports, sightings = evidence.list_imports(store).rename({"covers_host": "host"}), sighted.result()
    unanswered = evidence.read_unanswered(store)
    overwritten = evidence.read_overwritten(store) if attribute_columns(listed) else OVERWRITTEN.to_frame()
    degraded = degradation.read_readings(store)
    dated = [
        listed,
        overwritten,
        imported,
        corrected.select("start"),
        scores,
        records,
        sightings,
        degraded.select("time"),
    ]
    begun = [imported["start"], suspected["end"]]

    listed = listed.filter((pl.col("in_service_from") <= as_of).fill_null(True))
    imported, suspected = imported.filter(pl.col("start") < as_of), suspected.filter(pl.col("end") < as_of)
    scores, sightings = scores.filter(pl.col("time") <= as_of), _sightings_until(sightings, as_of)
    names = pl.concat([listed["host"], sightings["host"].rle().struct["value"]]).unique().to_frame()
    changes, logged = pulled.before(as_of)
    others = [changes, imported, logged, corrected, scores, imports, unanswered, records, suspected]
    renames = _find_renames(listed, sightings, names, others, settings.fleet.aliases)
    nameless = _count_nameless(renames, [listed, imported, scores, records], [sightings, changes, logged, corrected])
    listed, sightings, imported, corrected, scores, imports, records, suspected = (
        renamed(rows, renames) for rows in (listed, sightings, imported, corrected, scores, imports, records, suspected)
    )

    read = monitoring.read_spans(store)
    pulled = pulled._replace(changes=with_handovers(pulled.changes, sightings, renames, read, settings.prometheus))
    filed = pl.concat([imported, missing_gpu_events(sightings), kill_events(suspected)])
    judged, absences = judged_events(filed, pulled, sightings, renames, settings, as_of)
    # First, so that dismissing an incident does not spread its blame. A host that went dark settles it, crash or not.
    dark = absences.filter(detail=GONE).select("host", "start", verdict=pl.lit("failure"))
    shared = share_blame(suspected, pl.concat([judged, dark], how="diagonal"))
    judged = with_reboots(judged, reboots := judge_reboots(absences, sighted_spans(sightings)), settings.incidents)
    return Evidence(
        events=corrected_events(judged, corrected, sightings, pulled.changes, renames, as_of),
        absences=absences,
        reboots=reboots,
        listed=listed,
        overwritten=renamed(overwritten, renames),
        sightings=sightings,
        site_scores=scores,
        imports=imports,
        unanswered=renamed(unanswered, renames),
        inventory_records=records,
        corrections=corrected,
        suspects=suspected,
        shared_blame=shared,
        degradation=renamed(degraded.filter(pl.col("time") <= as_of), renames),
        renames=renames,
        nameless=nameless,
        known_names=names,
        pulled=pulled,
        filed=filed,
        expires=_next_time(dated, [*begun, shared["time"]], as_of),
    )


def judged_events(
    filed: pl.DataFrame,
    pulled: Pulled,
    sightings: pl.DataFrame,
    renames: Mapping[str, str],
    settings: Settings,
    as_of: datetime,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each event once, with its `verdict`, and the `ABSENCES`. No host's depend on another's."""
    changes, logged = (renamed(rows, renames) for rows in pulled.before(as_of))
    events = pl.concat([with_pulled(filed, logged), change_events(changes, sightings)])
    events = events_until(with_faults(events, changes), as_of)
    own = {SITE_SIGNAL + name: outcome for name, outcome in settings.prometheus.series_outcomes.items()}
    judged = excuse_planned(judge_events(events, settings.incidents, own))
    if (conditions := condition_events(facts := changes.filter(IS_LIVENESS))).height:
        judged = pl.concat([judged, judge_events(conditions, settings.incidents)], how="diagonal")
    return judged, derive_absences(facts, judged)


def corrected_events(
    judged: pl.DataFrame,
    corrected: pl.DataFrame,
    sightings: pl.DataFrame,
    changes: pl.DataFrame,
    renames: Mapping[str, str],
    as_of: datetime,
) -> pl.DataFrame:
    events = without_settled(apply_corrections(judged, corrected, sightings, changes, renames))
    return events_until(events, as_of)  # a repair may lie after `as_of`, too


def sighted_spans(sightings: pl.DataFrame) -> pl.DataFrame:
    """As `OBSERVED`."""
    return sightings.select("source", "host", since=pl.col("first") - HOUR, until="last", monitored=True)


def counted_xids(settings: Settings) -> list[int]:
    """The Xids that the policy takes for failures or warning signs, and those that explain a health check."""
    codes = pl.DataFrame({"xid": range(MAX_XID + 1)})
    samples = as_events(codes.with_columns(start=EARLIEST, signal=pl.lit("xid"), source=pl.lit("prometheus")))
    judged = judge_events(samples, settings.incidents).filter(pl.col("verdict").is_in(["failure", "warning"]))
    return sorted({*judged["xid"], *HEALTH_XIDS})


def renamed(rows: pl.DataFrame, renames: Mapping[str, str]) -> pl.DataFrame:
    rows = rows.with_columns(pl.col("host").replace(renames)) if renames else rows
    return rows.remove(host=_NO_HOST) if _NO_HOST in renames.values() else rows


def _find_renames(
    listed: pl.DataFrame,
    sightings: pl.DataFrame,
    known: pl.DataFrame,
    others: list[pl.DataFrame],
    configured: Mapping[str, str],
) -> dict[str, str]:
    strangers = (rows.select("host").drop_nulls().join(known, on="host", how="anti")["host"] for rows in others)
    names = [listed["host"], sightings["host"].rle().struct["value"], *(some.unique() for some in strangers)]
    aliases = with_stand_ins(all_aliases(configured, listed), sightings)
    renames, every = find_renames([some.to_list() for some in names], aliases), pl.concat(names).unique()
    return renames | dict.fromkeys(every.filter(real_name(every.replace(renames)).is_null()), _NO_HOST)


def _count_nameless(
    renames: Mapping[str, str], imported: list[pl.DataFrame], others: list[pl.DataFrame]
) -> pl.DataFrame:
    if not (names := [name for name, host in renames.items() if host == _NO_HOST]):
        return NAMELESS.to_frame()
    hosts = pl.concat(
        rows.select("host", imported=is_imported).filter(pl.col("host").is_in(names))
        for frames, is_imported in ((imported, True), (others, False))
        for rows in frames
    )
    return hosts.group_by("host").agg(records=pl.len(), imported=pl.any("imported")).sort("host")


def _sightings_until(sightings: pl.DataFrame, as_of: datetime) -> pl.DataFrame:
    if not (sightings["last"] > as_of).any():
        return sightings
    # Of a run that goes on, only the hours that had ended were known.
    ended = pl.max_horizontal("first", pl.lit(as_of).dt.truncate(HOUR))
    return sightings.filter(pl.col("first") <= as_of).with_columns(
        last=pl.when(pl.col("last") > as_of).then(ended).otherwise("last")
    )


def _next_time(dated: list[pl.DataFrame], begun: list[pl.Series], as_of: datetime) -> datetime:
    """Any time in `dated` counts from that very moment, and one in `begun` from just after it."""
    times = [
        *(column for rows in dated for column in rows.select(pl.col(TIME))),
        *(t + timedelta.resolution for t in begun),
    ]
    return min((time for column in times for time in column.filter(column > as_of).bottom_k(1)), default=NEVER)
