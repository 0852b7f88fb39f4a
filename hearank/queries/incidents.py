"""The incidents on record, and the events that do not count."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated, Self

import polars as pl

from hearank.core import LATEST, InputError, UnknownNameError, format_time, now
from hearank.core.results import HIDDEN, As
from hearank.core.times import EPOCH
from hearank.domain.cards import IDENTITY_SIGNAL
from hearank.history.fleet import History
from hearank.history.incidents.merging import Incident, merge_incidents
from hearank.history.loading import load_events, load_history
from hearank.history.names.known import KnownHosts
from hearank.settings import Settings
from hearank.store import Store


@dataclass(frozen=True)
class Incidents:
    as_of: Annotated[datetime, "It uses only what happened before this time."]
    simulated: Annotated[bool, "Whether any of its data is made up."]
    total: Annotated[int, "How many incidents match."]
    incidents: Annotated[pl.DataFrame, As(list[Incident]), "A page of them, newest first."]
    known: Annotated[KnownHosts, HIDDEN]

    def page(
        self, host: str | None, start: datetime | None, end: datetime | None, offset: int, limit: int | None
    ) -> Self:
        """Pages begin with the newest, whereas `list_incidents` gives the oldest first."""
        rows = self.incidents.filter(_began(start, end), _is_among(self.known.find_all(host)) if host else True)
        return replace(self, total=rows.height, incidents=rows.reverse().slice(offset, limit))


def list_incidents(
    store: Store,
    settings: Settings,
    host: str | None = None,
    start: datetime | None = None,
    end: datetime | None = None,
) -> Incidents:
    """Oldest first. `host` may be a host list."""
    began, history = _began(start, end), load_history(store, settings, now())
    failures = history.all_failures
    if host:
        failures = failures.filter(_is_among(_known(store, settings, history, host).find_all(host)))
    rows = merge_incidents(failures).filter(began)
    return Incidents(
        history.as_of, history.simulated, rows.height, rows, KnownHosts.of(history, settings.fleet.aliases)
    )


def list_uncounted(
    store: Store,
    settings: Settings,
    host: str | None = None,
    start: datetime | None = None,
    end: datetime | None = None,
) -> pl.DataFrame:
    """The events that are not failures: a row for each host and kind, with the policy's verdict."""
    events = load_events(store, settings).filter(pl.col("verdict") != "failure", pl.col("signal") != IDENTITY_SIGNAL)
    if host:
        events = events.filter(_is_among(_known(store, settings, load_history(store, settings), host).find_all(host)))
    kind = ["host", "verdict", "signal", "xid"]
    return (
        events.filter(_began(start, end))
        .sort("start", "detail")
        .group_by(kind)
        .agg(events=pl.len(), first=pl.first("start"), last=pl.last("start"), detail=pl.last("detail"))
        .sort(kind)
    )


def failures_of(store: Store, settings: Settings, typed: str) -> tuple[str, pl.DataFrame]:
    """The name that hearank uses for a host, however it was typed, and the host's failures."""
    history = load_history(store, settings)
    host = _known(store, settings, history, typed).find(typed)
    return host, history.all_failures.filter(host=host)


def _known(store: Store, settings: Settings, history: History, typed: str) -> KnownHosts:
    known = KnownHosts.of(history, settings.fleet.aliases)
    try:
        known.find_all(typed)
    except UnknownNameError:  # it may have events, none of which count
        return KnownHosts.of(history, settings.fleet.aliases, load_events(store, settings)["host"])
    return known


def _is_among(hosts: list[str]) -> pl.Expr:
    return pl.col("host").is_in(hosts)


def _began(start: datetime | None, end: datetime | None) -> pl.Expr:
    if start and end and start >= end:
        raise InputError(f"The start, {format_time(start)}, must be before the end, {format_time(end)}.")
    return pl.col("start").is_between(start or EPOCH, end or LATEST, closed="left")
