"""The audit record: who changed which marks, pins and exemptions, and how it ended."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile
from typing import NamedTuple

import polars as pl

from hearank.core import HearankError
from hearank.core.times import from_micros, to_micros
from hearank.domain.records import TIME
from hearank.domain.tiers import Tier
from hearank.store.directory import Store
from hearank.store.sql import query_frame

UNCONFIRMED = "unconfirmed"  # still running, or killed


@dataclass(frozen=True)
class Entry:
    time: datetime
    author: str
    action: str
    detail: str
    cluster: str | None = None


class NodeChange(NamedTuple):
    node: str
    old_tier: Tier | None
    new_tier: Tier | None
    detail: str = ""


def insert_entry(connection: sqlite3.Connection, entry: Entry, changes: Iterable[NodeChange], outcome: str) -> int:
    entry_id: int = connection.execute(
        "INSERT INTO audit (time, author, action, cluster, outcome, detail) VALUES (?, ?, ?, ?, ?, ?) RETURNING id",
        [to_micros(entry.time), entry.author, entry.action, entry.cluster, outcome, entry.detail],
    ).fetchone()[0]
    connection.executemany("INSERT INTO audit_nodes VALUES (?, ?, ?, ?, ?)", ((entry_id, *row) for row in changes))
    return entry_id


@contextmanager
def audited(store: Store, entry: Entry, changes: Iterable[NodeChange] = ()) -> Iterator[None]:
    """Record changes before the block makes them, and then how it ended."""
    with store.writing() as connection:
        entry_id = insert_entry(connection, entry, changes, UNCONFIRMED)
    try:
        yield
    except HearankError as error:
        _close(store, entry_id, f"failed: {error}")
        raise
    _close(store, entry_id, "done")


def _close(store: Store, entry_id: int, outcome: str) -> None:
    with store.writing() as connection:
        connection.execute("UPDATE audit SET outcome = ? WHERE id = ?", [outcome, entry_id])


def last_entry(store: Store) -> int:
    with store.reading() as connection:
        return connection.execute("SELECT max(id) FROM audit").fetchone()[0] or 0


def failures_in_a_row(store: Store, cluster: str) -> list[datetime]:
    """The times of a cluster's last few entries, newest first, as far back as none of them was done."""
    with store.reading() as connection:
        sql = "SELECT time, outcome FROM audit WHERE cluster = ? ORDER BY id DESC LIMIT 10"
        rows = connection.execute(sql, [cluster]).fetchall()
    return [from_micros(time) for time, _ in takewhile(lambda row: row[1] != "done", rows)]


def marked_risky_since(store: Store, cluster: str, since: datetime) -> set[str]:
    """The nodes that were, or may have been, moved into the risky tier."""
    with store.reading() as connection:
        rows = connection.execute(
            "SELECT node FROM audit JOIN audit_nodes ON entry = id"
            " WHERE cluster = ? AND time > ? AND new_tier = ? AND old_tier IS NOT new_tier",
            [cluster, to_micros(since), Tier.RISKY],
        )
        return {node for (node,) in rows}


def read_entries(store: Store, since: datetime) -> pl.DataFrame:
    columns = "author, action, cluster, outcome, detail"
    return _read(store, f"SELECT time, {columns} FROM audit WHERE time >= ? ORDER BY id", columns, to_micros(since))


def read_changes(store: Store, since: datetime, node: str | None = None) -> pl.DataFrame:
    """A row for each node that an entry changed, oldest first."""
    columns = "author, action, cluster, outcome, node, old_tier, new_tier, change"
    sql = (
        f"SELECT time, {columns} FROM audit JOIN audit_nodes ON entry = id"
        " WHERE time >= ? AND node = coalesce(?, node) ORDER BY id, node"
    )
    return _read(store, sql, columns, to_micros(since), node)


def _read(store: Store, sql: str, text_columns: str, *parameters: object) -> pl.DataFrame:
    schema = {"time": TIME, **dict.fromkeys(text_columns.split(", "), pl.String())}
    with store.reading() as connection:
        return query_frame(connection, sql, schema, parameters)
