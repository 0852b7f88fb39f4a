"""What the imports of formats 1 to 5 add up to, by the rules that they were made under.

They stay in their own tables, so that undoing one gives what it always would have. Later imports are applied to this.
"""

import sqlite3

import msgspec
import polars as pl

from hearank.domain.components import raw_id_of_component
from hearank.domain.evidence import ATTEMPT, CARD, EVENT, PLACE, SCORE, SERVICE_INTERVAL, Kind
from hearank.domain.evidence.attempts import last_words
from hearank.domain.evidence.kind import row_numbers
from hearank.domain.records import METADATA_PREFIX, TIME
from hearank.domain.topology import as_places
from hearank.store import parquet
from hearank.store.migrations.old_rules.cards import standing_inventory_records
from hearank.store.migrations.old_rules.events import standing_events
from hearank.store.migrations.old_rules.service_intervals import standing_service_intervals
from hearank.store.sql import query_frame

_TERMS = pl.Schema(
    {
        "import": pl.Int64(),
        "scope": pl.String(),
        "imported": TIME,
        "replaces_since": TIME,
        "replaces_until": TIME,
        "has_ends": pl.Boolean(),  # a null end meant "still in service", and not "left out"
        "redates": pl.Boolean(),  # a hosts table whose starts were taken for corrections
    }
)
_PACKED = {CARD: "imported_claims", SCORE: "imported_scores", PLACE: "imported_topologies"}


def resolved_rows(connection: sqlite3.Connection, kind: Kind) -> pl.DataFrame:
    """As `resolver.resolve` gives them."""
    columns = ", ".join(["id", "kind || ' ' || source", *list(_TERMS)[2:]])
    imports = query_frame(connection, f"SELECT {columns} FROM imports WHERE by_old_rules ORDER BY id", _TERMS)
    if (rows := _packed(connection, kind) if kind in _PACKED else _listed(connection, kind)).is_empty():
        return kind.empty()
    if kind is EVENT:
        rows = standing_events(rows, imports)
    elif kind is SERVICE_INTERVAL:
        rows = standing_service_intervals(_with_metadata(rows), imports)
    elif kind is CARD:
        rows = standing_inventory_records(rows, imports)
    else:
        rows = _newest(kind, rows, imports)
    rows = rows.sort(*kind.order, "import")
    return pl.concat(
        [kind.empty(), rows.with_columns(pl.col("scopes").list.sort(), row=row_numbers(_first_import(rows)))],
        how="diagonal_relaxed",
    ).drop("first_import", strict=False)


def damaged_imports(connection: sqlite3.Connection) -> list[int]:
    packed = (row for table in _PACKED.values() for row in connection.execute(f"SELECT import, parquet FROM {table}"))
    return [number for number, content in packed if parquet.unpacked(content) is None]


def forget_undone(connection: sqlite3.Connection) -> None:
    """Remove the rows that no import gives any longer."""
    for table in ("events", "spells", "attempts"):
        connection.execute(f"DELETE FROM {table} WHERE id NOT IN (SELECT row FROM imported_rows)")


def _first_import(rows: pl.DataFrame) -> pl.Expr:
    return pl.col("first_import" if "first_import" in rows else "import")


def _listed(connection: sqlite3.Connection, kind: Kind) -> pl.DataFrame:
    """The rows of a kind's table, each with a list of every `import` that gave it."""
    schema = {**kind.schema, "metadata": pl.String()} if kind is SERVICE_INTERVAL else kind.schema
    later = ("user", "name", "raw_id") if kind is ATTEMPT else ()
    columns = ", ".join("NULL" if name in later else f'"{name}"' for name in schema)
    sql = f"SELECT {columns}, (SELECT group_concat(import) FROM imported_rows WHERE row = id) FROM {kind.name}"
    rows = query_frame(connection, sql, {**schema, "import": pl.String()})
    return rows.with_columns(pl.col("import").str.split(",").cast(pl.List(pl.Int64)))


def _packed(connection: sqlite3.Connection, kind: Kind) -> pl.DataFrame:
    """The rows of each import that is not damaged, with its number."""
    parts = [pl.DataFrame()]
    for number, *scheduler, content in connection.execute(f"SELECT * FROM {_PACKED[kind]}"):
        if (rows := parquet.unpacked(content)) is not None:
            rows = as_places(rows, *scheduler) if scheduler else rows
            parts.append(rows.with_columns(pl.lit(number, pl.Int64).alias("import")))
    return pl.concat(parts, how="diagonal")


def _with_metadata(rows: pl.DataFrame) -> pl.DataFrame:
    fields = msgspec.json.decode(f"[{rows['metadata'].str.join(',').item()}]")
    names = sorted(set().union(*fields))
    columns = [pl.Series(METADATA_PREFIX + name, [row.get(name) for row in fields], pl.String) for name in names]
    return rows.drop("metadata").with_columns(columns)


def _newest(kind: Kind, rows: pl.DataFrame, imports: pl.DataFrame) -> pl.DataFrame:
    """Of attempts, scores and topologies, the last word stood. Only a topology could be the whole truth."""
    if kind is ATTEMPT:
        rows = rows.with_columns(raw_id=raw_id_of_component(pl.col("job")))
        rows = last_words(rows.with_columns(pl.col("import").list.max()).sort("import", *kind.schema))
    number = pl.col("import")
    holds = imports.filter(
        number >= pl.when(pl.col("replaces_since").is_not_null()).then(number).otherwise(0).max().over("scope")
    )
    rows = rows.join(holds.select("import", "scope"), on="import").sort("import")
    return rows.unique(["scope", *kind.order], keep="last").with_columns(scopes=pl.concat_list("scope"))
