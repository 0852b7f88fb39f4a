"""Stamps that tell a reader whether rows are as it last read them. Whoever writes the rows renews theirs.

A stamp is random and no count, so that a restored backup cannot come to have one that other rows once had.
"""

import sqlite3
from collections.abc import Iterable

_NAME = "stamp {} "


def renew(connection: sqlite3.Connection, table: str, parts: Iterable[int] = (0,)) -> None:
    """In the transaction that changed these parts of a table."""
    names = ([f"{_NAME.format(table)}{part}"] for part in parts)
    connection.executemany("INSERT OR REPLACE INTO facts VALUES (?, random())", names)


def read(connection: sqlite3.Connection, table: str) -> dict[int, str]:
    prefix = _NAME.format(table)
    rows = connection.execute("SELECT name, value FROM facts WHERE name GLOB ?", [f"{prefix}*"])
    return {int(name.removeprefix(prefix)): stamp for name, stamp in rows}
