"""Deriving a fleet's history from the store's evidence, by today's policy."""

from datetime import datetime

import polars as pl

from hearank.core.records import as_spells
from hearank.incidents.history import History, events_until
from hearank.incidents.merging import mark_incidents
from hearank.incidents.policy import judge_events
from hearank.settings import Settings
from hearank.store import Store, evidence


def load_events(store: Store, settings: Settings, as_of: datetime | None = None) -> pl.DataFrame:
    """The events of every source as they were known at `as_of`, each with the policy's `verdict`."""
    events = evidence.read_events(store)
    return judge_events(events_until(events, as_of) if as_of else events, settings.incidents)


def load_history(store: Store, settings: Settings, as_of: datetime | None = None) -> History:
    """The history as it was known at `as_of`, or all of it."""
    judged, spells = load_events(store, settings, as_of), evidence.read_spells(store)
    if as_of:
        spells = spells.filter((pl.col("in_service_from") <= as_of).fill_null(True))
    failures = mark_incidents(judged.filter(verdict="failure").drop("verdict"), settings.incidents.merge_gap)
    has_inventory = not spells.is_empty()
    if not has_inventory:
        # A host is known only from its first failure on. Any earlier start would foretell that failure.
        first_known = pl.min("start") + pl.duration(microseconds=1)
        spells = as_spells(failures.group_by("host").agg(in_service_from=first_known))
    history = History(
        spells=spells.sort("host", "in_service_from", maintain_order=True),
        failures=failures,
        warnings=judged.filter(verdict="warning").drop("verdict"),
        has_inventory=has_inventory,
    )
    return history.until(as_of) if as_of else history
