"""The one rule for which import wins.

A later row takes the place of the earlier rows that share one of its keys. An import takes other rows back only from
its own scope, and only if it is the whole truth or its conditions now leave them out. A row goes with its last scope.
"""

from dataclasses import dataclass

import polars as pl

from hearank.core import LATEST
from hearank.domain.evidence.clocks import clock_keys, with_written_times
from hearank.domain.evidence.kind import ALWAYS, ARRIVED, IS_NEW, NEVER, NOTES, Key, Kind, Terms, row_numbers
from hearank.domain.records import TIME, conform, metadata_columns

_ROW, _SCOPES = pl.col("row"), pl.col("scopes")


@dataclass(frozen=True, eq=False)
class Resolution:
    rows: pl.DataFrame  # all records, with their `NOTES`
    conflicts: pl.DataFrame  # earlier rows that stayed for want of a ruling, with the `doubt` and the `time_later`
    is_late: bool  # it bears on rows that an import has given for a later time


def as_given(kind: Kind, rows: pl.DataFrame, is_whole: bool) -> pl.DataFrame:
    """A file's distinct rows, in order. An empty end becomes `LATEST`, unless the file says nothing of ends."""
    notes = {name: NOTES.get(name, TIME) for name in ("offset", "mark", ARRIVED) if name in rows}
    given = conform(rows, {**kind.schema, **dict.fromkeys(metadata_columns(rows), pl.String()), **notes})
    if kind.end and (kind.end in rows or is_whole):
        given = given.with_columns(pl.col(kind.end).fill_null(LATEST))
    plain = [name for name, dtype in given.schema.items() if not dtype.is_nested()]
    return given.unique(plain).sort(list(dict.fromkeys([*kind.order, *plain])))


def resolve(kind: Kind, standing: pl.DataFrame, given: pl.DataFrame, terms: Terms) -> Resolution:
    """Apply an import. A `given` row that has only a `mark` stands for one that the user's conditions left out."""
    given = given.with_columns(
        pl.lit(terms.number, pl.Int64).alias("import"),
        row=row_numbers(pl.lit(terms.number, pl.Int64)),
        scope=pl.lit(terms.scope),
        scopes=pl.lit([terms.scope]),
        known=terms.at,
        seen=terms.at,
    )
    rows = pl.concat([standing.with_columns(_new=False), given.with_columns(_new=True)], how="diagonal_relaxed")
    near = rows.select(_is_near(kind, terms) | IS_NEW).to_series()
    rows, far = with_written_times(kind, kind.keyed(rows.filter(near), terms)), rows.filter(~near)
    new, earlier = _split(rows, IS_NEW)
    left_out, new = _split(new, pl.all_horizontal(pl.col(kind.order).is_null()))

    is_left_out = pl.col("mark").is_in(left_out["mark"].implode()).fill_null(False)
    is_taken_back = _is_within_whole(kind, terms) | (is_left_out & _SCOPES.list.contains(terms.scope))
    earlier = earlier.with_columns(_taken_back=is_taken_back, _goes=is_taken_back & (_SCOPES.list.len() == 1))
    pairs = _pairs([*clock_keys(kind), *kind.keys], earlier, new, terms)
    # What the import would take away in any case is not in doubt.
    is_settled = pl.col("doubt").is_null() | (terms.on_conflict == "correct") | pl.col("goes")
    pairs, doubted = _split(pairs, is_settled)

    replaced = pairs.select("row", "row_later").join(earlier, on="row", maintain_order="left")
    kept, taken_back = _split(earlier.join(pairs, on="row", how="anti"), ~pl.col("_taken_back"))
    parts = [far, kept, _without_scope(kind, taken_back, terms), _succeeding(kind, new, replaced)]
    times = new.select(row_later="row", time_later=kind.time or pl.lit(None))
    return Resolution(
        pl.concat([part.select(pl.exclude("^_.*$")) for part in parts], how="diagonal_relaxed"),
        earlier.join(doubted, on="row").join(times, on="row_later").sort("row"),
        kind.by_time and (earlier["seen"] > terms.at).any(),
    )


def standing_records(kind: Kind, rows: pl.DataFrame) -> pl.DataFrame:
    """What readers see, in order, with each record's `row`, `import` and `scope`."""
    shown = kind.shown(rows)
    fields = [name for name in metadata_columns(shown) if shown[name].count()]
    order = dict.fromkeys([*kind.order, *(name for name, dtype in kind.schema.items() if not dtype.is_nested())])
    return shown.select(*kind.schema, *fields, "row", "import", "scope").sort(*order, "row")


def is_unchanged(former: pl.DataFrame, rows: pl.DataFrame) -> bool:
    """Whether later imports would find the same in both, given that readers do."""
    columns = [name for name in ("row", "scopes", "left", "mark", "over") if name in rows]
    return former.select(columns).sort("row").equals(rows.select(columns).sort("row"))


def _is_near(kind: Kind, terms: Terms) -> pl.Expr:
    """So that a small import costs little in a large store."""
    if not kind.reach:
        return ALWAYS
    shares = (value.is_in(value.filter(IS_NEW).implode()).fill_null(False) for value in kind.reach)
    return pl.any_horizontal(*shares, _is_within_whole(kind, terms))


def _is_within_whole(kind: Kind, terms: Terms) -> pl.Expr:
    if not terms.whole:
        return NEVER
    in_span = pl.col(kind.time).is_between(*terms.whole, closed="left").fill_null(True) if kind.time else ALWAYS
    return _SCOPES.list.contains(terms.scope) & in_span


def _pairs(keys: list[Key], earlier: pl.DataFrame, new: pl.DataFrame, terms: Terms) -> pl.DataFrame:
    """Each earlier `row` that shares a key, with the first `row_later` that has it. Keys in doubt are tried last."""
    found = [pl.DataFrame(schema={"row": pl.Int64, "row_later": pl.Int64, "doubt": pl.String, "goes": pl.Boolean})]
    for key in sorted(keys, key=lambda key: key.doubt is not None):
        if earlier.is_empty() or (key.doubt and terms.on_conflict == "add"):
            break
        columns = [f"{name}_later" for name in key.columns]
        rivals = new.lazy().select(pl.all().name.suffix("_later")).unique(columns, keep="first")
        matches = (
            earlier.lazy()
            .join(rivals, left_on=key.columns, right_on=columns, nulls_equal=True, coalesce=False)
            .filter(key.where)
            .select("row", "row_later", doubt=pl.lit(key.doubt, pl.String), goes="_goes")
            .sort("row")
            .collect()
        )
        found.append(matches)
        earlier = earlier.join(matches, on="row", how="anti")
    return pl.concat(found)


def _succeeding(kind: Kind, new: pl.DataFrame, replaced: pl.DataFrame) -> pl.DataFrame:
    """The new rows, with what each takes over from those that it replaces."""
    if replaced.is_empty():
        return new
    values = [*kind.schema, *metadata_columns(new), *kind.notes, "offset"] if kind.inherits else []
    lines = replaced.group_by("row_later").agg(
        _ROW.first(), pl.min("known"), pl.max("seen"), *(pl.col(name).first(ignore_nulls=True) for name in values)
    )
    others = (
        replaced.select("row_later", "scopes")
        .explode("scopes", empty_as_null=False)
        .filter(new["scope"][0] != _SCOPES)
        .group_by("row_later")
        .agg(_SCOPES.unique())
    )
    rows = new.select(row_later="row").join(lines, on="row_later", how="left", maintain_order="left")
    scopes = _SCOPES
    if others.height:
        more = rows.select("row_later").join(others, on="row_later", how="left", maintain_order="left")["scopes"]
        scopes = _SCOPES.list.concat(more.fill_null([])).list.sort()
    return new.with_columns(
        *(pl.col(name).fill_null(rows[name]) for name in values),
        row=pl.coalesce(rows["row"], _ROW),
        known=pl.min_horizontal("known", rows["known"]),
        seen=pl.max_horizontal("seen", rows["seen"]),
        scopes=scopes,
    )


def _without_scope(kind: Kind, rows: pl.DataFrame, terms: Terms) -> pl.DataFrame:
    is_orphan = _SCOPES.list.len() == 0
    return (
        rows.with_columns(_SCOPES.list.filter(pl.element() != terms.scope))
        .with_columns(left=pl.when(is_orphan).then(terms.at))
        .filter(~is_orphan | kind.outlasts)
    )


def _split(rows: pl.DataFrame, condition: pl.Expr) -> tuple[pl.DataFrame, pl.DataFrame]:
    return rows.filter(condition), rows.filter(~condition)
