"""The steps from each format to the next: a folder a format, whose files run in order of name.

A step is SQL, or a Python file with a function `migrate(connection)`. All of them run in the caller's one transaction,
which may be on a copy in memory, so a step commits nothing and writes no file.
"""

import runpy
import sqlite3
from pathlib import Path


def migrate_to(version: int, connection: sqlite3.Connection) -> None:
    """Take a database of the format before `version` to that one."""
    for step in sorted((Path(__file__).parent / f"{version:04}").iterdir()):
        if step.suffix == ".sql":
            # `executescript` would commit.
            for statement in step.read_text().split(";\n"):
                connection.execute(statement)
        elif step.suffix == ".py":
            runpy.run_path(str(step))["migrate"](connection)
    connection.execute(f"PRAGMA user_version = {version}")
