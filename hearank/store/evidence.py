"""Imported events and service spells. An import is all or nothing, safe to repeat, and can be undone."""

import hashlib
import json
import sqlite3
from dataclasses import dataclass

import polars as pl

from hearank.core import InputError, now
from hearank.domain.observation import Coverage
from hearank.domain.records import EVENTS, METADATA_PREFIX, SPELLS, TIME, as_events, as_spells, metadata_columns
from hearank.store.directory import Store
from hearank.store.sql import query_frame, to_micros, to_rows

_HOST = pl.col("host").str.to_lowercase()
# What makes two rows of one host the same event. A later import may give it another end, as when a ticket is closed.
_EVENT_IDENTITY = ("start", "source", "signal", "xid", "category", "gpu", "fatal", "dated")
# A stored row's id is a digest of these columns, in this order. With any other list, a repeated import would double.
_DIGESTED = {
    "events": "host start end open source signal xid category gpu fatal dated detail",
    "spells": "host in_service_from in_service_until gpus metadata",
}
_IMPORTS = pl.Schema(
    {"id": pl.Int64(), "origin": pl.String(), "imported": TIME, "events": pl.Int64(), "spells": pl.Int64()}
    | {"covers_since": TIME, "covers_until": TIME, "covers_host": pl.String(), "simulated": pl.Boolean()}
)


@dataclass(frozen=True)
class Receipt:
    import_id: int | None  # None if there was nothing to keep
    events: int  # distinct rows given
    spells: int
    new_events: int  # of those, how many the store lacked
    new_spells: int
    repeated: bool = False  # the very same rows had been imported before, so nothing changed


def add_import(
    store: Store,
    origin: str,
    *,
    events: pl.DataFrame | None = None,
    spells: pl.DataFrame | None = None,
    covers: Coverage | None = None,
    simulated: bool = False,
) -> Receipt:
    """A file with no rows is kept too if it `covers` a span, since it tells that nothing failed then."""
    event_rows = _with_ids(EVENTS.to_frame() if events is None else as_events(events), "events")
    spell_rows = _with_ids(_pack_metadata(SPELLS.to_frame() if spells is None else as_spells(spells)), "spells")
    ids = [*event_rows["id"].to_list(), *spell_rows["id"].to_list()]
    if not (ids or covers):
        return Receipt(None, 0, 0, 0, 0)
    span = [covers.host, to_micros(covers.since), to_micros(covers.until)] if covers else [None, None, None]
    digest = hashlib.sha256(b"".join(ids) + (json.dumps(span).encode() if covers else b"")).hexdigest()
    sizes = event_rows.height, spell_rows.height
    with store.writing() as connection:
        repeat = "UPDATE imports SET simulated = max(simulated, ?) WHERE digest = ? RETURNING id"
        if earlier := connection.execute(repeat, [simulated, digest]).fetchone():
            return Receipt(earlier[0], *sizes, 0, 0, repeated=True)
        (import_id,) = connection.execute(
            "INSERT INTO imports (origin, imported, digest, events, spells, simulated, "
            "covers_host, covers_since, covers_until) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
            [origin, to_micros(now()), digest, *sizes, simulated, *span],
        ).fetchone()
        connection.executemany("INSERT INTO imported_rows VALUES (?, ?)", ((row, import_id) for row in ids))
        new = _insert(connection, "events", event_rows), _insert(connection, "spells", spell_rows)
    return Receipt(import_id, *sizes, *new)


def list_imports(store: Store) -> pl.DataFrame:
    with store.reading(needs_format=2) as connection:
        return query_frame(connection, f"SELECT {', '.join(_IMPORTS)} FROM imports ORDER BY id", _IMPORTS)


def undo_import(store: Store, import_id: int) -> None:
    """Remove the rows that only this import gave."""
    with store.writing() as connection:
        if not connection.execute("DELETE FROM imports WHERE id = ?", [import_id]).rowcount:
            raise InputError(f"There is no import {import_id}. `hearank import list` shows them.")
        for table in ("events", "spells"):
            connection.execute(f"DELETE FROM {table} WHERE id NOT IN (SELECT row FROM imported_rows)")


def read_events(store: Store) -> pl.DataFrame:
    """Every imported event, as the newest import that named it gave it."""
    rows = _read(store, "events", EVENTS)
    # Whoever closes a ticket often fills in its cause too. The open row must go even so, or the host stays down.
    outdated = pl.col("open") & ~_is_newest("start", "source")
    return rows.filter(_is_newest(*_EVENT_IDENTITY), ~outdated).drop("import").sort(pl.all())


def read_spells(store: Store) -> pl.DataFrame:
    """Every imported spell, as the newest import that named its host and start gave it."""
    rows = _read(store, "spells", pl.Schema({**SPELLS, "metadata": pl.String()}))
    rows = rows.filter(_is_newest("in_service_from")).sort(_HOST, pl.exclude("host"), "host")
    # A later import that adds a spell to a host also ends the one that was open.
    replaced_at = pl.when(pl.col("import").shift(-1) > pl.col("import")).then(pl.col("in_service_from").shift(-1))
    rows = rows.with_columns(pl.col("in_service_until").fill_null(replaced_at.over(_HOST)))
    fields = json.loads(f"[{','.join(rows['metadata'])}]")
    names = sorted(set().union(*fields))
    columns = [pl.Series(METADATA_PREFIX + name, [row.get(name) for row in fields], pl.String) for name in names]
    return as_spells(rows.with_columns(columns))


def _pack_metadata(spells: pl.DataFrame) -> pl.DataFrame:
    names = [name.removeprefix(METADATA_PREFIX) for name in metadata_columns(spells)]
    packed = [
        json.dumps({name: value for name, value in zip(names, row[len(SPELLS) :], strict=True) if value is not None})
        for row in spells.with_columns(pl.col(TIME).dt.epoch()).iter_rows()
    ]
    return spells.select(*SPELLS, metadata=pl.Series(packed, dtype=pl.String))


def _with_ids(rows: pl.DataFrame, table: str) -> pl.DataFrame:
    """Distinct rows in order of `id`, a digest of their values. Polars's own hashes change with its version."""
    cell = pl.all().cast(pl.String)
    spelt = (
        rows.select(_DIGESTED[table].split())
        .with_columns(pl.col(TIME).dt.epoch("us"))
        .select(pl.concat_str((cell.str.len_bytes().cast(pl.String) + ":" + cell).fill_null("-")))
        .to_series()
    )
    if "ticket" in rows:
        spelt += ("#" + rows["ticket"]).fill_null("")  # a row without one keeps the id that format 1 gave it
    ids = pl.Series("id", [hashlib.blake2b(row, digest_size=16).digest() for row in spelt.cast(pl.Binary)], pl.Binary)
    return rows.select(ids, pl.all()).unique("id").sort("id")


def _insert(connection: sqlite3.Connection, table: str, rows: pl.DataFrame) -> int:
    if rows.is_empty():
        return 0
    rows = rows.select(column.name for column in rows if column.count())  # sqlite3 is slow to bind a null
    columns, slots = ", ".join(f'"{name}"' for name in rows.columns), ", ".join("?" * rows.width)
    return connection.executemany(f"INSERT OR IGNORE INTO {table} ({columns}) VALUES ({slots})", to_rows(rows)).rowcount


def _read(store: Store, table: str, schema: pl.Schema) -> pl.DataFrame:
    columns = ", ".join(f'"{name}"' for name in schema)
    sql = f"SELECT {columns}, (SELECT max(import) FROM imported_rows WHERE row = id) FROM {table}"
    with store.reading(needs_format=2) as connection:
        return query_frame(connection, sql, {**schema, "import": pl.Int64()})


def _is_newest(*identity: str) -> pl.Expr:
    return pl.col("import") == pl.col("import").max().over(_HOST, *identity)
