"""Moving frames in and out of SQLite."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from hearank.domain.records import TIME


def to_rows(frame: pl.DataFrame) -> Iterator[tuple[Any, ...]]:
    return frame.with_columns(pl.col(TIME).dt.epoch("us"), pl.col(pl.Boolean).cast(pl.Int64)).iter_rows()


def query_frame(
    connection: sqlite3.Connection, sql: str, schema: Mapping[str, pl.DataType], parameters: Sequence[Any] = ()
) -> pl.DataFrame:
    """Run a query whose columns are those of `schema`, in order."""
    stored = {name: pl.Int64() if dtype in (TIME, pl.Boolean) else dtype for name, dtype in schema.items()}
    rows = connection.execute(sql, parameters).fetchall()
    return pl.DataFrame(rows, schema=stored, orient="row").cast(pl.Schema(schema))
