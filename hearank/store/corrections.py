"""What operators have said about incidents. It is kept beside the evidence, which it never changes."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

import polars as pl

from hearank.core import Span, UnknownNameError, now
from hearank.core.times import to_micros
from hearank.domain.records import TIME
from hearank.store.directory import Store
from hearank.store.log import recording
from hearank.store.sql import query_frame

RangeKind = Literal["dismissal", "outage", "not-outage"]

# A dismissal covers the host's failures that began from `start` to `end`.
# The other kinds that name a host happened at `start`, which is `end`.
CORRECTIONS = pl.Schema(
    {
        "id": pl.Int64(),
        "kind": pl.String(),
        "host": pl.String(),
        "start": TIME,
        "end": TIME,
        "reason": pl.String(),
        "recorded": TIME,
        # One with no host covers every failure from `start` up to `end` that has this category and one of these hosts.
        "category": pl.String(),  # null for all
        "selection": pl.String(),  # the hosts, as the operator chose them
        "members": pl.String(),  # as a JSON list; null for all
        "gpu": pl.String(),  # the card or slot of a swap or an action. A swap without one is of all the host's cards
        "new_gpu": pl.String(),
        "action": pl.String(),  # that was `done` or `declined`
        "author": pl.String(),  # null for one from before authors were kept
    }
)
# The corrections that were taken back. The author and the reason are the undoing's.
UNDOINGS = pl.Schema(
    {name: CORRECTIONS[name] for name in ("id", "kind", "host", "gpu", "action", "start")}
    | {"undone": TIME, "author": pl.String(), "reason": pl.String()}
)


def add_correction(
    store: Store,
    kind: Literal["dismissal", "repair", "burn-in", "swap", "done", "declined"],
    host: str,
    start: datetime,
    end: datetime,
    reason: str,
    *,
    gpu: str = "",
    new_gpu: str = "",
    action: str = "",
    author: str = "",
) -> int:
    """Keep a correction and return its number. Saying the same again replaces only the author, reason and new card."""
    with recording(store, "correction") as connection:
        (correction_id,) = connection.execute(
            'INSERT INTO corrections (kind, host, start, "end", reason, recorded, gpu, new_gpu, action, author) '
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE "
            "SET reason = excluded.reason, new_gpu = excluded.new_gpu, author = excluded.author RETURNING id",
            [kind, host, to_micros(start), to_micros(end), reason, to_micros(now()), gpu, new_gpu, action, author],
        ).fetchone()
    return int(correction_id)


def add_range_correction(
    store: Store,
    kind: RangeKind,
    span: Span,
    category: str,
    selection: str,
    members: Sequence[str] | None,
    reason: str,
    author: str = "",
) -> int:
    """Saying the same again replaces it, under a new number, since the newest ruling on a failure stands."""
    hosts = None if members is None else json.dumps(members)
    with recording(store, "correction") as connection:
        (correction_id,) = connection.execute(
            "INSERT OR REPLACE INTO corrections VALUES (NULL, ?, '', ?, ?, ?, ?, ?, ?, ?, '', '', '', ?) RETURNING id",
            [kind, *map(to_micros, span), reason, to_micros(now()), category, selection, hosts, author],
        ).fetchone()
    return int(correction_id)


def read_corrections(store: Store) -> pl.DataFrame:
    with store.reading(needs_format=9) as connection:
        rows = query_frame(connection, "SELECT * FROM corrections ORDER BY id", CORRECTIONS)
    return rows.with_columns(
        pl.col("host", "category", "selection", "gpu", "new_gpu", "action", "author").replace("", None)
    )


def read_undoings(store: Store) -> pl.DataFrame:
    with store.reading(needs_format=9) as connection:
        rows = query_frame(connection, "SELECT * FROM undoings ORDER BY undone, id", UNDOINGS)
    return rows.with_columns(pl.col("host", "gpu", "action", "author", "reason").replace("", None))


def remove_correction(store: Store, correction_id: int, author: str = "", reason: str = "") -> None:
    with recording(store, "undo") as connection:
        connection.execute(
            "INSERT INTO undoings SELECT id, kind, host, gpu, action, start, ?, ?, ? FROM corrections WHERE id = ?",
            [to_micros(now()), author, reason, correction_id],
        )
        if not connection.execute("DELETE FROM corrections WHERE id = ?", [correction_id]).rowcount:
            raise UnknownNameError(f"There is no correction {correction_id}. `hearank correct list` shows them.")
