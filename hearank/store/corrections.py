"""What operators have said about incidents. It is kept beside the evidence, which it never changes."""

from datetime import datetime
from typing import Literal

import polars as pl

from hearank.core import InputError, now
from hearank.domain.records import TIME
from hearank.store.directory import Store
from hearank.store.sql import query_frame, to_micros

# A dismissal covers the host's failures that began from `start` to `end`. A repair happened at `start`, which is `end`.
CORRECTIONS = pl.Schema(
    {
        "id": pl.Int64(),
        "kind": pl.String(),
        "host": pl.String(),
        "start": TIME,
        "end": TIME,
        "reason": pl.String(),
        "recorded": TIME,
    }
)


def add_correction(
    store: Store, kind: Literal["dismissal", "repair"], host: str, start: datetime, end: datetime, reason: str
) -> int:
    """Keep a correction and return its number. Saying the same again only replaces the reason."""
    with store.writing() as connection:
        (correction_id,) = connection.execute(
            'INSERT INTO corrections (kind, host, start, "end", reason, recorded) VALUES (?, ?, ?, ?, ?, ?) '
            "ON CONFLICT DO UPDATE SET reason = excluded.reason RETURNING id",
            [kind, host, to_micros(start), to_micros(end), reason, to_micros(now())],
        ).fetchone()
    return int(correction_id)


def read_corrections(store: Store) -> pl.DataFrame:
    with store.reading() as connection:
        return query_frame(connection, "SELECT * FROM corrections ORDER BY id", CORRECTIONS)


def remove_correction(store: Store, correction_id: int) -> None:
    with store.writing() as connection:
        if not connection.execute("DELETE FROM corrections WHERE id = ?", [correction_id]).rowcount:
            raise InputError(f"There is no correction {correction_id}. `hearank correct list` shows them.")
