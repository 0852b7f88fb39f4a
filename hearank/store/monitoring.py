"""What monitoring showed, and which spans of time have been read from each source."""

import hashlib
import sqlite3
from collections import defaultdict
from collections.abc import Collection

import polars as pl

from hearank.core import HOUR, Span
from hearank.domain.monitoring import CHANGES, GAPS, LINEUP, SIGHTINGS, Batch, merge_runs
from hearank.domain.observation import UNNAMED_SOURCE
from hearank.domain.records import TIME
from hearank.store.directory import Store
from hearank.store.sql import from_micros, query_frame, to_micros, to_rows

_RUNS = pl.Schema({"last": TIME, "lineup": pl.Int64(), "first": TIME})
_LINEUPS = pl.Schema({"lineup": pl.Int64()} | {name: SIGHTINGS[name] for name in LINEUP} | {"source": pl.String()})


def add_batch(store: Store, source: str, batch: Batch) -> int:
    """Keep a window's changes, sightings and gaps and mark it as read, all or nothing. Returns the new changes."""
    start, end = map(to_micros, batch.span)
    with store.writing() as connection:
        new = connection.executemany(
            f"INSERT INTO changes VALUES ({', '.join('?' * len(CHANGES))}) ON CONFLICT DO UPDATE "
            "SET since = excluded.since, dated = excluded.dated WHERE excluded.dated > dated",
            to_rows(batch.changes),
        ).rowcount
        if not batch.sightings.is_empty():
            _add_sightings(connection, batch.sightings.with_columns(source=pl.lit(source)), batch.span)
            connection.execute(
                "DELETE FROM monitoring_gaps WHERE server = ? AND time > ? AND time <= ?", [source, start, end]
            )
        # An empty answer about a span that was read before means that it has expired, not that it was a gap.
        connection.executemany(
            "INSERT OR IGNORE INTO monitoring_gaps SELECT ?1, ?2, ?3 WHERE ?4 OR NOT EXISTS "
            '(SELECT 1 FROM read_spans WHERE server = ?1 AND start < ?2 AND "end" >= ?2)',
            ((source, *gap, not batch.sightings.is_empty()) for gap in to_rows(batch.gaps)),
        )
        touching = connection.execute(
            'DELETE FROM read_spans WHERE server = ? AND start <= ? AND "end" >= ? RETURNING start, "end"',
            [source, end, start],
        ).fetchall()
        starts, ends = zip((start, end), *touching, strict=True)
        connection.execute("INSERT INTO read_spans VALUES (?, ?, ?)", [source, min(starts), max(ends)])
    return new


def read_spans(store: Store) -> dict[str, list[Span]]:
    """The spans read from each source, in order. The end of the last is that source's watermark."""
    spans = defaultdict(list)
    with store.reading() as connection:
        for source, start, end in connection.execute("SELECT * FROM read_spans ORDER BY server, start"):
            spans[source].append((from_micros(start), from_micros(end)))
    return dict(spans)


def read_gaps(store: Store, source: str) -> pl.DataFrame:
    with store.reading() as connection:
        sql = "SELECT time, minutes FROM monitoring_gaps WHERE server = ? ORDER BY time"
        return query_frame(connection, sql, GAPS, [source])


def read_changes(store: Store, xids: Collection[int] | None = None) -> pl.DataFrame:
    """Every change, or with `xids` every one but those of the other Xids."""
    sql = "SELECT * FROM changes"
    if xids is not None:
        listed = ", ".join(str(int(xid)) for xid in xids)
        sql += f" WHERE signal < 'xid' OR signal > 'xid' UNION ALL {sql} WHERE signal = 'xid' AND xid IN ({listed})"
    with store.reading() as connection:
        return query_frame(connection, sql, CHANGES)


def read_sightings(store: Store, span: Span | None = None) -> pl.DataFrame:
    """Every sighting with its `source`, or those that reach into a span."""
    with store.reading(needs_format=2) as connection:
        runs = _read_runs(connection, span)
        wanted = " WHERE id IN (SELECT lineup FROM sightings WHERE last >= ?)" if span else ""
        since = [to_micros(span[0] - HOUR)] if span else []
        lineups = query_frame(connection, f"SELECT * FROM lineups{wanted}", _LINEUPS, since)
    return runs.join(lineups, on="lineup").select(*SIGHTINGS, pl.col("source").fill_null(UNNAMED_SOURCE))


def _add_sightings(connection: sqlite3.Connection, sightings: pl.DataFrame, span: Span) -> None:
    lineups = sightings.select(*LINEUP, "source").rows()
    ids = [_digest(lineup) for lineup in lineups]
    known = _read_runs(connection, span)
    familiar = set(known.get_column("lineup"))
    connection.executemany(
        "INSERT OR IGNORE INTO lineups VALUES (?, ?, ?, ?, ?, ?)",
        ((key, *lineup) for key, lineup in zip(ids, lineups, strict=True) if key not in familiar),
    )
    seen = sightings.with_columns(lineup=pl.Series(ids)).select(list(_RUNS))
    merged = merge_runs(pl.concat([known, seen]), ["lineup"]).select(list(_RUNS))
    outdated = known.join(merged, on=list(_RUNS), how="anti").select("last", "lineup")
    connection.executemany("DELETE FROM sightings WHERE last = ? AND lineup = ?", to_rows(outdated))
    fresh = merged.join(known, on=list(_RUNS), how="anti").sort("last", "lineup")
    connection.executemany("INSERT INTO sightings VALUES (?, ?, ?)", to_rows(fresh))


def _read_runs(connection: sqlite3.Connection, span: Span | None) -> pl.DataFrame:
    """The runs that reach into a span or touch it. Years of them are read as text, which skips Python's objects."""
    sql = "SELECT group_concat(last || ',' || lineup || ',' || first, char(10)) FROM sightings"
    bounds = [to_micros(span[0] - HOUR), to_micros(span[1] + HOUR)] if span else []
    (text,) = connection.execute(f"{sql} WHERE last >= ? AND first <= ?" if span else sql, bounds).fetchone()
    if text is None:
        return _RUNS.to_frame()
    return pl.read_csv(text.encode(), has_header=False, schema=dict.fromkeys(_RUNS, pl.Int64())).cast(_RUNS)


def _digest(lineup: tuple[str, ...]) -> int:
    return int.from_bytes(hashlib.blake2b("\0".join(lineup).encode(), digest_size=8).digest(), signed=True)
