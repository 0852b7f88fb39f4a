"""What tables and exporters' labels say of where each card sat."""

import sqlite3

import polars as pl

from hearank.domain.cards import INVENTORY_RECORDS
from hearank.domain.evidence import CARD
from hearank.domain.records import conform
from hearank.store.directory import Store
from hearank.store.sql import query_frame, to_rows
from hearank.store.standing import resolved, standing

_LABELLED = {name: INVENTORY_RECORDS[name] for name in ("host", "uuid", "index", "address", "serial", "since")}


def read_inventory_records(store: Store) -> pl.DataFrame:
    """`INVENTORY_RECORDS`: the imported ones that no later import has revised, and those of exporters' labels."""
    with store.reading(needs_format=6) as connection:
        imported = standing(connection, CARD, list(INVENTORY_RECORDS))
        labelled = query_frame(connection, "SELECT * FROM labelled_cards", _LABELLED)
    return pl.concat([imported, conform(labelled.with_columns(pl.col(pl.String).replace("", None)), INVENTORY_RECORDS)])


def read_table_times(store: Store) -> pl.DataFrame:
    """For each `host`, the `first` and `last` time at which an undated table had one of its cards in some place."""
    with store.reading(needs_format=6) as connection:
        undated = resolved(connection, CARD).filter(pl.col("since").is_null())
    return undated.select("host", first="known", last="seen").unique()


def add_labelled(connection: sqlite3.Connection, inventory_records: pl.DataFrame) -> None:
    """Keep the first time at which each set of labels was seen. A row that is known already is not written."""
    rows = inventory_records.select(list(_LABELLED)).with_columns(pl.col(pl.String).fill_null("")).sort("host")
    sql = "INSERT INTO labelled_cards VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET since = ?6 WHERE ?6 < since"
    connection.executemany(sql, to_rows(rows))
