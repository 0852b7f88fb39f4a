"""The events and bookmarks of log sources."""

import sqlite3

import polars as pl

from hearank.core import Span
from hearank.core.times import to_micros
from hearank.domain.monitoring import Batch
from hearank.domain.records import EVENTS, as_events
from hearank.store.directory import Store
from hearank.store.sql import query_frame, to_rows

_COLUMNS = ("host", "start", "end", "open", "source", "signal", "xid", "category", "gpu", "fatal", "dated", "detail")
_REVISED = ("start", "end", "open", "signal", "xid", "detail")
_LATE_ENTRIES = 1000


def add_log_events(connection: sqlite3.Connection, source: str, batch: Batch, entry: int | None) -> int:
    """Returns how many events are new or revised. A drain's last state stands, and a message's first in its period."""
    if batch.bookmark is not None:
        connection.execute("INSERT OR REPLACE INTO bookmarks VALUES (?, ?)", [source, batch.bookmark])
    rows = batch.events.select(pl.lit(source).alias("server"), "identity", *_COLUMNS, entry=pl.lit(entry, pl.Int64))
    old, new = (f"({_names(_REVISED, table)})" for table in ("", "excluded."))
    return connection.executemany(
        f"INSERT INTO pulled_events VALUES ({', '.join('?' * rows.width)}) ON CONFLICT DO UPDATE "
        f"SET {old} = {new}, entry = excluded.entry "
        f"WHERE iif(source = 'slurm', {new} IS NOT {old}, (excluded.start, excluded.detail) < (start, detail))",
        to_rows(rows),
    ).rowcount


def read_log_events(store: Store) -> pl.DataFrame:
    """`EVENTS`, each with the `server` that gave it and its `identity` there."""
    with store.reading(needs_format=3) as connection:
        return log_events_in(connection)


def read_xid_lines(store: Store, span: Span, *, lately_polled: bool) -> pl.DataFrame:
    """Those of the driver's errors in a span. Only what the last polls brought can be found without reading all."""
    where = f"signal IN ('xid', 'off_the_bus') AND start BETWEEN {to_micros(span[0])} AND {to_micros(span[1])}"
    if lately_polled:
        where += f" AND entry > (SELECT max(entry) FROM pulled_events WHERE entry NOT NULL) - {_LATE_ENTRIES}"
    with store.reading(needs_format=6) as connection:
        return log_events_in(connection, where)


def log_events_in(connection: sqlite3.Connection, where: str = "true") -> pl.DataFrame:
    schema = dict.fromkeys(("server", "identity"), pl.String()) | {name: EVENTS[name] for name in _COLUMNS}
    rows = query_frame(
        connection, f"SELECT server, identity, {_names(_COLUMNS)} FROM pulled_events WHERE {where}", schema
    )
    return as_events(rows).with_columns(rows["server"], rows["identity"])


def read_bookmark(store: Store, source: str) -> str | None:
    with store.reading(needs_format=3) as connection:
        row = connection.execute("SELECT bookmark FROM bookmarks WHERE server = ?", [source]).fetchone()
    return row[0] if row else None


def _names(columns: tuple[str, ...], table: str = "") -> str:
    return ", ".join(f'{table}"{name}"' for name in columns)
