"""Moving frames in and out of SQLite."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
import polars as pl

from hearank.domain.records import TIME


def to_rows(frame: pl.DataFrame) -> Iterator[tuple[Any, ...]]:
    return frame.with_columns(pl.col(TIME).dt.epoch("us"), pl.col(pl.Boolean).cast(pl.Int64)).iter_rows()


def query_frame(
    connection: sqlite3.Connection, sql: str, schema: Mapping[str, pl.DataType], parameters: Sequence[Any] = ()
) -> pl.DataFrame:
    """Run a query whose columns are those of `schema`, in order."""
    rows = connection.execute(sql, parameters).fetchall()
    return pl.DataFrame(rows, schema=_stored(schema), orient="row").cast(pl.Schema(schema))


def query_columns(
    connection: sqlite3.Connection, sql: str, schema: Mapping[str, pl.DataType], parameters: Sequence[Any] = ()
) -> pl.DataFrame:
    """`query_frame` for years of short rows, in half the time. Each column comes as one text, of at most 1 GB."""
    names, stored = [f'"{name}"' for name in schema], _stored(schema)
    # SQLite's JSON keeps only 15 digits of a float.
    cells = (
        f"iif({name} = CAST({name} AS INT), CAST({name} AS INT), quote({name}))" if dtype.is_float() else name
        for name, dtype in zip(names, stored.values(), strict=True)
    )
    arrays = ", ".join(f"CAST(json_group_array({cell}) AS BLOB)" for cell in cells)
    texts = connection.execute(f"WITH found({', '.join(names)}) AS ({sql}) SELECT {arrays} FROM found", parameters)
    columns = (
        pl.Series(name, msgspec.json.decode(text, type=list[float] if dtype.is_float() else list, strict=False), dtype)
        for (name, dtype), text in zip(stored.items(), texts.fetchone(), strict=True)
    )
    return pl.DataFrame(list(columns)).cast(pl.Schema(schema))


def _stored(schema: Mapping[str, pl.DataType]) -> dict[str, pl.DataType]:
    return {name: pl.Int64() if dtype in (TIME, pl.Boolean) else dtype for name, dtype in schema.items()}
