"""Imported events, service intervals and cards. An import is all or nothing, safe to repeat, and can be undone.

Every row is kept as it was given. Which of them still stand is worked out on each read.
"""

import hashlib
import json
import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec
import polars as pl

from hearank.core import EARLIEST, LATEST, InputError, Span, now
from hearank.core.times import to_micros
from hearank.domain.cards import INVENTORY_RECORDS
from hearank.domain.inventory import dates_the_fleet, standing_service_intervals
from hearank.domain.observation import Coverage
from hearank.domain.records import (
    EVENTS,
    IMPORT_TERMS,
    METADATA_PREFIX,
    SERVICE_INTERVALS,
    TIME,
    as_events,
    as_service_intervals,
    conform,
    metadata_columns,
)
from hearank.domain.revisions import standing_events
from hearank.store.cards import add_inventory_records, imported_inventory_records, settle_inventory_records
from hearank.store.directory import Store
from hearank.store.log import recording
from hearank.store.rows import drop_unclaimed, insert, with_ids
from hearank.store.sql import query_columns, query_frame

_IMPORTS = pl.Schema(
    {"id": pl.Int64(), "origin": pl.String(), "imported": TIME, "events": pl.Int64(), "spells": pl.Int64()}
    | {"covers_since": TIME, "covers_until": TIME, "covers_host": pl.String(), "simulated": pl.Boolean()}
    | {"scores": pl.Int64(), "source": pl.String(), "replace": pl.Boolean(), "cards": pl.Int64()}
    | {"placed_hosts": pl.Int64(), "attempts": pl.Int64()}
)


@dataclass(frozen=True)
class Receipt:
    import_id: int | None  # None if there was nothing to keep
    events: int  # distinct rows given
    spells: int  # service intervals, by the name that the released JSON gives them
    new_events: int  # of those, how many the store lacked
    new_spells: int
    repeated: bool = False  # the very same rows had been imported before, and nothing changed
    replaced_events: int = 0  # earlier events that no longer stand
    changed_spells: int = 0  # earlier intervals that were corrected or ended
    removed_hosts: int = 0  # hosts that were in service, and now have an end
    cards: int = 0  # distinct installations of GPUs given
    new_cards: int = 0  # stays that are new, or that this import changed


def add_import(
    store: Store,
    origin: str,
    *,
    events: pl.DataFrame | None = None,
    service_intervals: pl.DataFrame | None = None,
    covers: Coverage | None = None,
    simulated: bool = False,
    source: str | None = None,
    replaces: Span | None = None,
    inventory_records: pl.DataFrame | None = None,
) -> Receipt:
    """`origin` begins with the kind of import. `replaces` is the span in which it is all that its `source` has to say.

    A file with no rows is kept too if it `covers` a span, since it tells that nothing failed then. Intervals
    without a column `in_service_until` leave the ends as they were.
    `inventory_records` are the cards behind a trace's intervals.
    """
    events = EVENTS.to_frame() if events is None else as_events(events)
    has_ends = service_intervals is None or "in_service_until" in service_intervals or replaces is not None
    service_intervals = (
        SERVICE_INTERVALS.to_frame() if service_intervals is None else as_service_intervals(service_intervals)
    )
    event_rows, interval_rows = with_ids(events, "events"), with_ids(_pack_metadata(service_intervals), "spells")
    ids = [*event_rows["id"].to_list(), *interval_rows["id"].to_list()]
    if not (ids or covers):
        if replaces:
            raise InputError(
                "The file has no rows, so --replace would leave nothing of its source. Check the export. "
                "If nothing failed in some span, state it with --covers-from and --covers-until."
            )
        return Receipt(None, 0, 0, 0, 0)
    span = [covers.host, to_micros(covers.since), to_micros(covers.until)] if covers else [None, None, None]
    digest = hashlib.sha256(b"".join(ids) + (json.dumps(span).encode() if covers else b"")).hexdigest()
    sizes = event_rows.height, interval_rows.height
    terms = import_terms(origin, source, replaces)

    facts: dict[str, Any] = {"events": sizes[0], "spells": sizes[1], "simulated": simulated, "has_ends": has_ends}
    facts |= zip(("covers_host", "covers_since", "covers_until"), span, strict=True)
    with recording(store, "import") as connection:
        earlier = find_same_import(connection, digest, terms)
        connection.execute("SAVEPOINT trial")
        service_intervals_before = _service_intervals(connection) if service_intervals.height else service_intervals
        redates = replaces is not None or dates_the_fleet(service_intervals, service_intervals_before)
        import_id = number_import(connection, origin, digest, terms | facts | {"redates": redates})
        connection.executemany("INSERT INTO imported_rows VALUES (?, ?)", ((row, import_id) for row in ids))
        new = insert(connection, "events", event_rows), insert(connection, "spells", interval_rows)
        service_intervals_after = (
            _service_intervals(connection) if service_intervals_before.height else service_intervals_before
        )
        can_revise = events.height or (replaces and service_intervals.is_empty())
        before, after = _revised_events(connection, import_id) if can_revise else (events, events)
        # The same rows are no repeat if another import has revised them since.
        if earlier is not None and before.equals(after) and service_intervals_before.equals(service_intervals_after):
            connection.execute("ROLLBACK TO trial")
            cards, new_cards = _add_trace_inventory_records(connection, earlier, inventory_records)
            if not new_cards:
                connection.rollback()  # so that not a byte of the file changes
            connection.execute("UPDATE imports SET simulated = 1 WHERE id = ? AND ?", [earlier, simulated])
            return Receipt(earlier, *sizes, 0, 0, repeated=not new_cards, cards=cards, new_cards=new_cards)
        cards, new_cards = _add_trace_inventory_records(connection, import_id, inventory_records)
    changed, removed = _count_changed(service_intervals_before, service_intervals_after)
    return Receipt(
        import_id,
        *sizes,
        *new,
        replaced_events=_count_replaced(before, after),
        changed_spells=changed,
        removed_hosts=removed,
        cards=cards,
        new_cards=new_cards,
    )


def add_cards_import(
    store: Store,
    origin: str,
    inventory_records: pl.DataFrame,
    *,
    taken: datetime | None = None,
    source: str | None = None,
    replace: bool = False,
) -> Receipt:
    """Keep a table of cards that was `taken` at some time, or now. Without a column `until`, ends stay as they were."""
    if inventory_records.is_empty():
        if replace:
            raise InputError("The file has no rows, so --replace would leave nothing of its source. Check the export.")
        return Receipt(None, 0, 0, 0, 0)
    given = (
        conform(inventory_records.with_columns(noted=pl.lit(taken, TIME)), INVENTORY_RECORDS).unique().sort(pl.all())
    )
    digest = hashlib.sha256(given.write_csv().encode()).hexdigest()
    terms = import_terms(origin, source, (EARLIEST, LATEST) if replace else None)
    with recording(store, "import") as connection:
        earlier, before = find_same_import(connection, digest, terms), imported_inventory_records(connection)
        import_id = number_import(connection, origin, digest, terms | {"has_ends": "until" in inventory_records})
        new = add_inventory_records(connection, import_id, given.with_columns(noted=taken or now()), _terms(connection))
        # The same rows are no repeat if another import has said otherwise since.
        if earlier is not None and before.equals(imported_inventory_records(connection)):
            connection.rollback()
            return Receipt(earlier, 0, 0, 0, 0, repeated=True, cards=given.height)
    return Receipt(import_id, 0, 0, 0, 0, cards=given.height, new_cards=new)


def import_terms(origin: str, source: str | None = None, replaces: Span | None = None) -> dict[str, Any]:
    """What must be equal, besides their rows, for one import to repeat another."""
    kind = origin.partition(" ")[0]
    since, until = map(to_micros, replaces) if replaces else (None, None)
    return {
        "kind": kind,
        "source": (source or "").strip().lower() or kind,
        "replaces_since": since,
        "replaces_until": until,
    }


def find_same_import(connection: sqlite3.Connection, digest: str, terms: Mapping[str, Any]) -> int | None:
    same = "".join(f" AND {name} IS ?" for name in terms)
    sql = f"SELECT max(id) FROM imports WHERE digest GLOB ?{same}"
    found: int | None = connection.execute(sql, [f"{digest}*", *terms.values()]).fetchone()[0]
    return found


def number_import(connection: sqlite3.Connection, origin: str, digest: str, facts: Mapping[str, Any]) -> int:
    # Format 1 made digests unique, so one that is taken gets the number of its newest holder appended.
    if holder := find_same_import(connection, digest, {}):
        digest = f"{digest} after {holder}"
    row = {"origin": origin, "imported": to_micros(now()), "digest": digest, "events": 0, "spells": 0, **facts}
    sql = f"INSERT INTO imports ({', '.join(row)}) VALUES ({', '.join('?' * len(row))}) RETURNING id"
    number: int = connection.execute(sql, list(row.values())).fetchone()[0]
    return number


def list_imports(store: Store) -> pl.DataFrame:
    """An import that a later one replaced whole no longer covers its span."""
    worked_out = {"replace": "replaces_since NOT NULL", "replaces_all": "replaces_since = ? AND replaces_until = ?"}
    schema = {**_IMPORTS, "kind": pl.String(), "replaces_all": pl.Boolean()}
    columns = [worked_out.get(name, name) for name in schema]
    with store.reading(needs_format=5) as connection:
        sql = f"SELECT {', '.join(columns)} FROM imports ORDER BY id"
        imports = query_frame(connection, sql, schema, [to_micros(EARLIEST), to_micros(LATEST)])
    holds = pl.col("id") >= pl.when("replaces_all").then("id").otherwise(0).max().over("kind", "source")
    return imports.with_columns(pl.when(holds).then(pl.col("covers_since", "covers_until"))).select(list(_IMPORTS))


def undo_import(store: Store, import_id: int) -> None:
    """Remove the rows that only this import gave. What it had replaced then stands again."""
    with recording(store, "undo") as connection:
        sql = "DELETE FROM imports WHERE id = ? RETURNING cards, attempts"
        if not (undone := connection.execute(sql, [import_id]).fetchall()):
            raise InputError(f"There is no import {import_id}. `hearank import list` shows them.")
        ((cards, attempts),) = undone
        for table in ["attempts"] if attempts else ["events", "spells"]:
            drop_unclaimed(connection, table)
        if cards:
            settle_inventory_records(connection, _terms(connection))


def read_events(store: Store) -> pl.DataFrame:
    """Every imported event that no later import has revised."""
    with store.reading(needs_format=2) as connection:
        terms = _terms(connection)
        return standing_events(_read(connection, "events", EVENTS), terms)


def read_service_intervals(store: Store) -> pl.DataFrame:
    """The imported intervals, with every later fix applied."""
    with store.reading(needs_format=2) as connection:
        return _service_intervals(connection)


def read_events_left_open(store: Store, import_id: int) -> pl.DataFrame:
    """The open events that still stand from earlier imports of one import's source, and that it did not give."""
    with store.reading(needs_format=2) as connection:
        rows, terms = _read(connection, "events", EVENTS, _with_rivals("open")), _terms(connection)
    own_scope = terms.filter(pl.col("import") == import_id)["scope"].implode()
    own = terms.filter(pl.col("scope").is_in(own_scope))["import"].implode()
    given_by = pl.col("import").list
    earlier = rows.filter("open", given_by.eval(pl.element().is_in(own)).list.any(), ~given_by.contains(import_id))
    if earlier.is_empty():
        return EVENTS.to_frame()
    return standing_events(rows, terms).join(earlier, on=list(EVENTS), how="semi", nulls_equal=True)


def _add_trace_inventory_records(
    connection: sqlite3.Connection, import_id: int, inventory_records: pl.DataFrame | None
) -> tuple[int, int]:
    """How many there are, and how many are new. An import from before format 4 has none yet."""
    if inventory_records is None or inventory_records.is_empty():
        return 0, 0
    (kept,) = connection.execute("SELECT cards FROM imports WHERE id = ?", [import_id]).fetchone()
    given = inventory_records.unique().with_columns(noted=now())
    return given.height, 0 if kept else add_inventory_records(connection, import_id, given, _terms(connection))


def _revised_events(connection: sqlite3.Connection, import_id: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Of the events that the newest import can bear on, those that stand without it, and with it."""
    terms = _terms(connection)
    if connection.execute("SELECT count(*) FROM imports WHERE events AND id < ?", [import_id]).fetchone() == (0,):
        return EVENTS.to_frame(), EVENTS.to_frame()
    own = f"id IN (SELECT row FROM imported_rows WHERE import = {import_id:d})"
    rows = _read(connection, "events", EVENTS, "true" if terms.item(-1, "replaces_since") else _with_rivals(own))
    return standing_events(rows, terms.head(-1)), standing_events(rows, terms)


def _with_rivals(where: str) -> str:
    """Widen a condition to every event that could revise those that meet it, or be revised by them."""
    return f"start IN (SELECT start FROM events WHERE ticket NOT NULL OR {where})"


def _service_intervals(connection: sqlite3.Connection) -> pl.DataFrame:
    rows = _read(connection, "spells", pl.Schema({**SERVICE_INTERVALS, "metadata": pl.String()}))
    if rows.is_empty():
        return SERVICE_INTERVALS.to_frame()
    fields = msgspec.json.decode(f"[{rows['metadata'].str.join(',').item()}]")
    names = sorted(set().union(*fields))
    columns = [pl.Series(METADATA_PREFIX + name, [row.get(name) for row in fields], pl.String) for name in names]
    return standing_service_intervals(rows.drop("metadata").with_columns(columns), _terms(connection))


def _read(connection: sqlite3.Connection, table: str, schema: pl.Schema, where: str = "true") -> pl.DataFrame:
    """The rows, each with a list of every `import` that gave it."""
    columns = ", ".join(f'"{name}"' for name in schema)
    sql = (
        f"SELECT {columns}, (SELECT group_concat(import) FROM imported_rows WHERE row = id) FROM {table} WHERE {where}"
    )
    # Only events can have texts too long to be read as one.
    rows = (query_frame if table == "events" else query_columns)(connection, sql, {**schema, "import": pl.String()})
    return rows.with_columns(pl.col("import").str.split(",").cast(pl.List(pl.Int64)))


def _terms(connection: sqlite3.Connection) -> pl.DataFrame:
    columns = ["id", "min(id) OVER (PARTITION BY kind, source)", *list(IMPORT_TERMS)[2:]]
    return query_frame(connection, f"SELECT {', '.join(columns)} FROM imports ORDER BY id", IMPORT_TERMS)


def _count_replaced(before: pl.DataFrame, after: pl.DataFrame) -> int:
    """A row that has only gained or lost its id is the same event."""
    return before.join(after, on=[name for name in EVENTS if name != "ticket"], how="anti", nulls_equal=True).height


def _count_changed(before: pl.DataFrame, after: pl.DataFrame) -> tuple[int, int]:
    """How many intervals changed, and how many hosts left service."""
    if before.is_empty():
        return 0, 0
    before, after = (
        pl.concat([rows, other.clear()], how="diagonal") for rows, other in [(before, after), (after, before)]
    )
    serving, still_serving = (rows.filter(pl.col("in_service_until").is_null()) for rows in (before, after))
    changed = before.join(after, on=before.columns, how="anti", nulls_equal=True)
    return changed.height, serving.join(still_serving, on="host", how="anti").height


def _pack_metadata(service_intervals: pl.DataFrame) -> pl.DataFrame:
    names = [name.removeprefix(METADATA_PREFIX) for name in metadata_columns(service_intervals)]
    packed = [
        json.dumps(
            {name: value for name, value in zip(names, row[len(SERVICE_INTERVALS) :], strict=True) if value is not None}
        )
        for row in service_intervals.with_columns(pl.col(TIME).dt.epoch()).iter_rows()
    ]
    return service_intervals.select(*SERVICE_INTERVALS, metadata=pl.Series(packed, dtype=pl.String))
