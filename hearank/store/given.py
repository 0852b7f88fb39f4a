"""The rows that each import gave. Most files are much like the last of their source, so only the difference is kept.

A patch is always against rows that are kept whole, so reading one import never takes more than two.
"""

import sqlite3

import polars as pl

from hearank.domain.evidence import Kind
from hearank.store import parquet

_SAME, _SHIFT = "same ", "_shift"
# The last whole import of the same scope, and the size of the patches against it.
_BASE = """SELECT import, parquet, (SELECT total(length(parquet)) FROM given WHERE base = whole.import AND kind = ?1)
    FROM imports AS own JOIN imports AS other USING (kind, source) JOIN given AS whole ON import = other.id
    WHERE whole.kind = ?1 AND own.id = ?2 AND other.id < ?2 AND base IS NULL ORDER BY import DESC LIMIT 1"""


def add_given(connection: sqlite3.Connection, kind: Kind, number: int, rows: pl.DataFrame) -> None:
    """Patches grow as a source drifts, so its rows are kept whole again once the patches have cost as much."""
    base, content = None, parquet.packed(rows)
    for candidate, whole, patched in connection.execute(_BASE, [kind.name, number]).fetchall():
        if (base_rows := parquet.unpacked(whole)) is not None:
            patch = parquet.packed(_patch(rows, base_rows, kind))
            if patched + 2 * len(patch) < len(content):
                base, content = candidate, patch
    connection.execute("REPLACE INTO given VALUES (?, ?, ?, ?)", [kind.name, number, base, content])


def read_given(connection: sqlite3.Connection, kind: Kind, number: int) -> pl.DataFrame | None:
    """None if they are damaged."""
    sql = "SELECT base, parquet FROM given WHERE import = ? AND kind = ?"
    base, content = connection.execute(sql, [number, kind.name]).fetchone()
    if (rows := parquet.unpacked(content)) is None or base is None:
        return rows
    return None if (base_rows := read_given(connection, kind, base)) is None else _restored(rows, base_rows)


def remove_given(connection: sqlite3.Connection, kind: Kind, number: int) -> None:
    """The patches against it are made anew, without it."""
    of_import = [number, kind.name]
    patches = connection.execute(
        "SELECT import FROM given WHERE base = ? AND kind = ? ORDER BY 1", of_import
    ).fetchall()
    base_rows = read_given(connection, kind, number) if patches else None
    connection.execute("DELETE FROM given WHERE import = ? AND kind = ?", of_import)
    for (other,) in patches:
        sql = "DELETE FROM given WHERE import = ? AND kind = ? RETURNING parquet"
        ((content,),) = connection.execute(sql, [other, kind.name]).fetchall()
        if base_rows is not None and (patch := parquet.unpacked(content)) is not None:
            add_given(connection, kind, other, _restored(patch, base_rows))
        else:  # it stays on record as damaged
            connection.execute("INSERT INTO given VALUES (?, ?, NULL, x'')", [kind.name, other])


def _patch(rows: pl.DataFrame, base: pl.DataFrame, kind: Kind) -> pl.DataFrame:
    """Each row points at its like in `base`, and a cell that is the same there is left empty. Runs pack to nothing."""
    key = [name for name in kind.order if name in rows and name in base]
    places = base.select(key).with_row_index("place").unique(key, keep="first")
    place = rows.select(key).join(places, on=key, how="left", nulls_equal=True, maintain_order="left")["place"]
    columns = [(place.cast(pl.Int64) - pl.int_range(rows.height, eager=True)).alias(_SHIFT)]
    for cells in rows:
        if cells.name in base and cells.count() and not cells.dtype.is_nested():
            same = cells.eq_missing(base[cells.name].gather(place))
            columns += [pl.select(pl.when(~same).then(cells)).to_series(), same.alias(_SAME + cells.name)]
        else:
            columns.append(cells)
    return pl.DataFrame(columns)


def _restored(patch: pl.DataFrame, base: pl.DataFrame) -> pl.DataFrame:
    place = patch[_SHIFT] + pl.int_range(patch.height, eager=True)
    return pl.DataFrame(
        base[cells.name].gather(place).zip_with(patch[_SAME + cells.name], cells)
        if _SAME + cells.name in patch
        else cells
        for cells in patch
        if not cells.name.startswith((_SAME, _SHIFT))
    )
