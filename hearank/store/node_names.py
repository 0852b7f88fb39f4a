"""What a scheduler calls its nodes, as far as anything in the store has shown."""

from collections.abc import Generator

import polars as pl

from hearank.domain.evidence import EVENT
from hearank.domain.tiers import Scheduler
from hearank.store.directory import Store
from hearank.store.standing import standing
from hearank.store.topology import named_nodes

_MARKED = "SELECT DISTINCT node FROM audit JOIN audit_nodes ON entry = id WHERE cluster GLOB ? || ' *'"
_PULLED = "SELECT DISTINCT host FROM pulled_events WHERE source = ?"


def node_names(store: Store, scheduler: Scheduler) -> Generator[list[str], None, None]:
    """The names in its topologies, then those that a sync marked, then those in its events. Each is read when due."""
    with store.reading(needs_format=6) as connection:
        yield from named_nodes(connection, scheduler)
        yield [name for (name,) in connection.execute(_MARKED, [scheduler])]
        imported = standing(connection, EVENT, ["host"], pl.col("source") == scheduler)["host"].unique()
        yield sorted({*imported, *(name for (name,) in connection.execute(_PULLED, [scheduler]))})
