"""Imported topologies."""

import sqlite3
from collections.abc import Iterator

import polars as pl

from hearank.domain.evidence import PLACE
from hearank.domain.records import METADATA_PREFIX
from hearank.domain.tiers import Scheduler
from hearank.store.directory import Store
from hearank.store.standing import standing


def read_topologies(store: Store) -> list[pl.DataFrame]:
    """For each source, newest first: `host`, and a column for each level."""
    with store.reading(needs_format=6) as connection:
        places = _newest_first(connection)
    return [_domains(source) for source in places.partition_by("scope")]


def topology_stamp(store: Store) -> object:
    """What is equal for as long as `read_topologies` gives the same."""
    with store.reading(needs_format=5) as connection:
        return connection.execute("SELECT id, digest FROM imports WHERE placed_hosts").fetchall()


def named_nodes(connection: sqlite3.Connection, scheduler: Scheduler) -> Iterator[list[str]]:
    """The hosts of each of one scheduler's topologies, newest first."""
    for places in _newest_first(connection).filter(scheduler=scheduler).partition_by("import"):
        yield places["host"].to_list()


def _newest_first(connection: sqlite3.Connection) -> pl.DataFrame:
    return standing(connection, PLACE).sort("import", descending=True, maintain_order=True)


def _domains(places: pl.DataFrame) -> pl.DataFrame:
    named = places.unique("import", maintain_order=True)["levels"].explode(empty_as_null=False)
    levels = (
        places.get_column(METADATA_PREFIX + level, default=pl.Series()).alias(level)
        for level in named.unique(maintain_order=True)
    )
    return pl.DataFrame([places["host"], *(level for level in levels if level.count())])
