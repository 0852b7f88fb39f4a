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
            append(connection, kind)


def append(connection: sqlite3.Connection, kind: Kind) -> None:
    connection.execute("INSERT INTO evidence_log VALUES (NULL, random(), ?, ?)", [kind, to_micros(now())])


def position(store: Store) -> Position:
    """The newest entry."""
    with store.reading(needs_format=6) as connection:
        return position_in(connection)


def position_in(connection: sqlite3.Connection) -> Position:
    return Position(*connection.execute("SELECT number, token FROM evidence_log ORDER BY number DESC").fetchone())


def has_only_polls_since(connection: sqlite3.Connection, earlier: Position) -> bool:
    """False too if that entry is not in this log."""
    return _has_only(connection, {"poll"}, earlier)


def was_edited_since(store: Store, earlier: Position) -> bool:
    """Whether anything but a pull has changed the evidence. Restoring a backup that lacks that entry has."""
    with store.reading(needs_format=6) as connection:
        return not _has_only(connection, {"poll", "ingest"}, earlier)


def _has_only(connection: sqlite3.Connection, kinds: set[Kind], earlier: Position) -> bool:
    known = connection.execute("SELECT 1 FROM evidence_log WHERE number = ? AND token = ?", earlier).fetchone()
    later = connection.execute("SELECT DISTINCT kind FROM evidence_log WHERE number > ?", earlier[:1]).fetchall()
    return bool(known) and kinds.issuperset(kind for (kind,) in later)
