"""Readings of degraded cards and links."""

import sqlite3
from collections.abc import Collection, Sequence
from datetime import datetime

import msgspec
import polars as pl

from hearank.core import EARLIEST, LATEST, Span
from hearank.core.times import to_micros
from hearank.domain.degradation import PART, READINGS
from hearank.store.directory import Store
from hearank.store.sql import query_frame, to_rows

_PART = ", ".join(PART)


def add_readings(connection: sqlite3.Connection, readings: pl.DataFrame, entry: int | None) -> int:
    """Returns how many are new. The first reading of a step stands."""
    if readings.is_empty():
        return 0
    sql = f"INSERT OR IGNORE INTO degradation VALUES ({', '.join('?' * len(READINGS))}, ?)"
    return connection.executemany(sql, ((*row, entry) for row in to_rows(readings.select(list(READINGS))))).rowcount


def read_readings(store: Store, span: Span = (EARLIEST, LATEST), hosts: Collection[str] | None = None) -> pl.DataFrame:
    """From a span's start up to its end, in order of card or link, and then of time. `hosts` are sources' names."""
    where, values = "time >= ? AND time < ?", list[object](map(to_micros, span))
    if hosts is not None:
        where += " AND host IN (SELECT value FROM json_each(?))"
        values.append(msgspec.json.encode(list(hosts)).decode())
    with store.reading(needs_format=7) as connection:
        return readings_in(connection, f"{where} ORDER BY {_PART}, time", values)


def read_degraded(store: Store, before: datetime) -> pl.DataFrame:
    """The last reading before a time of each card and link, unless it was then seen sound."""
    last = f"SELECT {_PART}, max(time) FROM degradation WHERE time < ? GROUP BY {_PART}"
    with store.reading(needs_format=7) as connection:
        return readings_in(connection, f"({_PART}, time) IN ({last}) AND cause NOT NULL", [to_micros(before)])


def readings_in(connection: sqlite3.Connection, where: str, values: Sequence[object]) -> pl.DataFrame:
    return query_frame(connection, f"SELECT {', '.join(READINGS)} FROM degradation WHERE {where}", READINGS, values)
