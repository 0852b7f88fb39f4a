"""Imported topologies. Within a source, the newest one that names a host says where it is."""

import hashlib
import logging
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO

import polars as pl

from hearank.core import EARLIEST, LATEST
from hearank.domain.tiers import Scheduler
from hearank.store import parquet
from hearank.store.directory import DATABASE, Store
from hearank.store.evidence import find_same_import, import_terms, number_import
from hearank.store.log import recording

log = logging.getLogger(__name__)
_DAMAGED = "The topology of import {0} is damaged. Run `hearank import undo {0}`, and repeat that import."
# Newest first, and without those that a later --replace superseded.
_STANDING = """SELECT id, source, digest FROM imports AS own WHERE placed_hosts AND NOT EXISTS (
    SELECT 1 FROM imports WHERE placed_hosts AND source = own.source AND id > own.id AND replaces_since NOT NULL
) ORDER BY id DESC"""


@dataclass(frozen=True)
class TopologyReceipt:
    import_id: int
    hosts: int
    domains: dict[str, int]  # how many each level has, narrowest first
    repeated: bool = False


def add_topology_import(
    store: Store, origin: str, domains: pl.DataFrame, scheduler: Scheduler, *, source: str | None, replace: bool
) -> TopologyReceipt:
    domains = domains.sort(pl.all())
    digest = hashlib.sha256(domains.write_csv().encode()).hexdigest()
    terms = import_terms(origin, source or scheduler, (EARLIEST, LATEST) if replace else None)
    counts = {level.name: level.drop_nulls().n_unique() for level in domains.drop("host")}
    with recording(store, "import") as connection:
        # The same hosts are no repeat if another import has moved them since.
        newest = next((row[0] for row in connection.execute(_STANDING) if row[1] == terms["source"]), None)
        if newest is not None and newest == find_same_import(connection, digest, terms):
            return TopologyReceipt(newest, domains.height, counts, repeated=True)
        import_id = number_import(connection, origin, digest, terms | {"placed_hosts": domains.height})
        connection.execute(
            "INSERT INTO imported_topologies VALUES (?, ?, ?)", [import_id, scheduler, parquet.packed(domains)]
        )
    return TopologyReceipt(import_id, domains.height, counts)


def read_topologies(store: Store) -> list[pl.DataFrame]:
    """For each source, newest first: `host`, and a column for each level."""
    with store.reading(needs_format=5) as connection:
        standing = connection.execute(_STANDING).fetchall()
        return _by_source(connection, standing)


def topology_stamp(store: Store) -> object:
    """What is equal for as long as `read_topologies` gives the same."""
    with store.reading(needs_format=5) as connection:
        return connection.execute(_STANDING).fetchall()


def named_nodes(connection: sqlite3.Connection, scheduler: Scheduler) -> Iterator[list[str]]:
    """The hosts of each of one scheduler's topologies, newest first."""
    sql = "SELECT import FROM imported_topologies WHERE scheduler = ? ORDER BY import DESC"
    for (import_id,) in connection.execute(sql, [scheduler]).fetchall():
        if (domains := _read(connection, import_id)) is not None:
            yield domains["host"].to_list()


def damaged_topologies(store: Store) -> list[str]:
    with store.reading(needs_format=5) as connection:
        damaged = [row[0] for row in connection.execute(_STANDING).fetchall() if _read(connection, row[0]) is None]
    return [f"{store.path / DATABASE}: {_DAMAGED.format(import_id)}" for import_id in damaged]


def _by_source(connection: sqlite3.Connection, standing: list[tuple[int, str, str]]) -> list[pl.DataFrame]:
    sources: dict[str, pl.DataFrame] = {}
    for import_id, source, _ in standing:
        if (domains := _read(connection, import_id)) is None:
            log.warning(_DAMAGED.format(import_id))
        elif (newer := sources.setdefault(source, domains)) is not domains:
            both = pl.concat([newer, domains.join(newer, on="host", how="anti")], how="diagonal")
            sources[source] = both.select(column for column in both if column.count())
    return list(sources.values())


def _read(connection: sqlite3.Connection, import_id: int) -> pl.DataFrame | None:
    (blob,) = connection.execute("SELECT parquet FROM imported_topologies WHERE import = ?", [import_id]).fetchone()
    try:
        return pl.read_parquet(BytesIO(blob))
    except parquet.READ_ERRORS:
        return None
