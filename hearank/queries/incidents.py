"""The incidents on record, and the events that do not count."""

import polars as pl

from hearank.domain.cards import IDENTITY_SIGNAL
from hearank.history.incidents.merging import merge_incidents
from hearank.history.loading import load_events, load_history
from hearank.history.names.matching import all_aliases, find_host
from hearank.settings import Settings
from hearank.store import Store


def list_incidents(store: Store, settings: Settings, host: str | None = None) -> pl.DataFrame:
    return merge_incidents(
        failures_of(store, settings, host)[1] if host else load_history(store, settings).all_failures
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
    known = {*history.service_intervals["host"], *history.all_failures["host"]}
    if typed not in known:
        known.update(load_events(store, settings)["host"])
    aliases = all_aliases(settings.fleet.aliases, history.service_intervals)
    host = find_host(typed, known, aliases, f"No source names the host {typed!r}.")
    return host, history.all_failures.filter(host=host)
