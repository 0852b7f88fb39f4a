"""From a line's stamp to its time. Many say no year, so the months are followed through a log."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

import polars as pl

from hearank.core import EARLIEST, LATEST
from hearank.domain.records import TIME
from hearank.sources.zones import MONTHS, to_utc, utc_offset

# Days are counted roughly, from the year 0 and with 31 to each month, since only the year is wanted of them.
_YEAR = 12 * 31
_OUT_OF_ORDER = 45  # days by which a line may be older than the one before it. Any older, and it is of the next year.
_STRAGGLING = 7  # the same across New Year, where December after January is mostly just a quiet year
_QUIET_NEW_YEAR = 62  # days between a log's last line of one year and its first of the next, at most as a rule
_ZONE_SLACK = 1  # days by which a clock on the wall may be ahead of UTC


def day_number(time: datetime) -> int:
    return _YEAR * time.year + 31 * (time.month - 1) + time.day - 1


@dataclass
class Calendar:
    """Works out the years of lines that say none, within a stream and from one to the next.

    A stream is a file, or what it has of one host's output or of one file that grep searched.
    """

    year: int | None  # of the first line
    first_day: int | None = None  # of the latest stream's first line
    doubted: set[int] = field(default_factory=set)  # files whose new year may just be lines out of order
    _days: dict[tuple[int, int, str | None], int] = field(default_factory=dict)  # of each stream's latest line

    @classmethod
    def ending_by(cls, last_day: int, batches: Iterable[pl.DataFrame]) -> "Calendar":
        """The one that puts these lines as late as they can be, with none after `last_day`."""
        trial = cls(year=0)
        days = [trial._follow(*run) for lines in batches for run in _runs(lines)[0].drop_nulls("day").iter_rows()]
        return cls((last_day + _ZONE_SLACK - max(days, default=0)) // _YEAR)

    def with_years(self, lines: pl.DataFrame) -> pl.DataFrame:
        """Fill in each `year` that can be told. The lines are in order, and numbered by `file` and `output`."""
        runs, run_of_line = _runs(lines)
        years = [None if None in (run[-1], self.year) else self._follow(*run) // _YEAR for run in runs.rows()]
        worked_out = pl.Series(years, dtype=pl.Int64).gather(run_of_line)
        return lines.with_columns(pl.col("year").cast(pl.Int64).fill_null(worked_out))

    def _follow(self, file: int, output: int, relay: str | None, day: int) -> int:
        if (latest := self._days.get((file, output, relay))) is not None:
            back = _OUT_OF_ORDER if day <= latest % _YEAR else _STRAGGLING
            step = (day - latest + back) % _YEAR - back
            if step > _QUIET_NEW_YEAR and day < latest % _YEAR:
                self.doubted.add(file)
            latest += step
        else:
            # Rotated files, and those of several hosts, may begin on either side of New Year.
            earlier = _YEAR * (self.year or 0) + day if self.first_day is None else self.first_day
            step = (day - earlier + _YEAR // 2) % _YEAR - _YEAR // 2
            near = abs(step) <= _OUT_OF_ORDER
            latest = self.first_day = earlier + step if near else earlier - earlier % _YEAR + day
        self._days[file, output, relay] = latest
        return latest


def with_starts(lines: pl.DataFrame, timezone: str, boot_time: datetime | None) -> pl.DataFrame:
    """Add each line's `start`, or else a key of `problems.PROBLEMS` as its `problem`. It has its `year` by now."""
    month, year, wall, start = _month(), pl.col("year"), pl.col("wall"), pl.col("start")
    clock = pl.coalesce("clock", pl.col("minute") + ":00")
    written = pl.coalesce("iso", "full", pl.format("{}-{}-{} {}", year, month, "day", clock))
    uptime = pl.coalesce(_micros(pl.col("uptime")), pl.col("micros").cast(pl.Int64))
    zone = pl.coalesce("offset", "zone")
    lines = lines.with_columns(
        wall=written.str.replace("T", " ", literal=True)
        .str.replace(",", ".", literal=True)
        .str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False),
        zone=zone,
        ahead=utc_offset(zone),
    )
    is_local = pl.col("ahead").is_null() & (pl.col("zone").is_null() | (timezone != "UTC"))
    local = to_utc(lines.select(pl.when(is_local).then(wall)).to_series(), timezone, "The log")
    lines = lines.with_columns(
        start=pl.coalesce(
            (wall - pl.col("ahead")).dt.replace_time_zone("UTC"),
            local,
            _micros(pl.col("epoch")).cast(TIME),
            pl.lit(boot_time, TIME) + pl.duration(microseconds=uptime),
        )
    )
    problems = {
        "year": month.is_not_null() & year.is_null(),
        "leap": (month == 2) & (pl.col("day") == "29") & wall.is_null(),
        "boot": uptime.is_not_null() & start.is_null(),
        "relative": pl.col("relative").is_not_null(),
        "zone": wall.is_not_null() & start.is_null() & ~is_local,
        "skipped": wall.is_not_null() & start.is_null(),
        "undated": start.is_null(),
        "clock": ~start.is_between(EARLIEST, LATEST, "left"),
    }
    return lines.with_columns(problem=pl.coalesce(pl.when(holds).then(pl.lit(key)) for key, holds in problems.items()))


def _month() -> pl.Expr:
    numbers = {month: number for number, month in enumerate(MONTHS, 1)}
    return pl.col("month").str.to_lowercase().replace_strict(numbers, default=None, return_dtype=pl.Int64)


def _runs(lines: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """The stream and day of the year of each run of lines that share them, and each line's run."""
    day = 31 * (_month() - 1) + pl.col("day").cast(pl.Int64).clip(1, 31) - 1
    relay = pl.concat_str("relay", "path", separator=": ", ignore_nulls=True)
    days = lines.select("file", "output", relay, day=pl.when(pl.col("year").is_null()).then(day))
    run = days.select(pl.struct(pl.all()).rle_id()).to_series()
    return days.filter(run.is_first_distinct()), run


def _micros(seconds: pl.Expr) -> pl.Expr:
    parts = seconds.str.split_exact(".", 1).struct
    return parts[0].cast(pl.Int64) * 10**6 + parts[1].fill_null("").str.pad_end(6, "0").str.head(6).cast(pl.Int64)
