"""Parquet files that may have been damaged on disk."""

import os
from io import BytesIO
from pathlib import Path

import polars as pl

from hearank.core import StoreError, atomic_path

READ_ERRORS = (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException)
_MAGIC = b"PAR1"


def looks_whole(path: Path) -> bool:
    """A check that is quick enough to make on every file: one that was cut short lacks its closing mark."""
    try:
        with path.open("rb") as file:
            file.seek(-len(_MAGIC), os.SEEK_END)
            return file.read() == _MAGIC
    except OSError:
        return False


def reads_whole(path: Path, schema: pl.Schema) -> bool:
    """Decode every column, in bounded memory."""
    try:
        rows = scan([path], schema)
        rows.select(pl.all().hash().max()).collect(engine="streaming")
    except READ_ERRORS:
        return False
    return True


def scan(paths: list[Path], schema: pl.Schema) -> pl.LazyFrame:
    if not paths:
        return schema.to_frame().lazy()
    return pl.scan_parquet(paths, schema=schema, glob=False, hive_partitioning=False)


def write(path: Path, rows: pl.LazyFrame) -> None:
    try:
        with atomic_path(path) as scratch:
            rows.sink_parquet(scratch)
    except pl.exceptions.PolarsError as error:
        raise StoreError(f"Cannot write {path}: {error}. Check the free space, and run `hearank doctor`.") from error


def packed(rows: pl.DataFrame) -> bytes:
    """For keeping in the database."""
    rows.write_parquet(content := BytesIO())
    return content.getvalue()


def unpacked(content: bytes, columns: list[str] | None = None, where: pl.Expr | bool = True) -> pl.DataFrame | None:
    """None if it is damaged."""
    try:
        return pl.scan_parquet(content).filter(where).select(columns or pl.all()).collect()
    except READ_ERRORS:
        return None
