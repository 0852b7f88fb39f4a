"""What tables and exporters' labels say of where each card sat."""

import logging
import sqlite3

import polars as pl

from hearank.domain.card_revisions import standing_inventory_records
from hearank.domain.cards import INVENTORY_RECORDS
from hearank.domain.records import conform
from hearank.store import parquet
from hearank.store.directory import DATABASE, Store
from hearank.store.sql import query_columns, to_rows

log = logging.getLogger(__name__)

_GIVEN = pl.Schema({**INVENTORY_RECORDS, "import": pl.Int64()})
_LABELLED = {name: INVENTORY_RECORDS[name] for name in ("host", "uuid", "index", "address", "serial", "since")}
_DAMAGED_IMPORT = "The GPUs of import {0} are damaged. Run `hearank import undo {0}`, and repeat that import."
_DAMAGED_SUMMARY = "The summary of imported GPUs is damaged. Repeat the last import of GPUs."


def read_inventory_records(store: Store) -> pl.DataFrame:
    """`INVENTORY_RECORDS`: the imported ones that no later import has revised, and those of exporters' labels."""
    with store.reading(needs_format=4) as connection:
        return _inventory_records(connection)


def add_labelled(connection: sqlite3.Connection, inventory_records: pl.DataFrame) -> None:
    """Keep the first time at which each set of labels was seen. A row that is known already is not written."""
    rows = inventory_records.select(list(_LABELLED)).with_columns(pl.col(pl.String).fill_null("")).sort("host")
    sql = "INSERT INTO labelled_cards VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET since = ?6 WHERE ?6 < since"
    connection.executemany(sql, to_rows(rows))


def imported_inventory_records(connection: sqlite3.Connection) -> pl.DataFrame:
    if (inventory_records := _standing(connection)) is None:
        log.warning("%s", _DAMAGED_SUMMARY)
        return INVENTORY_RECORDS.to_frame()
    return inventory_records


def add_inventory_records(
    connection: sqlite3.Connection, import_id: int, inventory_records: pl.DataFrame, imports: pl.DataFrame
) -> int:
    """Keep an import's records, each with the time it was `noted`. Returns how many are new or changed."""
    before = _standing(connection)
    given = inventory_records.with_columns(pl.lit(import_id).alias("import")).select(list(_GIVEN)).cast(_GIVEN)
    connection.execute("INSERT INTO imported_claims VALUES (?, ?)", [import_id, parquet.packed(given)])
    connection.execute("UPDATE imports SET cards = ? WHERE id = ?", [inventory_records.height, import_id])
    after = settle_inventory_records(connection, imports)
    return (
        after if before is None else after.join(before, on=list(INVENTORY_RECORDS), how="anti", nulls_equal=True)
    ).height


def settle_inventory_records(connection: sqlite3.Connection, imports: pl.DataFrame) -> pl.DataFrame:
    """Work out what stands, in the transaction that adds or undoes an import of cards."""
    given, damaged = _given(connection)
    for import_id in damaged:
        log.warning(_DAMAGED_IMPORT.format(import_id))
    standing = standing_inventory_records(given, imports)
    connection.execute("DELETE FROM standing_claims")
    connection.execute("INSERT INTO standing_claims VALUES (?)", [parquet.packed(standing)])
    return standing


def damaged_inventory_records(store: Store) -> list[str]:
    with store.reading(needs_format=4) as connection:
        damage = [_DAMAGED_IMPORT.format(import_id) for import_id in _given(connection)[1]]
        damage += [_DAMAGED_SUMMARY] if _standing(connection) is None else []
    return [f"{store.path / DATABASE}: {message}" for message in damage]


def _inventory_records(connection: sqlite3.Connection) -> pl.DataFrame:
    labelled = query_columns(connection, "SELECT * FROM labelled_cards", _LABELLED)
    labelled = conform(labelled.with_columns(pl.col(pl.String).replace("", None)), INVENTORY_RECORDS)
    return pl.concat([imported_inventory_records(connection), labelled])


def _standing(connection: sqlite3.Connection) -> pl.DataFrame | None:
    return _unpacked([blob for (blob,) in connection.execute("SELECT parquet FROM standing_claims")], INVENTORY_RECORDS)


def _given(connection: sqlite3.Connection) -> tuple[pl.DataFrame, list[int]]:
    """The rows of every sound import, and the numbers of the damaged ones."""
    blobs = dict(connection.execute("SELECT import, parquet FROM imported_claims"))
    if (given := _unpacked(list(blobs.values()), _GIVEN)) is not None:
        return given, []
    each = {import_id: _unpacked([blob], _GIVEN) for import_id, blob in blobs.items()}
    sound = [rows for rows in each.values() if rows is not None]
    return pl.concat([_GIVEN.to_frame(), *sound]), [import_id for import_id, rows in each.items() if rows is None]


def _unpacked(blobs: list[bytes], schema: pl.Schema) -> pl.DataFrame | None:
    """None if any is damaged."""
    try:
        return pl.scan_parquet(blobs, schema=schema).collect() if blobs else schema.to_frame()
    except parquet.READ_ERRORS:
        return None
