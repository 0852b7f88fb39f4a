"""Attempts gain a column for Slurm's raw id. An array's task had it in its own, as in `7_3=603`."""

import sqlite3

import polars as pl

from hearank.domain.components import raw_id_of_component
from hearank.store import parquet

_PULLED = (
    "ALTER TABLE pulled_attempts ADD COLUMN raw_id TEXT",
    """UPDATE OR REPLACE pulled_attempts
    SET raw_id = substr(job, instr(job, '=') + 1), job = substr(job, 1, instr(job, '=') - 1)
    WHERE job GLOB '[0-9]*_[0-9]*=[0-9]*'""",
    """UPDATE pulled_attempts SET raw_id = CAST(job AS INTEGER) + CAST(substr(job, instr(job, '+') + 1) AS INTEGER)
    WHERE job GLOB '[0-9]*+[0-9]*'""",
)
_JOB = pl.col("job")
_TASK, _RAW_ID = (_JOB.str.extract(r"^([0-9]+_[0-9]+)=([0-9]+)$", group) for group in (1, 2))


def migrate(connection: sqlite3.Connection) -> None:
    for statement in _PULLED:
        connection.execute(statement)
    for table in ("given", "resolved", "standing"):
        for (row,) in connection.execute(f"SELECT rowid FROM {table} WHERE kind = 'attempts'").fetchall():
            (content,) = connection.execute(f"SELECT parquet FROM {table} WHERE rowid = ?", [row]).fetchone()
            if (rows := parquet.unpacked(content)) is not None:
                packed = parquet.packed(_with_raw_ids(rows))
                connection.execute(f"UPDATE {table} SET parquet = ? WHERE rowid = ?", [packed, row])


def _with_raw_ids(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.with_columns(job=pl.coalesce(_TASK, _JOB), raw_id=pl.coalesce(_RAW_ID, raw_id_of_component(_JOB)))
    # A patch leaves out the cells that its base has.
    return rows.with_columns(pl.col("same job").alias("same raw_id")) if "same job" in rows else rows
