"""Advancing a saved state by what polls have brought since. It gives what deriving the fleet anew would.

Only the hosts that the news names are derived again. News that could reach further, such as a new name, a card in a
new place or the makings of an outage, is left to a rebuild.
"""

from dataclasses import replace
from datetime import datetime
from typing import Any

import polars as pl

from hearank.core import DAY, HOUR
from hearank.domain.cards import logged_inventory_records, plain_name
from hearank.domain.installations import names_a_card
from hearank.domain.monitoring import SIGHTINGS
from hearank.history.degradation import advance_slowdowns
from hearank.history.deriving import (
    failures_among,
    hourly_telemetry,
    lesser_events,
    logged_spans,
    newest_hour,
    unheard_hosts,
    unreadable_sources,
    with_ends,
)
from hearank.history.events.liveness import with_reboots
from hearank.history.evidence import Pulled, corrected_events, judged_events, renamed
from hearank.history.fleet import History, lulls_until, observed_until
from hearank.history.incidents.deriving import Incidents, revise_incidents
from hearank.history.observation.lulls import with_returns
from hearank.history.saving import FRAMES, Header, terms_of
from hearank.history.state import RECENT, FleetState
from hearank.history.status.cordons import derive_unschedulable
from hearank.history.status.waves import BLACKOUT, WENT_DOWN, revise_reboots
from hearank.settings import Settings
from hearank.store import Store, journal, monitoring
from hearank.store.state import Saved

# What makes a row the same row, as in the store.
_KEYS = ["signal", "xid", "host", "gpu", "time", "reading"], ["server", "identity"]
# News is taken in anew at each refresh until the state is saved again, so that of a wave is worth one rebuild.
_MOST_HOSTS = 2000
_HOST = pl.col("host")


def advance(saved: Saved[Header], store: Store, settings: Settings, as_of: datetime) -> FleetState | None:
    """None if it takes a rebuild."""
    header = saved.header
    if not (header.as_of <= as_of < header.expires and header.terms == terms_of(settings)):
        return None
    if (polled := monitoring.read_polled(store, header.position, header.xids)) is None:
        return None
    unfinished = Pulled(*(saved.frame(f"unfinished_{name}") for name in Pulled._fields))
    news = _revised(unfinished, Pulled(polled.changes, polled.log_events)).before(as_of)
    history: History | None = replace(_restored(saved, store, settings, as_of), position=polled.position)
    if history and any(rows.height for rows in news):
        history = _with_news(history, news, saved, settings)
    if history and polled.degradation.height:
        history = _with_readings(history, polled.degradation, saved)
    if history is None:
        return None
    # The cached properties that no poll changes.
    vars(history).update(last_monitored=saved.frame("last_monitored"), has_one_card_a_host=header.has_one_card_a_host)
    return FleetState(
        history, saved.scan("old_warnings"), saved.scan("old_signs"), header.as_of - RECENT, header.origin
    )


def _restored(saved: Saved[Header], store: Store, settings: Settings, as_of: datetime) -> History:
    header = saved.header
    frames: dict[str, Any] = {name: saved.frame(name) for name in FRAMES}
    # These may reach past any one time, and a poll may find that a log was not silent.
    spans = observed_until(pl.concat([saved.frame("stated"), logged_spans(store, settings)]), as_of)
    frames["lulls"] = lulls_until(with_returns(frames["lulls"], store), as_of)
    frames["unheard"] = unheard_hosts(store, header.read_until, header.renames, as_of)
    return History(
        as_of=as_of,
        **frames | {"observed": pl.concat([frames["observed"], spans], rechunk=False)},
        rules=settings.incidents,
        telemetry=hourly_telemetry(store, header.renames).filter(pl.col("time") <= as_of),
        degradation=saved.scan("degradation"),
        read_until=header.read_until,
        unreadable=unreadable_sources(store, as_of),
        has_inventory=header.has_inventory,
        simulated=header.simulated or journal.is_marked_simulated(store),
        listed=saved.frame("listed").to_series(),
        topology=header.topology,
    )


def _with_news(history: History, news: Pulled, saved: Saved[Header], settings: Settings) -> History | None:
    as_of, renames, recent_from = history.as_of, saved.header.renames, saved.header.as_of - RECENT
    told = pl.concat([news.changes.select("host", start="time"), news.log_events.select("host", "start")])
    hosts, earliest = set(renamed(told, renames)["host"]), min(told["start"].bottom_k(1))
    if len(hosts) > _MOST_HOSTS:
        return None
    is_touched = _HOST.is_in(list(hosts))
    spellings = hosts | {name for name, host in renames.items() if host in hosts}
    filed, before = (
        saved.of_hosts("filed", hosts),
        Pulled(*(saved.of_hosts(name, spellings) for name in Pulled._fields)),
    )
    if (
        not history.has_inventory
        or earliest < recent_from + DAY  # it could change the warning signs that stay packed
        or _has_new_names(news, before, saved.frame("known_names").filter(_HOST.is_in(list(spellings))))
        or _may_move_cards(renamed(news.log_events, renames), history.cards)
        # It could settle which host killed a job.
        or saved.frame("suspects").filter(is_touched, pl.col("end") > earliest - HOUR).height
    ):
        return None

    pulled = _revised(before, news)
    # Sightings are many, and serve only to date a change, to end a ticket or to confirm a repair.
    corrections = saved.frame("corrections")
    is_repaired = corrections.height and corrections.filter(is_touched, kind="repair").height
    needs_sightings = not pulled.changes["dated"].all() or filed["open"].any() or is_repaired
    sightings = saved.of_hosts("sightings", hosts) if needs_sightings else SIGHTINGS.to_frame()
    judged, absences = judged_events(filed, pulled, sightings, renames, settings, as_of)
    if (revised := _with_absences(history, is_touched, absences)) is None:
        return None
    history = revised
    judged = with_reboots(judged, history.reboots.filter(is_touched), history.rules)
    events = corrected_events(judged, corrections, sightings, pulled.changes, renames, as_of)
    intervals, newest = history.service_intervals, newest_hour(history.read_until, as_of)
    events = with_ends(events, intervals.filter(is_touched), history.swaps, sightings, history.telemetry, newest)
    failures = failures_among(events)
    standing = Incidents(history.failures, history.outages, history.unsettled)
    groups = saved.frame("groups") if history.attributes.height else intervals
    if (incidents := revise_incidents(standing, is_touched, failures, groups, history.rules)) is None:
        return None
    lesser = lesser_events(events)
    lesser["warnings"] = lesser["warnings"].filter(pl.col("start") >= recent_from)
    lesser["unschedulable"] = derive_unschedulable(pulled.changes, renames, as_of)
    spliced: dict[str, Any] = {
        name: pl.concat([getattr(history, name).filter(~is_touched), rows]) for name, rows in lesser.items()
    }
    return replace(history, **incidents._asdict(), **spliced)


def _with_readings(history: History, readings: pl.DataFrame, saved: Saved[Header]) -> History | None:
    if (news := renamed(readings.filter(pl.col("time") <= history.as_of), saved.header.renames)).is_empty():
        return history
    if (spells := advance_slowdowns(history.slowdowns, history.degradation, news, saved.frame("cuts"))) is None:
        return None
    return replace(history, degradation=pl.concat([history.degradation, news.lazy()]), slowdowns=spells)


def _with_absences(history: History, is_touched: pl.Expr, absences: pl.DataFrame) -> History | None:
    """None if they make or change an outage, or show another host's crash to have been none."""
    if (former := history.absences.filter(is_touched)).equals(absences):
        return history
    spliced = pl.concat([history.absences.filter(~is_touched), absences], rechunk=False)
    both = pl.concat([former, absences]).filter(WENT_DOWN)
    if (changed := both.filter(both.is_unique())).is_empty():
        return replace(history, absences=spliced)
    reboots = revise_reboots(history.reboots, spliced, history.observed, changed.select(pl.min("start")).item())
    reaches_further = ~is_touched | (pl.col("kind") == BLACKOUT)
    if not reboots.filter(reaches_further).equals(history.reboots.filter(reaches_further)):
        return None
    return replace(history, absences=spliced, reboots=reboots)


def _revised(old: Pulled, new: Pulled) -> Pulled:
    return Pulled(
        *(
            pl.concat([rows.join(newer, on=key, how="anti"), newer]) if newer.height else rows
            for rows, newer, key in zip(old, new, _KEYS, strict=True)
        )
    )


def _has_new_names(news: Pulled, before: Pulled, known: pl.DataFrame) -> bool:
    """Which spelling is shown depends on the kind of evidence that has it, so a stranger is new to each kind."""
    return any(
        set(new["host"]) - {*known["host"], *old["host"].unique()} for new, old in zip(news, before, strict=True)
    )


def _may_move_cards(log_events: pl.DataFrame, cards: pl.DataFrame) -> bool:
    """A kernel names a card before its first Xid, which nearly always repeats what is known."""
    if log_events.is_empty():
        return False
    if log_events.select(names_a_card(plain_name(pl.col("gpu"))).any()).item():
        return True
    if (records := logged_inventory_records(log_events).with_row_index("record")).is_empty():
        return False
    present = cards.filter(_HOST.is_in(records["host"].implode()), pl.col("until").is_null())
    repeated = records.join(present, left_on=["host", "uuid", "address"], right_on=["host", "gpu", "slot"]).filter(
        (pl.col("since_right") <= pl.col("since")).fill_null(True),
        pl.col("serial").is_null() | (pl.col("serial") == pl.col("serial_right")),
    )
    return repeated["record"].n_unique() < records.height
