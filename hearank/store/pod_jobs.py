"""Kubernetes jobs among the pulled attempts. Their ids are names, `NAMESPACE/NAME`, so only their hashes are kept."""

import hashlib
import sqlite3

import polars as pl

from hearank.domain.attempts import ATTEMPTS
from hearank.domain.evidence.attempts import last_words
from hearank.store.directory import Store
from hearank.store.sql import query_frame

_IS_STORED = "job GLOB '*@*'"  # as the index has it
# A deletion with no fewer GPUs left afterwards was a gap in the scrapes, and the later end corrects it.
_DROP_LEFTOVERS = f"""
DELETE FROM pulled_attempts AS rest WHERE {_IS_STORED} AND job = ?1 AND server = ?2 AND "end" >= ?3 AND EXISTS (
    SELECT 1 FROM pulled_attempts WHERE {_IS_STORED} AND job = ?1 AND server = ?2 AND cluster IS rest.cluster
    AND start BETWEEN rest.start AND rest."end" AND "end" < rest."end"
    AND (gpus > rest.gpus OR state NOT IN ('CANCELLED', 'REQUEUED'))
)"""


def with_ids_hashed(connection: sqlite3.Connection, attempts: pl.DataFrame) -> pl.DataFrame:
    if (named := attempts["job"].filter(attempts["job"].str.contains("/")).unique()).is_empty():
        return attempts
    salt = read_salt(connection)
    return attempts.with_columns(pl.col("job").replace(named, [_hashed(job, salt) for job in named]))


def drop_leftovers(connection: sqlite3.Connection, source: str, added: pl.DataFrame) -> int:
    """Pods may hang on for hours after their gang has stopped, and a pull that sees only their end makes an attempt.

    That has the true attempt's end within it, which tells it here, whichever of the two was pulled first.
    """
    jobs = added.filter(pl.col("job").str.contains("@")).group_by("job").agg(pl.min("end").dt.epoch())
    return max(0, connection.executemany(_DROP_LEFTOVERS, [(job, source, end) for job, end in jobs.rows()]).rowcount)


def read_pod_job(store: Store, job: str) -> pl.DataFrame:
    """The attempts of `NAMESPACE/NAME`, or of a name in any namespace."""
    columns = ", ".join(f'"{name}"' for name in ATTEMPTS)
    with store.reading(needs_format=9) as connection:
        first = _hashed(job, read_salt(connection))
        sql = f"SELECT {columns} FROM pulled_attempts WHERE {_IS_STORED} AND job BETWEEN ? AND ?"
        return last_words(query_frame(connection, sql, ATTEMPTS, [first, first + "~"]).sort(pl.all()))


def _hashed(job: str, salt: bytes) -> str:
    """The name's hash comes first, so that a job can be found without its namespace."""
    namespace, _, name = job.rpartition("/")
    return "@".join(
        text and hashlib.blake2s(text.encode(), digest_size=size, key=salt).hexdigest()
        for text, size in ((name, 6), (namespace, 4))
    )


def read_salt(connection: sqlite3.Connection) -> bytes:
    salt: bytes = connection.execute("SELECT salt FROM salt").fetchone()[0]
    return salt
