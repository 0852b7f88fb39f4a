"""The service intervals that a series of hosts tables adds up to.

Each row is a statement about one interval. Of each value, the newest statement that gives one holds.
"""

import polars as pl

from hearank.core import EARLIEST
from hearank.domain.records import as_service_intervals, metadata_columns
from hearank.domain.revisions import each_giving
from hearank.domain.spelling import host_keys

_FROM, _UNTIL = pl.col("in_service_from"), pl.col("in_service_until")
_IMPORT, _KEY, _START = pl.col("import"), pl.col("key"), pl.col("start")
_FIRST, _LAST = pl.col("first_import"), pl.col("last_import")


def standing_service_intervals(rows: pl.DataFrame, imports: pl.DataFrame) -> pl.DataFrame:
    """`rows` are intervals, each with a list of every `import` that gave it. `imports` are `records.IMPORT_TERMS`."""
    service_intervals = rows = rows.with_row_index("row").with_columns(key=host_keys(rows["host"]).rank("dense"))
    # Most hosts have one row, which needs no work.
    if (several := rows.filter(_KEY.is_duplicated())).height:
        merged = _merge(_statements(several, imports), ["gpus", *metadata_columns(rows)])
        service_intervals = pl.concat([rows.filter(_KEY.is_unique()).select(merged.columns), merged])
    if imports["replaces_since"].count():
        service_intervals = (
            service_intervals.join(_departures(rows, imports), on="key", how="left")
            .filter((pl.col("left") > _FROM).fill_null(True))
            .with_columns(in_service_until=pl.min_horizontal(_UNTIL, "left"))
        )
    return as_service_intervals(service_intervals.sort("key", "in_service_from"))


def dates_the_fleet(table: pl.DataFrame, standing: pl.DataFrame) -> bool:
    """Whether a table is the inventory over again, whose dates correct it, and not a record of some swaps."""
    dated = table.drop_nulls("in_service_from")
    only_dates = not any(dated[name].count() for name in ["gpus", *metadata_columns(dated)])
    if dated.height == 1 and only_dates:
        return False
    serving = standing.filter(_UNTIL.is_null())["host"].unique()
    keys = host_keys(pl.concat([serving, dated["host"]]))
    return 2 * keys.head(serving.len()).is_in(keys.tail(dated.height).implode()).sum() > serving.len()


def _merge(given: pl.DataFrame, values: list[str]) -> pl.DataFrame:
    """One row a interval, under the host's first spelling."""
    given = _number_service_intervals(_aim_undated(given), values)
    service_intervals = (
        _newest(given, ["key", "interval"], values)
        .join(_not_replaced(given), on="interval", how="semi")
        .sort("interval")
    )
    # A interval inherits from the earlier ones alone, since a later one was not known in its day.
    service_intervals = _end_at_next(service_intervals.with_columns(_carried_on(pl.col(name)) for name in values))
    spellings = given.select("key", "import", "host").sort(
        "import", pl.col("host").str.len_chars(), "host", descending=[False, False, True]
    )
    return service_intervals.join(spellings.unique("key", keep="first"), on="key").select(
        "key", "host", _FROM, _UNTIL, *values
    )


def _statements(rows: pl.DataFrame, imports: pl.DataFrame) -> pl.DataFrame:
    """Each row as each source first and last gave it, oldest first. Its repeats in between add nothing."""
    ends = (
        each_giving(rows.select("row", "import"), imports)
        .group_by("row", "scope")
        .agg(first=_IMPORT.min(), last=_IMPORT.max())
        .unpivot(["first", "last"], index="row", value_name="import")
    )
    return (
        ends.select("row", "import")
        .unique()
        .join(rows.drop("import"), on="row")
        .join(imports, on="import")
        .with_columns(start=_FROM.fill_null(EARLIEST), replaces=pl.col("replaces_since").is_not_null())
        .sort("import", "row")
    )


def _aim_undated(given: pl.DataFrame) -> pl.DataFrame:
    """Where a table gives a host no date, its row means the latest interval known, and gets that one's `start`."""
    known = given.drop_nulls("in_service_from").group_by("key", "start").agg(first_import=_IMPORT.min())
    meant = (
        given.filter(_FROM.count().over("key", "import") == 0)
        .select("row", "import", "key", _UNTIL)
        .join(known, on="key")
        .filter(_FIRST < _IMPORT, (_START < _UNTIL).fill_null(True))
        .group_by("row", "import")
        .agg(_START.max())
    )
    return given.update(meant, on=["row", "import"], maintain_order="left")


def _number_service_intervals(given: pl.DataFrame, values: list[str]) -> pl.DataFrame:
    """Add `interval`, rising with host and time. Two starts share a number if one of them corrects the other."""
    starts = _newest(given, ["key", "start"], values, pl.first("imported", "redates", "replaces"), imports=_IMPORT)
    imports, redates = pl.col("imports"), pl.col("redates")
    # Each start is compared with the one before it. If one table gave both, they are two intervals.
    rivals = (
        (_KEY.shift() == _KEY)
        & (imports.list.set_intersection(imports.shift()).list.len() == 0)
        & (_UNTIL.shift() > _START).fill_null(True)
    )
    unchanged = pl.all_horizontal((pl.col(name) == pl.col(name).shift()).fill_null(True) for name in values)
    # What began after the earlier table was imported is news, and no mistake of that table's.
    could_have_known = pl.col("imported").shift() >= _START
    was_wrong = _FROM.shift().is_null() | unchanged | pl.col("replaces")
    moved_later = rivals & (_FIRST.shift() < _FIRST) & redates & could_have_known & was_wrong
    before_any_other = _KEY.shift(2).ne_missing(_KEY)
    moved_earlier = rivals & (_FIRST.shift() > _FIRST) & (redates.shift() | before_any_other)
    later, earlier = pl.col("later"), pl.col("earlier")
    # A new start corrects only one old one, and an old one takes only one correction from a table.
    corrects = (
        (earlier & ~later.shift(fill_value=False))
        | (later & ~(earlier.shift(fill_value=False) & _FIRST.shift(2).eq_missing(_FIRST)))
        | (rivals & (_UNTIL.shift() == _UNTIL)).fill_null(False)
    )
    numbers = (
        starts.sort("key", "start")
        .with_columns(later=moved_later.fill_null(False), earlier=moved_earlier.fill_null(False))
        .select("key", "start", interval=(~corrects).cum_sum())
    )
    return given.join(numbers, on=["key", "start"], maintain_order="left")


def _newest(given: pl.DataFrame, by: list[str], values: list[str], *more: pl.Expr, **named: pl.Expr) -> pl.DataFrame:
    """The newest statement of each value. An empty cell states nothing, but an empty end means "still in service"."""
    states_end = _UNTIL.is_not_null() | pl.col("has_ends")
    return (
        given.with_columns(end_import=pl.when(states_end).then(_IMPORT))
        .with_columns(pl.when(pl.col("end_import") == pl.col("end_import").max().over(by)).then(_UNTIL))
        .group_by(by)
        .agg(
            pl.col("in_service_from", "in_service_until", "end_import", *values).last(ignore_nulls=True),
            *more,
            first_import=_IMPORT.min(),
            **named,
        )
    )


def _not_replaced(given: pl.DataFrame) -> pl.DataFrame:
    """A table that is the whole truth denies its source's other intervals of a host, from its own first one on."""
    replacing = pl.when("replaces").then(_IMPORT).otherwise(0)
    service_intervals = given.group_by("key", "interval", "scope").agg(
        last_import=_IMPORT.max(), replacing=replacing.max()
    )
    return service_intervals.sort("interval").filter(pl.col("replacing").cum_max().over("key", "scope") <= _LAST)


def _end_at_next(service_intervals: pl.DataFrame) -> pl.DataFrame:
    """New hardware ends the period of the old, and takes over a later end that was stated for the host."""
    stated_in = pl.col("end_import")
    end, end_stated_in = _carried_on(_UNTIL), _carried_on(pl.when(_UNTIL.is_not_null()).then(stated_in))
    inherited = pl.when(end > _FROM, end_stated_in > stated_in.fill_null(0)).then(end)
    # One table's periods may overlap, as those of a host's cards do: one that has an end, or that outlasts the latest.
    latest_ended_in = pl.when(_UNTIL.is_not_null()).then(stated_in).last().over("key")
    may_overlap = _UNTIL.is_not_null() | (latest_ended_in == stated_in).fill_null(False)
    is_cut = (_KEY.shift(-1) == _KEY) & ~((_FIRST.shift(-1) == _FIRST) & may_overlap)
    return service_intervals.with_columns(
        in_service_until=pl.min_horizontal(_UNTIL.fill_null(inherited), pl.when(is_cut).then(_FROM.shift(-1)))
    )


def _departures(rows: pl.DataFrame, imports: pl.DataFrame) -> pl.DataFrame:
    """When each host `left`: once every source that had named it had been replaced by a table without it."""
    replacements = imports.drop_nulls("replaces_since").select("scope", "import", left="imported")
    return (
        each_giving(rows.select("key", "import"), imports)
        .group_by("key", "scope")
        .agg(_IMPORT.max() + 1)
        .sort("import")
        .join_asof(replacements.sort("import"), on="import", by="scope", strategy="forward", check_sortedness=False)
        .group_by("key")
        .agg(pl.when(pl.col("left").null_count() == 0).then(pl.max("left")).alias("left"))
    )


def _carried_on(value: pl.Expr) -> pl.Expr:
    """Forward fill within each host, in rows sorted by host. It is far quicker than a window over each."""
    filled_from = pl.when(value.is_not_null()).then(_KEY).forward_fill()
    return pl.when(filled_from == _KEY).then(value.forward_fill())
