"""Moving frames in and out of SQLite."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from hearank.domain.records import TIME

_BATCH = 2_000  # rows, few enough to stay in the processor's cache. All at once takes twice as long


def to_rows(frame: pl.DataFrame) -> Iterator[tuple[Any, ...]]:
    return frame.with_columns(pl.col(TIME).dt.epoch("us"), pl.col(pl.Boolean).cast(pl.Int64)).iter_rows()


def query_frame(
    connection: sqlite3.Connection, sql: str, schema: Mapping[str, pl.DataType], parameters: Sequence[Any] = ()
) -> pl.DataFrame:
    """Run a query whose columns are those of `schema`, in order."""
    stored = {name: pl.Int64() if dtype in (TIME, pl.Boolean) else dtype for name, dtype in schema.items()}
    cursor = connection.execute(sql, parameters)
    parts = [pl.DataFrame(rows, stored, orient="row") for rows in iter(lambda: cursor.fetchmany(_BATCH), [])]
    return pl.concat(parts, rechunk=True).cast(pl.Schema(schema)) if parts else pl.DataFrame(schema=schema)
