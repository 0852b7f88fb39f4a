"""Which service intervals stood in format 5, with their values as they were stated."""

import polars as pl

from hearank.core import EARLIEST
from hearank.domain.records import metadata_columns
from hearank.domain.spelling import host_keys
from hearank.store.migrations.old_rules.events import each_giving

_FROM, _UNTIL = pl.col("in_service_from"), pl.col("in_service_until")
_IMPORT, _KEY, _START = pl.col("import"), pl.col("key"), pl.col("start")
_FIRST, _LAST = pl.col("first_import"), pl.col("last_import")


def standing_service_intervals(rows: pl.DataFrame, imports: pl.DataFrame) -> pl.DataFrame:
    """`rows` are intervals, each with a list of every `import` that gave it."""
    rows = rows.with_row_index("row").with_columns(key=host_keys(rows["host"]).rank("dense"))
    values = ["gpus", *metadata_columns(rows)]
    given = _number_service_intervals(_aim_undated(_statements(rows, imports)), values)
    name = pl.col("host")
    spellings = (
        given.sort("import", name.str.len_chars(), name, descending=[False, False, True])
        .group_by("key")
        .agg(name.first(), full_name=name.get(name.str.len_chars().arg_max()))
    )
    return (
        _newest(given, ["key", "interval"], values, pl.last("import", "scope"), known=pl.first("imported"))
        .join(_not_replaced(given), on="interval", how="semi")
        .join(spellings, on="key")
        .join(_departures(rows, imports), on="key")
        .rename({"end_import": "ended_in"})
        .drop("key", "interval")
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
        .agg(
            left=pl.when(pl.col("left").null_count() == 0).then(pl.max("left")),
            scopes=pl.col("scope").filter(pl.col("left").is_null()),
        )
    )
