"""Rows that are kept once however many imports gave them, under a digest of their values."""

import hashlib
import sqlite3

import polars as pl

from hearank.domain.records import TIME
from hearank.store.sql import to_rows

# A stored row's id is a digest of these columns, in this order. With any other list, a repeated import would double.
_DIGESTED = {
    "events": "host start end open source signal xid category gpu fatal dated detail",
    "spells": "host in_service_from in_service_until gpus metadata",
    "attempts": "cluster job hosts start end state failed_host gpus",
}


def with_ids(rows: pl.DataFrame, table: str) -> pl.DataFrame:
    """Distinct rows in order of `id`, a digest of their values. Polars's own hashes change with its version."""
    cell = pl.all().cast(pl.String)
    spelt = (
        rows.select(_DIGESTED[table].split())
        .with_columns(pl.col(TIME).dt.epoch("us"))
        .select(pl.concat_str((cell.str.len_bytes().cast(pl.String) + ":" + cell).fill_null("-")))
        .to_series()
    )
    if "ticket" in rows:
        spelt += ("#" + rows["ticket"]).fill_null("")  # a row without one keeps the id that format 1 gave it
    ids = pl.Series("id", [hashlib.blake2b(row, digest_size=16).digest() for row in spelt.cast(pl.Binary)], pl.Binary)
    return rows.select(ids, pl.all()).unique("id").sort("id")


def insert(connection: sqlite3.Connection, table: str, rows: pl.DataFrame) -> int:
    if rows.is_empty():
        return 0
    rows = rows.select(column.name for column in rows if column.count())  # sqlite3 is slow to bind a null
    columns, slots = ", ".join(f'"{name}"' for name in rows.columns), ", ".join("?" * rows.width)
    return connection.executemany(f"INSERT OR IGNORE INTO {table} ({columns}) VALUES ({slots})", to_rows(rows)).rowcount


def drop_unclaimed(connection: sqlite3.Connection, table: str) -> None:
    """Remove the rows that no import gives any longer, and no pull."""
    unpulled = "server IS NULL AND" if table == "attempts" else ""
    connection.execute(f"DELETE FROM {table} WHERE {unpulled} id NOT IN (SELECT row FROM imported_rows)")
