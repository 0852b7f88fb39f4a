"""The incidents on record, and the events that do not count."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated, Self

import polars as pl

from hearank.core import UnknownNameError, now
from hearank.core.results import HIDDEN, As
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

    def page(self, host: str | None, offset: int, limit: int | None) -> Self:
        """Pages begin with the newest, whereas `list_incidents` gives the oldest first."""
        rows = self.incidents.filter(host=self.known.find(host)) if host else self.incidents
        return replace(self, total=rows.height, incidents=rows.reverse().slice(offset, limit))


def list_incidents(store: Store, settings: Settings, host: str | None = None) -> Incidents:
    """Oldest first."""
    history = load_history(store, settings, now())
    failures = history.all_failures
    rows = merge_incidents(failures.filter(host=_name_of(store, settings, history, host)) if host else failures)
    return Incidents(
        history.as_of, history.simulated, rows.height, rows, KnownHosts.of(history, settings.fleet.aliases)
    )


def list_uncounted(store: Store, settings: Settings, host: str | None = None) -> pl.DataFrame:
    """The events that are not failures: a row for each host and kind, with the policy's verdict."""
    events = load_events(store, settings).filter(pl.col("verdict") != "failure", pl.col("signal") != IDENTITY_SIGNAL)
    if host:
        events = events.filter(host=failures_of(store, settings, host)[0])
    kind = ["host", "verdict", "signal", "xid"]
    return (
        events.sort("start", "detail")
        .group_by(kind)
        .agg(events=pl.len(), first=pl.first("start"), last=pl.last("start"), detail=pl.last("detail"))
        .sort(kind)
    )


def failures_of(store: Store, settings: Settings, typed: str) -> tuple[str, pl.DataFrame]:
    """The name that hearank uses for a host, however it was typed, and the host's failures."""
    history = load_history(store, settings)
    host = _name_of(store, settings, history, typed)
    return host, history.all_failures.filter(host=host)


def _name_of(store: Store, settings: Settings, history: History, typed: str) -> str:
    try:
        return KnownHosts.of(history, settings.fleet.aliases).find(typed)
    except UnknownNameError:  # it may have events, none of which count
        return KnownHosts.of(history, settings.fleet.aliases, load_events(store, settings)["host"]).find(typed)
