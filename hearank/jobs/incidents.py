"""Looking at incidents, and putting them right."""

from dataclasses import dataclass, field
from datetime import datetime

import polars as pl

from hearank.core import EARLIEST, InputError, format_time, now
from hearank.domain.cards import IDENTITY_SIGNAL
from hearank.domain.pools import Selector, check_values
from hearank.history.corrections import hosts_during, in_range, incident_at
from hearank.history.loading import load_events, load_history
from hearank.history.merging import OVER_AT, merge_incidents
from hearank.history.names import all_aliases, find_host
from hearank.settings import Settings
from hearank.store import Store
from hearank.store.clock import SKEW
from hearank.store.corrections import RangeKind, add_correction, add_range_correction


def list_incidents(store: Store, settings: Settings, host: str | None = None) -> pl.DataFrame:
    return merge_incidents(
        _failures_of(store, settings, host)[1] if host else load_history(store, settings).all_failures
    )


def list_uncounted(store: Store, settings: Settings, host: str | None = None) -> pl.DataFrame:
    """The events that are not failures: a row for each host and kind, with the policy's verdict."""
    events = load_events(store, settings).filter(pl.col("verdict") != "failure", pl.col("signal") != IDENTITY_SIGNAL)
    if host:
        events = events.filter(host=_failures_of(store, settings, host)[0])
    kind = ["host", "verdict", "signal", "xid"]
    return (
        events.sort("start", "detail")
        .group_by(kind)
        .agg(events=pl.len(), first=pl.first("start"), last=pl.last("start"), detail=pl.last("detail"))
        .sort(kind)
    )


def dismiss_incident(store: Store, settings: Settings, host: str, at: datetime, reason: str) -> int:
    """Stop counting the incident that began, or was going on, at a time. Returns the correction's number."""
    host, failures = _failures_of(store, settings, host)
    if (span := incident_at(failures, at)) is None:
        raise InputError(f"{host} has no incident at {format_time(at)}. See `hearank incidents --host {host}`.")
    return add_correction(store, "dismissal", host, *span, reason)


@dataclass(frozen=True)
class Range:
    """The failures that a correction is about. What is left out selects all, up to now."""

    start: datetime | None = None
    end: datetime | None = None
    where: Selector = field(default_factory=dict)
    category: str | None = None
    host: str | None = None


def correct_range(
    store: Store, settings: Settings, kind: RangeKind, chosen: Range, reason: str
) -> tuple[int, pl.DataFrame]:
    """Returns the correction's number, and the failures that it covers."""
    history, span = load_history(store, settings), (chosen.start or EARLIEST, chosen.end or now())
    selector = dict(chosen.where) | ({"host": [_failures_of(store, settings, chosen.host)[0]]} if chosen.host else {})
    check_values(history.spells, chosen.where)
    members = hosts_during(history.spells, span, selector) if selector else None
    covered = history.all_failures.filter(in_range(span, chosen.category, members))
    if covered.is_empty():
        raise InputError("No failure that counts matches all of that, so nothing was changed. See `hearank incidents`.")
    selection = ", ".join(f"{name}={value}" for name, values in selector.items() for value in values)
    return add_range_correction(store, kind, span, chosen.category or "", selection, members, reason), covered


def record_repair(store: Store, settings: Settings, host: str, at: datetime, reason: str) -> int:
    """End the failures that kept a host down at a time. Returns the correction's number."""
    host, _ = _failures_of(store, settings, host)
    # As they were reported, since one that only seems to be over can still be closed.
    failures = load_events(store, settings).filter(host=host, verdict="failure")
    if failures.filter(pl.col("start") <= at, at <= OVER_AT).is_empty():
        raise InputError(
            f"{host} has no open failure at {format_time(at)}, so there is nothing to end. "
            "If its hardware was changed, record that with `hearank correct swap`."
        )
    return add_correction(store, "repair", host, at, at, reason)


def record_burn_in(store: Store, settings: Settings, host: str, at: datetime, reason: str) -> int:
    """End the probation that a host's failures before a time had earned it. Returns the correction's number."""
    host, failures = _failures_of(store, settings, host)
    if at > now() + SKEW:
        raise InputError(f"{format_time(at)} is in the future. Record a burn-in once it has been passed.")
    if failures.filter(pl.col("start") < at).is_empty():
        raise InputError(f"{host} has no failure before {format_time(at)}, so it has no probation to end.")
    return add_correction(store, "burn-in", host, at, at, reason)


def _failures_of(store: Store, settings: Settings, typed: str) -> tuple[str, pl.DataFrame]:
    """The name that hearank uses for a host, however it was typed, and the host's failures."""
    history = load_history(store, settings)
    known = {*history.spells["host"], *history.all_failures["host"]}
    if typed not in known:
        known.update(load_events(store, settings)["host"])
    aliases = all_aliases(settings.fleet.aliases, history.spells)
    host = find_host(typed, known, aliases, f"No source names the host {typed!r}.")
    return host, history.all_failures.filter(host=host)
