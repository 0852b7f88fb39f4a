"""Jobs' attempts, imported or pulled. Every row is kept as it was given, and the newest word on each attempt stands."""

import hashlib
import sqlite3
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from hearank.core.times import to_micros
from hearank.domain.attempts import ATTEMPTS, IS_KILLED
from hearank.store import rows
from hearank.store.directory import Store
from hearank.store.evidence import find_same_import, import_terms, number_import
from hearank.store.log import recording
from hearank.store.sql import query_frame, to_rows

# The cluster is not part of it, since only some exports name that.
_IDENTITY = ("job", "start", "hosts")
_KILLED = "start IN (SELECT start FROM attempts WHERE state = 'NODE_FAIL' OR failed_host NOT NULL)"


@dataclass(frozen=True)
class JobsReceipt:
    import_id: int | None  # None if there was nothing to keep
    attempts: int = 0
    new_attempts: int = 0
    killed: int = 0  # by a node's failure
    repeated: bool = False


def add_jobs_import(store: Store, origin: str, attempts: pl.DataFrame, *, simulated: bool = False) -> JobsReceipt:
    if attempts.is_empty():
        return JobsReceipt(None)
    given, terms = rows.with_ids(attempts, "attempts"), import_terms(origin)
    digest, killed = hashlib.sha256(b"".join(given["id"])).hexdigest(), given.filter(IS_KILLED).height
    with recording(store, "import") as connection:
        earlier = find_same_import(connection, digest, terms)
        if earlier is not None and not _is_revised(connection, earlier):
            connection.execute("UPDATE imports SET simulated = 1 WHERE id = ? AND ?", [earlier, simulated])
            return JobsReceipt(earlier, given.height, 0, killed, repeated=True)
        import_id = number_import(
            connection, origin, digest, terms | {"attempts": given.height, "simulated": simulated}
        )
        connection.executemany("INSERT INTO imported_rows VALUES (?, ?)", ((row, import_id) for row in given["id"]))
        new = rows.insert(connection, "attempts", given)
    return JobsReceipt(import_id, given.height, new, killed)


def add_pulled_attempts(connection: sqlite3.Connection, source: str, attempts: pl.DataFrame) -> int:
    """Returns how many this source had not given before."""
    if attempts.is_empty():
        return 0
    given = rows.with_ids(attempts, "attempts").with_columns(server=pl.lit(source))
    sql = (
        f"INSERT INTO attempts VALUES ({', '.join('?' * given.width)}) "
        "ON CONFLICT DO UPDATE SET server = excluded.server WHERE server IS NULL"
    )
    return connection.executemany(sql, to_rows(given)).rowcount


def forget_pulled_attempts(connection: sqlite3.Connection, source: str) -> None:
    connection.execute("UPDATE attempts SET server = NULL WHERE server = ?", [source])
    rows.drop_unclaimed(connection, "attempts")


def read_attempts(store: Store, since: datetime, until: datetime) -> pl.DataFrame:
    """Those that began at `since` or later and ended before `until`, oldest first."""
    with store.reading(needs_format=5) as connection:
        return _standing(connection, "start BETWEEN ? AND ?", to_micros(since), to_micros(until)).filter(
            pl.col("end") < until
        )


def read_killed(store: Store) -> pl.DataFrame:
    """The attempts that a node's failure ended."""
    with store.reading(needs_format=5) as connection:
        return _standing(connection, _KILLED).filter(IS_KILLED)


def _standing(connection: sqlite3.Connection, where: str, *parameters: int) -> pl.DataFrame:
    """A file revises a pull, and a later file an earlier one. What an export had no column for stays."""
    columns = ", ".join(f'"{name}"' for name in ATTEMPTS)
    sql = f"SELECT {columns}, (SELECT max(import) FROM imported_rows WHERE row = id) FROM attempts WHERE {where}"
    given = query_frame(connection, sql, {**ATTEMPTS, "import": pl.Int64()}, parameters)
    ordered = given.sort("import", *ATTEMPTS)
    if (twice := ordered.select(_IDENTITY).is_duplicated()).any():
        failed_host = pl.col("failed_host").filter(pl.col("state") == pl.last("state"))
        kept = (column.last(ignore_nulls=True) for column in (pl.exclude("failed_host"), failed_host))
        ordered = pl.concat(
            [ordered.filter(~twice), ordered.filter(twice).group_by(_IDENTITY).agg(kept)], how="diagonal"
        )
    return ordered.select(list(ATTEMPTS)).sort("start", "job", "hosts")


def _is_revised(connection: sqlite3.Connection, import_id: int) -> bool:
    """Whether a later import has said otherwise of one of this import's attempts."""
    sql = """SELECT 1 FROM imported_rows AS given JOIN attempts AS own ON own.id = given.row
        JOIN attempts AS other USING (start, job, hosts) JOIN imported_rows AS later ON later.row = other.id
        WHERE given.import = ?1 AND later.import > ?1 AND other.id != own.id LIMIT 1"""
    return connection.execute(sql, [import_id]).fetchone() is not None
