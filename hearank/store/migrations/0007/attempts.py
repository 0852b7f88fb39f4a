"""Attempts gain hashes of their user and name, and the store gains the salt for those."""

import secrets
import sqlite3

import polars as pl

from hearank.store import parquet

_ADDED = "user", "name"


def migrate(connection: sqlite3.Connection) -> None:
    connection.execute("CREATE TABLE salt (salt BLOB NOT NULL)")
    connection.execute("INSERT INTO salt VALUES (?)", [secrets.token_bytes(16)])
    for name in _ADDED:
        connection.execute(f"ALTER TABLE pulled_attempts ADD COLUMN {name} TEXT")
    for cache in ("resolved", "standing"):
        for row, content in connection.execute(
            f"SELECT rowid, parquet FROM {cache} WHERE kind = 'attempts'"
        ).fetchall():
            if (rows := parquet.unpacked(content)) is not None:
                rows = rows.with_columns(pl.lit(None, pl.String).alias(name) for name in _ADDED)
                connection.execute(f"UPDATE {cache} SET parquet = ? WHERE rowid = ?", [parquet.packed(rows), row])
