"""What monitoring showed, and which spans of time have been read from each source."""

import hashlib
import sqlite3
from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

import polars as pl

from hearank.core import HOUR, Span, now
from hearank.core.times import from_micros, to_micros
from hearank.domain.attempts import IS_KILLED
from hearank.domain.faults import ENDED, OF_READINGS, STANDS
from hearank.domain.liveness import BOOT
from hearank.domain.monitoring import CHANGES, GAPS, LINEUP, SIGHTINGS, Batch, merge_runs
from hearank.domain.observation import UNNAMED_SOURCE
from hearank.domain.records import TIME
from hearank.store import log
from hearank.store.attempts import add_pulled_attempts, forget_pulled_attempts
from hearank.store.cards import add_labelled
from hearank.store.degradation import add_readings, add_unjudged, readings_in
from hearank.store.directory import Store
from hearank.store.log_events import add_log_events, log_events_in
from hearank.store.log_runs import add_hours, add_polled_hours
from hearank.store.sql import query_frame, to_rows

_RUNS = pl.Schema({"last": TIME, "lineup": pl.Int64(), "first": TIME})
_LINEUPS = pl.Schema({"lineup": pl.Int64()} | {name: SIGHTINGS[name] for name in LINEUP} | {"source": pl.String()})
_SELECT_CHANGES = f"SELECT {', '.join(CHANGES)} FROM changes"


class Polled(NamedTuple):
    """The rows that polls have written, up to a position of the log."""

    position: log.Position
    changes: pl.DataFrame
    log_events: pl.DataFrame
    degradation: pl.DataFrame


def add_batch(store: Store, source: str, batch: Batch) -> int:
    """Keep what a window gave and mark it as read, all or nothing. Returns how many changes and events are new."""
    is_poll = batch.span[0] == batch.span[1] and batch.sightings.is_empty() and batch.inventory_records.is_empty()
    with store.writing() as connection:
        entry = log.position_in(connection).number + 1 if is_poll else None
        new = connection.executemany(
            f"INSERT INTO changes VALUES ({', '.join('?' * len(CHANGES))}, ?) ON CONFLICT DO UPDATE "
            "SET since = excluded.since, dated = excluded.dated, entry = excluded.entry WHERE excluded.dated > dated",
            to_rows(batch.changes.with_columns(entry=pl.lit(entry, pl.Int64))),
        ).rowcount
        new += add_log_events(connection, source, batch, entry)
        new += add_readings(connection, batch.degradation, entry)
        # A job that a node killed bears on many hosts, and the others on none.
        killed, others = (
            add_pulled_attempts(connection, source, batch.attempts.filter(part)) for part in (IS_KILLED, ~IS_KILLED)
        )
        if not batch.sightings.is_empty():
            _add_sightings(connection, batch.sightings.with_columns(source=pl.lit(source)), batch.span)
        add_labelled(connection, batch.inventory_records)
        _add_gaps(connection, source, batch)
        for span in batch.heard:
            _add_span(connection, "heard_spans", source, span)
        if batch.judges_cards and not is_poll:
            _add_span(connection, "judged_spans", source, batch.span)
            add_unjudged(connection, batch.unjudged_hosts, batch.span)
        if is_poll:
            add_polled_hours(connection, source, batch.host_hours)
        else:
            for span in add_hours(connection, source, batch.host_hours, batch.span[1]):
                _add_span(connection, "counted_spans", source, span)
        if batch.span[0] < batch.span[1]:
            _add_span(connection, "read_spans", source, batch.span)
        if new or killed or others or not is_poll:
            log.append(connection, "poll" if is_poll and not killed else "ingest")
    return new + killed + others


def read_polled(store: Store, since: log.Position, xids: Collection[int]) -> Polled | None:
    """What has come since a position, with `xids` as for `read_changes`. None unless it all came from polls."""
    with store.reading(needs_format=7) as connection:
        if not log.has_only_polls_since(connection, since):
            return None
        sql = f"{_SELECT_CHANGES} WHERE entry > ?"
        changes = query_frame(connection, sql, CHANGES, [since.number])
        return Polled(
            log.position_in(connection),
            changes.filter((pl.col("signal") != "xid") | pl.col("xid").is_in(list(xids))),
            log_events_in(connection, f"entry > {since.number:d}"),
            readings_in(connection, "entry > ?", [since.number]),
        )


def forget_log_source(store: Store, source: str) -> None:
    with log.recording(store, "undo") as connection:
        for table in (
            "pulled_events",
            "bookmarks",
            "heard_spans",
            "counted_spans",
            "log_runs",
            "polled_hours",
            "read_spans",
            "monitoring_gaps",
            "sources_down",
            "log_sources",
        ):
            connection.execute(f"DELETE FROM {table} WHERE server = ?", [source])
        forget_pulled_attempts(connection, source)


def read_spans(store: Store) -> dict[str, list[Span]]:
    """The spans read from each source, in order. The end of the last is that source's watermark."""
    with store.reading() as connection:
        return _read_spans(connection, "read_spans")


def read_heard(store: Store) -> dict[str, list[Span]]:
    """The spans in which each log source had anything to say, in order."""
    with store.reading(needs_format=3) as connection:
        return _read_spans(connection, "heard_spans")


def read_judged(store: Store) -> dict[str, list[Span]]:
    """The spans in which each server had what it takes to find slow cards, in order."""
    with store.reading(needs_format=7) as connection:
        return _read_spans(connection, "judged_spans")


def read_counted(store: Store) -> dict[str, list[Span]]:
    """The spans in which each log source had lines that count towards some host's pace, in order."""
    with store.reading(needs_format=6) as connection:
        return _read_spans(connection, "counted_spans")


def read_empty_hours(store: Store, source: str, found_since: datetime) -> list[Span]:
    """The hours of which a source had nothing, if first found since some time, and the gaps at their edges."""
    sql = "SELECT time, minutes FROM monitoring_gaps WHERE server = ? AND coalesce(found, time) >= ?"
    with store.reading(needs_format=3) as connection:
        gaps = {from_micros(end): minutes for end, minutes in connection.execute(sql, [source, to_micros(found_since)])}
    # Other hours that are partly silent do not count, since a slow scrape makes every hour so.
    return [(end - HOUR, end) for end in gaps if 60 in map(gaps.get, (end - HOUR, end, end + HOUR))]


def read_gaps(store: Store, source: str) -> pl.DataFrame:
    with store.reading() as connection:
        sql = "SELECT time, minutes FROM monitoring_gaps WHERE server = ? ORDER BY time"
        return query_frame(connection, sql, GAPS, [source])


def read_changes(store: Store, xids: Collection[int] | None = None) -> pl.DataFrame:
    """Every change, or with `xids` every one but those of the other Xids."""
    sql = _SELECT_CHANGES
    if xids is not None:
        listed = ", ".join(str(int(xid)) for xid in xids)
        sql = f"{sql} WHERE signal < 'xid' OR signal > 'xid' UNION ALL {sql} WHERE signal = 'xid' AND xid IN ({listed})"
    with store.reading() as connection:
        return query_frame(connection, sql, CHANGES)


def read_changes_in(store: Store, span: Span, signals: Collection[str], xids: Collection[int]) -> pl.DataFrame:
    """The changes in a span that have one of these signals, or are one of these Xids."""
    sql = f"{_SELECT_CHANGES} WHERE time BETWEEN ?1 AND ?2 AND"
    named, listed = ", ".join(f"?{at + 3}" for at in range(len(signals))), ", ".join(f"{xid:d}" for xid in xids)
    sql = f"{sql} signal IN ({named}) UNION ALL {sql} signal = 'xid' AND xid IN ({listed})"
    with store.reading() as connection:
        return query_frame(connection, sql, CHANGES, [*map(to_micros, span), *signals])


def read_faults(store: Store, since: datetime) -> pl.DataFrame:
    """The changes of the faults that had not ended by some time."""
    same = " AND ".join(f"{name} = changes.{name}" for name in ("xid", "host", "gpu", "reading"))
    over = f"SELECT 1 FROM changes AS ends WHERE signal = ?2 AND {same} AND time > changes.time AND time < ?3"
    booted = "signal = ?4 AND xid = 0 AND host = changes.host AND value * 1e6 > changes.time AND time < ?3"
    of_readings = " OR ".join(f"changes.reading = '{signal} '" for signal in OF_READINGS)
    rebooted = f"SELECT 1 FROM changes AS boots WHERE ({of_readings}) AND {booted}"
    stands = f"signal = ?1 AND NOT EXISTS ({over}) AND NOT EXISTS ({rebooted})"
    sql = f"{_SELECT_CHANGES} WHERE {stands} UNION ALL {_SELECT_CHANGES} WHERE signal = ?2 AND time >= ?3"
    with store.reading() as connection:
        return query_frame(connection, sql, CHANGES, [STANDS, ENDED, to_micros(since), BOOT])


def read_sightings(store: Store, span: Span | None = None) -> pl.DataFrame:
    """Every sighting with its `source`, or those that reach into a span. A lineup's are together, oldest first."""
    with store.reading(needs_format=2) as connection:
        return _sightings(connection, span)


def _sightings(connection: sqlite3.Connection, span: Span | None) -> pl.DataFrame:
    runs = _read_runs(connection, span)
    wanted = " WHERE id IN (SELECT lineup FROM sightings WHERE last >= ?)" if span else ""
    since = [to_micros(span[0] - HOUR)] if span else []
    lineups = query_frame(connection, f"SELECT * FROM lineups{wanted}", _LINEUPS, since)
    lineups = lineups.with_columns(pl.col("source").fill_null(UNNAMED_SOURCE)).sort("host", "lineup")
    return lineups.join(runs, on="lineup", maintain_order="left_right").select(*SIGHTINGS, "source")


def _add_gaps(connection: sqlite3.Connection, source: str, batch: Batch) -> None:
    found = {}
    if not batch.is_empty:
        outdated = connection.execute(
            "DELETE FROM monitoring_gaps WHERE server = ? AND time > ? AND time <= ? "
            "RETURNING time, coalesce(found, time)",
            [source, *map(to_micros, batch.span)],
        )
        found = dict(outdated.fetchall())
    # An empty answer about a span that was read before means that it has expired, not that it was a gap.
    present = to_micros(now())
    connection.executemany(
        "INSERT OR IGNORE INTO monitoring_gaps SELECT ?1, ?2, ?3, ?4 WHERE NOT ?5 OR NOT EXISTS "
        '(SELECT 1 FROM read_spans WHERE server = ?1 AND start < ?2 AND "end" >= ?2)',
        ((source, time, minutes, found.get(time, present), batch.is_empty) for time, minutes in to_rows(batch.gaps)),
    )


def _add_span(connection: sqlite3.Connection, table: str, source: str, span: Span) -> None:
    start, end = map(to_micros, span)
    sql = f'DELETE FROM {table} WHERE server = ? AND start <= ? AND "end" >= ? RETURNING start, "end"'
    starts, ends = zip((start, end), *connection.execute(sql, [source, end, start]).fetchall(), strict=True)
    connection.execute(f"INSERT INTO {table} VALUES (?, ?, ?)", [source, min(starts), max(ends)])


def _read_spans(connection: sqlite3.Connection, table: str) -> dict[str, list[Span]]:
    spans = defaultdict(list)
    for source, start, end in connection.execute(f"SELECT * FROM {table} ORDER BY server, start"):
        spans[source].append((from_micros(start), from_micros(end)))
    return dict(spans)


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
    """The runs that reach into a span or touch it, in order of `last`."""
    if span is None:
        return query_frame(connection, "SELECT * FROM sightings", _RUNS)
    bounds = [to_micros(span[0] - HOUR), to_micros(span[1] + HOUR)]
    return query_frame(connection, "SELECT * FROM sightings WHERE last >= ? AND first <= ?", _RUNS, bounds)


def _digest(lineup: tuple[str, ...]) -> int:
    return int.from_bytes(hashlib.blake2b("\0".join(lineup).encode(), digest_size=8).digest(), signed=True)
