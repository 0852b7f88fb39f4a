"""Pins and exemptions. Each change is kept together with its audit entry, or not at all."""

from collections.abc import Sequence
from datetime import datetime

import polars as pl

from hearank.core.times import from_micros, to_micros
from hearank.domain.records import TIME
from hearank.domain.tiers import Override, Tier
from hearank.store.audit import Entry, NodeChange, insert_entry
from hearank.store.directory import Store
from hearank.store.sql import query_frame


def read_overrides(store: Store, at: datetime) -> dict[str, Override]:
    """Those that have not expired, by host."""
    with store.reading() as connection:
        rows = connection.execute("SELECT * FROM overrides WHERE expires > ? ORDER BY host", [to_micros(at)])
        return {
            host: Override(host, Tier(tier) if tier else None, reason, author, from_micros(expires))
            for host, tier, reason, author, expires in rows
        }


def add_overrides(store: Store, overrides: Sequence[Override], entry: Entry) -> None:
    rows = [(one.host, one.tier, one.reason, one.author, to_micros(one.expires)) for one in overrides]
    with store.writing() as connection:
        connection.executemany("INSERT OR REPLACE INTO overrides VALUES (?, ?, ?, ?, ?)", rows)
        insert_entry(connection, entry, [NodeChange(one.host, None, one.tier) for one in overrides], "done")


def remove_overrides(store: Store, overrides: Sequence[Override], entry: Entry) -> None:
    with store.writing() as connection:
        connection.executemany("DELETE FROM overrides WHERE host = ?", [(one.host,) for one in overrides])
        insert_entry(connection, entry, [NodeChange(one.host, one.tier, None) for one in overrides], "done")


def read_override_changes(store: Store, until: datetime) -> pl.DataFrame:
    """Each pin, exemption and clearing before a time."""
    sql = (
        "SELECT time, node, action, new_tier, audit.detail, author FROM audit JOIN audit_nodes ON entry = id"
        " WHERE cluster IS NULL AND time <= ? ORDER BY id"
    )
    schema = {"time": TIME, **dict.fromkeys(("host", "action", "tier", "detail", "author"), pl.String())}
    with store.reading() as connection:
        return query_frame(connection, sql, schema, [to_micros(until)])
