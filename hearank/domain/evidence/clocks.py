"""Knowing a row again when its time has been read otherwise, as under another time zone."""

from datetime import timedelta

import polars as pl

from hearank.domain.evidence.kind import IS_NEW, Key, Kind, later

_WRITTEN = pl.col("_written")
_ZONE_STEP = timedelta(minutes=15)
_WIDEST_SHIFT = timedelta(days=1) - _ZONE_STEP  # a whole day is the next row of a table that has only dates
_USUAL_SHIFT = timedelta(hours=14)


def clock_keys(kind: Kind) -> list[Key]:
    """Two rows that a file wrote alike, and that were read as different times."""
    if not kind.time:
        return []
    is_shifted = _WRITTEN.is_not_null() & (pl.col(kind.time) != later(kind.time))
    # Two systems in two zones may well give one date, so across sources it takes the same row in all else.
    same = (pl.col(name).eq_missing(later(name)) for name, dtype in kind.schema.items() if dtype == pl.String)
    is_same = (pl.col("scope") == later("scope")) | pl.all_horizontal(same)
    return [Key(*kind.alike, "_written", where=is_shifted & is_same, doubt="clock")]


def with_written_times(kind: Kind, rows: pl.DataFrame) -> pl.DataFrame:
    if not kind.time:
        return rows
    rows = rows.with_columns(_written=pl.col(kind.time) + pl.duration(seconds="offset"))
    timed = rows.lazy().drop_nulls(kind.time).select("row", IS_NEW, _WRITTEN, *kind.alike, _time=kind.time)
    unknown, new = timed.filter(~IS_NEW, _WRITTEN.is_null()).collect(), timed.filter(IS_NEW).collect()
    if unknown.is_empty() or not new["_written"].count():
        return rows
    return rows.update(_shifted_as_a_whole(unknown, new, kind.alike), on="row", maintain_order="left")


def _shifted_as_a_whole(unknown: pl.DataFrame, new: pl.DataFrame, alike: tuple[str, ...]) -> pl.DataFrame:
    """Format 5 kept no zones. Its rows take the written times of the new ones, if most are a zone's shift from one."""
    time = pl.col("_time")
    likeness = pl.struct(*alike, phase=time - time.dt.truncate(_ZONE_STEP)).hash().alias("likeness")
    twins = (
        unknown.select("row", time, likeness)
        .sort(time)
        .join_asof(
            new.select(_WRITTEN, likeness, twin=time).sort("twin"),
            left_on="_time",
            right_on="twin",
            by="likeness",
            strategy="nearest",
            tolerance=_WIDEST_SHIFT,
            check_sortedness=False,
        )
        .drop_nulls("twin")
        .sort((time - pl.col("twin")).abs(), "row")
        .unique(["likeness", "twin"], keep="first")
        .filter(time != pl.col("twin"))
    )
    first, last = new.select(first=time.min() - _USUAL_SHIFT, last=time.max() + _USUAL_SHIFT).row(0)
    is_most = 2 * twins.height > unknown.filter(time.is_between(first, last)).height
    return twins.select("row", _WRITTEN).filter(is_most)
