"""What the imports of each kind of record add up to. It is worked out when one is written, so that reading is quick.

It is only a cache. Where it is damaged, or an import is undone, the imports are applied again.
"""

import sqlite3
from collections.abc import Iterator

import polars as pl

from hearank.core import Diagnostic, Subject, report
from hearank.core.times import from_micros
from hearank.domain.evidence import KINDS, Kind, Terms
from hearank.domain.evidence.resolver import resolve, standing_records
from hearank.store import parquet
from hearank.store.directory import DATABASE, Store
from hearank.store.given import read_given

_RESOLVED_KEPT = 2  # so that undoing the last import applies none again
_TERMS = """SELECT id, imports.kind || ' ' || source, coalesce(taken, imported), replaces_since, replaces_until,
    on_conflict FROM given JOIN imports ON id = import WHERE given.kind = ? ORDER BY id"""


def read_standing(store: Store, kind: Kind) -> pl.DataFrame:
    with store.reading(needs_format=6) as connection:
        return standing(connection, kind).drop("row", "import", "scope")


def standing(
    connection: sqlite3.Connection, kind: Kind, columns: list[str] | None = None, where: pl.Expr | bool = True
) -> pl.DataFrame:
    """As `standing_records` gives them."""
    found = connection.execute("SELECT parquet FROM standing WHERE kind = ?", [kind.name]).fetchone()
    if found is None:
        rows = kind.empty().select(*kind.schema, "row", "import", "scope")
    elif (sound := parquet.unpacked(found[0], columns, where)) is not None:
        return sound
    else:
        report(_damaged_cache(kind))
        rows = standing_records(kind, resolved(connection, kind))
    return rows.filter(where).select(columns or pl.all())


def resolved(connection: sqlite3.Connection, kind: Kind) -> pl.DataFrame:
    """The resolver's rows after all imports."""
    sql = "SELECT parquet FROM resolved WHERE kind = ? AND import = ?"
    found = connection.execute(sql, [kind.name, _last_import(connection, kind)]).fetchone()
    rows = parquet.unpacked(found[0]) if found else None
    return replay(connection, kind) if rows is None else rows


def replay(connection: sqlite3.Connection, kind: Kind, more: tuple[Terms, pl.DataFrame] | None = None) -> pl.DataFrame:
    """Apply every import from the first on, and one `more` that is not stored."""
    rows = kind.empty()
    if connection.execute(f"SELECT 1 FROM imports WHERE by_old_rules AND {kind.name}").fetchall():
        from hearank.store.migrations import old_rules

        rows = old_rules.resolved_rows(connection, kind)
    imports = [*_terms(connection, kind), *([more[0]] if more else [])]
    for terms in sorted(imports, key=lambda terms: terms.at) if kind.by_time else imports:
        given = more[1] if more and terms is more[0] else read_given(connection, kind, terms.number)
        if given is None:
            report(_damaged_import(terms.number))
        else:
            rows = resolve(kind, rows, given, terms).rows.rechunk()
    return rows


def save(connection: sqlite3.Connection, kind: Kind, rows: pl.DataFrame, records: pl.DataFrame) -> None:
    """Keep the resolver's `rows` after the last import, and the `records` that readers see of them."""
    connection.execute("DELETE FROM standing WHERE kind = ?", [kind.name])
    if (number := _last_import(connection, kind)) is None:
        return
    connection.execute(
        "DELETE FROM resolved WHERE kind = ?1 AND import NOT IN "
        "(SELECT import FROM resolved WHERE kind = ?1 AND import < ?2 ORDER BY import DESC LIMIT ?3)",
        [kind.name, number, _RESOLVED_KEPT - 1],
    )
    connection.execute("INSERT INTO resolved VALUES (?, ?, ?)", [kind.name, number, parquet.packed(rows)])
    connection.execute("INSERT INTO standing VALUES (?, ?)", [kind.name, parquet.packed(records)])


def settle(connection: sqlite3.Connection, kind: Kind, undone: int | None = None) -> None:
    """Bring the caches up to date. Those that an `undone` import went into are of no use."""
    connection.execute("DELETE FROM resolved WHERE kind = ? AND import >= ?", [kind.name, undone])
    rows = resolved(connection, kind)
    save(connection, kind, rows, standing_records(kind, rows))


def is_damaged(connection: sqlite3.Connection, kind: Kind) -> bool:
    found = connection.execute("SELECT parquet FROM standing WHERE kind = ?", [kind.name]).fetchone()
    return found is not None and parquet.unpacked(found[0]) is None


def damaged_imports(store: Store) -> list[str]:
    from hearank.store.migrations import old_rules

    with store.reading(needs_format=6) as connection:
        numbers = set(old_rules.damaged_imports(connection))
        for number, base, content in connection.execute("SELECT import, base, parquet FROM given ORDER BY import"):
            if base in numbers or parquet.unpacked(content) is None:
                numbers.add(number)
        caches = [_damaged_cache(kind) for kind in KINDS if is_damaged(connection, kind)]
    return [f"{store.path / DATABASE}: {damage}" for damage in (*map(_damaged_import, sorted(numbers)), *caches)]


def _last_import(connection: sqlite3.Connection, kind: Kind) -> int | None:
    number: int | None = connection.execute(f"SELECT max(id) FROM imports WHERE {bears_on(kind)}").fetchone()[0]
    return number


def bears_on(kind: Kind) -> str:
    """A condition on `imports`. One with no rows can still be the whole truth of its events."""
    is_empty = " + ".join(each.name for each in KINDS) + " = 0"
    return f"({kind.name} OR {is_empty})" if kind.name == "events" else kind.name


def _terms(connection: sqlite3.Connection, kind: Kind) -> Iterator[Terms]:
    for number, scope, at, since, until, on_conflict in connection.execute(_TERMS, [kind.name]).fetchall():
        whole = None if since is None else (from_micros(since), from_micros(until))
        yield Terms(number, scope, from_micros(at), whole, on_conflict)


def _damaged_import(number: int) -> Diagnostic:
    remedy = f"Run `hearank import undo {number}`, and repeat that import."
    return Diagnostic("store.import-damaged", "warning", Subject("store"), f"Import {number} is damaged.", remedy)


def _damaged_cache(kind: Kind) -> Diagnostic:
    message = f"The summary of the imported {kind.noun}s is damaged, so each read works it out again."
    return Diagnostic("store.summary-damaged", "warning", Subject("store"), message, "Repeat their last import.")
