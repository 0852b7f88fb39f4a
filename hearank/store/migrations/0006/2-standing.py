"""Work out once what the earlier imports add up to. Format 5 did so on every read."""

import sqlite3


def migrate(connection: sqlite3.Connection) -> None:
    if connection.execute("SELECT 1 FROM imports").fetchall():
        from hearank.domain.evidence import KINDS
        from hearank.store import standing

        for kind in KINDS:
            standing.settle(connection, kind)
