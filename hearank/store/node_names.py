"""What a scheduler calls its nodes, as far as anything in the store has shown."""

from collections.abc import Generator

from hearank.domain.tiers import Scheduler
from hearank.store.directory import Store
from hearank.store.topology import named_nodes

_SEEN = (
    "SELECT DISTINCT node FROM audit JOIN audit_nodes ON entry = id WHERE cluster GLOB ?1 || ' *'",
    "SELECT host FROM pulled_events WHERE source = ?1 UNION SELECT host FROM events WHERE source = ?1",
)


def node_names(store: Store, scheduler: Scheduler) -> Generator[list[str], None, None]:
    """The names in its topologies, then those that a sync marked, then those in its events. Each is read when due."""
    with store.reading(needs_format=5) as connection:
        yield from named_nodes(connection, scheduler)
        for sql in _SEEN:
            yield [name for (name,) in connection.execute(sql, [scheduler])]
