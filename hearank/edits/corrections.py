"""Putting incidents right."""

import shlex
from dataclasses import dataclass, field
from datetime import datetime

import polars as pl

from hearank.core import EARLIEST, InputError, Subject, UnknownNameError, format_time, now, warn
from hearank.domain.faults import IS_FOLLOWED, MISSING
from hearank.domain.pools import Selector, check_values
from hearank.domain.slowdowns import IS_OPEN
from hearank.edits.signing import Made, signed
from hearank.history.attributes import as_groups
from hearank.history.cards.blame import brought_failures
from hearank.history.events.corrections import hosts_during, in_range, incident_at
from hearank.history.events.drains import MAY_KEEP_DOWN
from hearank.history.incidents.merging import KNOWN_OVER_AT, OVER_AT
from hearank.history.loading import load_events, load_history
from hearank.history.names.matching import with_hosts_named
from hearank.queries.incidents import failures_of
from hearank.settings import Settings
from hearank.store import Store
from hearank.store.clock import SKEW
from hearank.store.corrections import (
    RangeKind,
    add_correction,
    add_range_correction,
    read_corrections,
    remove_correction,
)
from hearank.tasks.work_list import republish


def dismiss_incident(
    store: Store, settings: Settings, host: str, at: datetime, reason: str, author: str | None = None
) -> Made:
    """Stop counting the incident that began, or was going on, at a time."""
    host, failures = failures_of(store, settings, host)
    if span := incident_at(failures, at):
        number = add_correction(store, "dismissal", host, *span, reason, author=(author := signed(author)))
        republish(store, settings)
        return Made(number, author, reason)
    dismissed = load_history(store, settings).dismissed.filter(host=host).with_columns(opens_incident=False)
    for earlier in read_corrections(store).filter(kind="dismissal", host=host).iter_rows(named=True):
        if incident_at(dismissed.filter(pl.col("start").is_between(earlier["start"], earlier["end"])), at):
            return Made(earlier["id"], earlier["author"] or "", earlier["reason"], new=False)
    raise UnknownNameError(
        f"{host} has no incident at {format_time(at)}. See `hearank incidents --host {shlex.quote(host)}`."
    )


def undo_correction(store: Store, settings: Settings, number: int, reason: str, author: str | None = None) -> None:
    remove_correction(store, number, signed(author), reason)
    republish(store, settings)


@dataclass(frozen=True)
class Range:
    """The failures that a correction is about. What is left out selects all, up to now."""

    start: datetime | None = None
    end: datetime | None = None
    where: Selector = field(default_factory=dict)
    category: str | None = None
    host: str | None = None


def correct_range(
    store: Store, settings: Settings, kind: RangeKind, chosen: Range, reason: str, author: str | None = None
) -> tuple[int, pl.DataFrame]:
    """Returns the correction's number, and the failures that it covers."""
    history, span = load_history(store, settings), (chosen.start or EARLIEST, chosen.end or now())
    where = with_hosts_named(chosen.where, history.service_intervals, settings.fleet.aliases)
    selector = dict(where) | ({"host": [failures_of(store, settings, chosen.host)[0]]} if chosen.host else {})
    groups = as_groups(history.service_intervals, history.attributes)
    check_values(groups, where)
    members = hosts_during(groups, span, selector) if selector else None
    covered = history.all_failures.filter(in_range(span, chosen.category, members))
    if covered.is_empty():
        raise InputError("No failure that counts matches all of that, so nothing was changed. See `hearank incidents`.")
    selection = ", ".join(f"{name}={value}" for name, values in selector.items() for value in values)
    number = add_range_correction(store, kind, span, chosen.category or "", selection, members, reason, signed(author))
    return number, covered


def record_repair(
    store: Store, settings: Settings, host: str, at: datetime, reason: str, author: str | None = None
) -> int:
    """End the failures, drains and slowdowns that a host had at a time. Returns the correction's number."""
    host, _ = failures_of(store, settings, host)
    # As they were reported, since one that only seems to be over can still be closed.
    failures = load_events(store, settings).filter(MAY_KEEP_DOWN | (pl.col("signal") == MISSING), host=host)
    is_slow = load_history(store, settings, at).slowdowns.filter(IS_OPEN, host=host).height
    if failures.filter(pl.col("start") <= at, at <= KNOWN_OVER_AT).is_empty() and not is_slow:
        raise InputError(
            f"{host} has no open failure, drain or slowdown at {format_time(at)}, so there is nothing to end. "
            "If its hardware was changed, record that with `hearank correct swap`."
        )
    number = add_correction(store, "repair", host, at, at, reason, author=signed(author))
    standing = load_events(store, settings).filter("open", IS_FOLLOWED, verdict="failure", host=host).sort("start")
    if standing.height:
        warn(
            "repair.fault-stands",
            Subject("hosts", host),
            f"{host} stays down, since its fault stood when it was last read: {standing['detail'][0]}.",
            "That ends when the readings show it mended, or once the host has been restarted and has reported for a "
            "whole hour without the card. If the card was pulled after that time, record the repair again with the "
            "real one.",
        )
    return number


def record_burn_in(
    store: Store, settings: Settings, host: str, at: datetime, reason: str, author: str | None = None
) -> int:
    """End the probation that a host's failures before a time had earned it. Returns the correction's number."""
    host, failures = failures_of(store, settings, host)
    if at > now() + SKEW:
        raise InputError(f"{format_time(at)} is in the future. Record a burn-in once it has been passed.")
    if failures.filter(pl.col("start") < at).is_empty() and not _has_other_doubts(store, settings, host, at):
        raise InputError(f"{host} has no failure before {format_time(at)}, so it has no probation to end.")
    if not failures.filter(pl.col("start") < at, at < OVER_AT).is_empty():
        warn(
            "burn-in.host-down",
            Subject("hosts", host),
            f"{host} is down at {format_time(at)}, so this burn-in will not end the probation of its return.",
            "If it was back by then, say so with `hearank correct repair --at`.",
        )
    return add_correction(store, "burn-in", host, at, at, reason, author=signed(author))


def _has_other_doubts(store: Store, settings: Settings, host: str, at: datetime) -> bool:
    """A silence earns probation too, and so does a card that failed elsewhere."""
    history = load_history(store, settings, at)
    return host in history.absences["host"] or host in brought_failures(history, EARLIEST)["host"]
