"""The log that numbers all evidence. Whatever was derived from the store can ask it what has come since."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from hearank.core import now
from hearank.core.times import to_micros
from hearank.store.directory import Store

# A `poll` only adds or revises events, each of which carries its entry's number. Any other kind may change anything.
Kind = Literal["poll", "ingest", "import", "correction", "undo"]


class Position(NamedTuple):
    """An entry of the log. Equal positions mean equal evidence, even across a restored backup."""

    number: int
    token: int


@contextmanager
def recording(store: Store, kind: Kind) -> Iterator[sqlite3.Connection]:
    """The transaction in which evidence is written. It is logged, unless it changed nothing or was rolled back."""
    with store.writing() as connection:
        yield connection
        if connection.in_transaction and connection.total_changes:
            connection.execute("INSERT INTO evidence_log VALUES (NULL, random(), ?, ?)", [kind, to_micros(now())])


def position(store: Store) -> Position:
    """The newest entry."""
    with store.reading(needs_format=6) as connection:
        return position_in(connection)


def position_in(connection: sqlite3.Connection) -> Position:
    return Position(*connection.execute("SELECT number, token FROM evidence_log ORDER BY number DESC").fetchone())
