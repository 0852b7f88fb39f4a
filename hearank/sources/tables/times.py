"""Times in tables. Polars reads those that programs write, and dateutil those that people type."""

import logging
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import polars as pl
from dateutil import parser

from hearank.core import DAY, EARLIEST, LATEST
from hearank.sources.tables.table import Table, heading_zone
from hearank.sources.zones import MONTHS, ZONE_HOURS, to_utc

log = logging.getLogger(__name__)

_WALL = pl.Datetime("us")
_NOT_YET = r"(?i)^(open|ongoing|unknown|9999-12-31.*|0000-00-00.*)$"
# Spreadsheets count days from 1899-12-30. No epoch time of the years allowed is as small as their counts.
_SERIAL_OF_1970, _SERIALS_BELOW = 25_569, 100_000
_MONTH = "|".join(MONTHS).upper()
# Spellings that dateutil refuses or misreads, and what it is given for them.
_RESPELLINGS = {
    r"[\s_]+": " ",
    r"([0-9]+) ?[年년] ?([0-9]+) ?[月월] ?([0-9]+) ?[日일]": "$1-$2-$3",
    rf"\b({_MONTH}|TUE|THU)[A-Z]+": "$1",
    r"([0-9]{2}(?:,? |,? AT |T)[0-9]{1,2})\.([0-9]{2})": "$1:$2",  # 16.05
    r"([AP])\.M\b\.?": "${1}M",
    r"(?:UTC|GMT) ?([+-])": "$1",  # it would take UTC+2 for two hours behind
    r"(:[0-9.,]+[ APM]*[+-][0-9:]+) (?:[A-Z]{3,5}|\([A-Z ]+\))$": "$1",  # a zone's name after its offset
}
_CLOCK = r"(?:^|[ T:])(?<hour>[0-9]{1,2}):(?<minutes>[0-9]+)(?:[:.](?<seconds>[0-9]+(?:[.,][0-9]{1,6})?)[0-9]*)?"
# 25-01-03 may begin or end with its year. With slashes or dots, custom puts the year last.
_YEAR_LAST = r"(?:^|[ '])(?<first>[0-9]{1,2})[ ./-] ?(?<second>[0-9]{1,2})(?:[./][0-9]{2}(?:T|\b)|[ .,/-]+[0-9]{4})"
_ORDER_IS_CLEAR = rf"{_MONTH}|(^|[ '])([0-9]{{4}}[ ./-]+[0-9]+[ ./-]+[0-9]|(19|20)[0-9]{{6}})"


def parse_times(table: Table, *columns: str) -> list[pl.Series]:
    """A series of UTC times for each column. They are read together, as any may show whether days come first."""
    return [_in_utc(table, column, times) for column, times in _read_times(table, columns).items()]


def parse_span(table: Table, start_column: str, end_column: str) -> tuple[pl.Series, pl.Series]:
    """As `parse_times`. An end that gives only the day on which its span began is taken to be the start."""
    times = _read_times(table, [start_column, end_column])
    start, end = (_in_utc(table, column, times[column]) for column in times)
    wall = pl.col("wall")
    # Spreadsheets keep a bare date as its midnight, so the text cannot tell.
    day_after = times[end_column].select(pl.when(end < start, wall == wall.dt.truncate("1d")).then(wall + DAY))
    same_day = start < to_utc(day_after.to_series(), _zone(table, end_column), table.name)
    return start, start.zip_with(same_day.fill_null(False), end).alias(end_column)


def _read_times(table: Table, columns: Sequence[str]) -> dict[str, pl.DataFrame]:
    cells = {column: _read_machine_times(table.text(column)) for column in columns}
    day_first = _is_day_first(table, cells)
    return {column: _read_typed_times(cells[column], day_first) for column in columns}


def _zone(table: Table, column: str) -> str:
    return heading_zone(table.text(column).name) or table.options.timezone


def _read_machine_times(text: pl.Series) -> pl.DataFrame:
    """Each cell as an `instant` or a `wall` time, or else as `typed` text with its `first` and `second` numbers."""
    cell = pl.col("cell")
    number = cell.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    number = pl.when(~cell.str.contains(r"^(19|20)[0-9]{6}([0-9]{6})?$") & number.is_between(1, 5e18)).then(number)
    # Seconds, milliseconds, microseconds or nanoseconds: the years allowed leave no doubt which.
    per_second = pl.lit(1000.0).pow(((number / 5e9).log(1000).floor() + 1).clip(0))
    epoch = pl.when(number >= _SERIALS_BELOW).then((number * (1e6 / per_second)).round())
    serial = pl.when(number < _SERIALS_BELOW).then(((number - _SERIAL_OF_1970) * 86_400).round() * 1e6)
    iso = pl.when(cell.str.contains("^[0-9]{4}-")).then(cell.str.replace("T", " ", literal=True))
    zoned = iso.str.to_datetime("%F %T%.f%#z", time_unit="us", strict=False).dt.replace_time_zone(None)
    cells = text.to_frame("cell").with_columns(pl.when(~cell.str.contains(_NOT_YET)).then(cell))
    cells = cells.with_columns(
        instant=pl.coalesce(zoned, epoch.cast(pl.Int64).cast(_WALL)),
        wall=pl.coalesce(
            iso.str.to_datetime("%F %T%.f", time_unit="us", strict=False), serial.cast(pl.Int64).cast(_WALL)
        ),
    )
    typed = pl.when(pl.coalesce("instant", "wall").is_null()).then(cell).str.normalize("NFKC").str.to_uppercase()
    for pattern, replacement in _RESPELLINGS.items():
        typed = typed.str.replace_all(pattern, replacement)
    year_last = pl.when(~pl.col("typed").str.contains(_ORDER_IS_CLEAR)).then("typed").str.extract_groups(_YEAR_LAST)
    return cells.with_columns(typed=typed).with_columns(year_last.struct.unnest().cast(pl.Int64))


def _is_day_first(table: Table, cells: dict[str, pl.DataFrame]) -> bool:
    if table.options.date_order:
        return table.options.date_order == "day-first"
    first, second = pl.col("first"), pl.col("second")
    signs = {
        column: frame.select(
            day=(first > 12) & (second <= 12),
            month=(second > 12) & (first <= 12),
            matters=(first != second) & (first <= 12) & (second <= 12),
        )
        for column, frame in cells.items()
    }
    day_first, month_first = (any(found[sign].any() for found in signs.values()) for sign in ("day", "month"))
    for column, found in signs.items():
        if day_first and month_first:
            table.refuse(column, found["month"], "has the month first, but other dates have the day first. Use one.")
        if not day_first and not month_first:
            problem = "is ambiguous: no date in the file shows whether the day or the month comes first."
            table.refuse(
                column, found["matters"], f"{problem} Give --date-order day-first or --date-order month-first."
            )
    return day_first


def _read_typed_times(cells: pl.DataFrame, day_first: bool) -> pl.DataFrame:
    """dateutil is slow, so it sees each distinct hour once, and the minutes and seconds are added afterwards."""
    typed, month = pl.col("typed"), pl.col("second" if day_first else "first")
    cells = cells.with_columns(typed.str.extract_groups(_CLOCK).struct.unnest())
    minutes = pl.col("minutes").cast(pl.Float64).fill_null(0)
    seconds = pl.col("seconds").str.replace(",", ".").cast(pl.Float64).fill_null(0)
    # dateutil would make something of any of these: a month over 12, no telling order, two clocks, foreign digits.
    sound = ((month <= 12) | typed.str.contains(_ORDER_IS_CLEAR)) & (typed.str.count_matches(_CLOCK) <= 1)
    sound &= (minutes < 60) & (seconds < 61) & typed.str.contains("^[ -~]{1,100}$")
    cells = cells.with_columns(
        text=pl.when(sound).then(typed.str.replace(_CLOCK, " $hour:00:00")),
        day_first=month.is_not_null() & day_first,  # or it would swap them after a year too
    )
    hours = pl.DataFrame(
        [(*key, *_parse(*key)) for key in cells.select("text", "day_first").drop_nulls().unique().rows()],
        {"text": str, "day_first": bool, "time": _WALL, "offset": pl.Duration("us"), "unclear_zone": bool},
        orient="row",
    )
    time = pl.col("time") + pl.duration(microseconds=((60 * minutes + seconds) * 1e6).round())
    return cells.join(hours, ["text", "day_first"], "left", maintain_order="left").with_columns(
        instant=pl.coalesce("instant", time - pl.col("offset")).dt.replace_time_zone("UTC"),
        wall=pl.coalesce("wall", pl.when(pl.col("offset").is_null()).then(time)),
    )


class _WholeDates(parser.parserinfo):
    """Keeps today's date out of it, from which dateutil would take a missing part, and the century."""

    def validate(self, found: Any) -> bool:
        return None not in (found.year, found.month, found.day) and super().validate(found)

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        return year if century_specified else (year + 30) % 100 + 1970


_PARSER = parser.parser(_WholeDates())


def _parse(text: str, day_first: bool) -> tuple[datetime | None, timedelta | None, bool]:
    """The time on the clock, its offset from UTC if it states one, and whether its zone is unclear."""
    try:
        time = _PARSER.parse(text, dayfirst=day_first, tzinfos=_offset_seconds)
        return time.replace(tzinfo=None), time.utcoffset(), False
    except (KeyError, ValueError, ArithmeticError) as error:
        return None, None, isinstance(error, KeyError)


def _offset_seconds(zone: str | None, offset: int | None) -> int | None:
    if zone is None:
        return offset
    if offset not in (None, seconds := 3600 * ZONE_HOURS[zone.lower()]):  # such as CET+1
        raise KeyError(zone)
    return seconds


def _in_utc(table: Table, column: str, times: pl.DataFrame) -> pl.Series:
    table.refuse(column, times["unclear_zone"], "has an unclear time zone. Write an offset, such as -06:00.")
    given, timezone = times["cell"].is_not_null(), _zone(table, column)
    if table.options.timezone not in ("UTC", timezone):
        log.info("%s: %r is read in %s, as its heading says.", table.name, table.text(column).name, timezone)
    unread = given & times["instant"].is_null() & times["wall"].is_null()
    table.refuse(column, unread, "is not a date or time. Write it as 2025-01-15 or 2025-01-15 06:30:00.")
    utc = times["instant"].fill_null(to_utc(times["wall"], timezone, table.name))
    table.refuse(column, given & utc.is_null(), f"never came in {timezone}: the clocks skipped it. Check --timezone.")
    outside = (utc < EARLIEST) | (utc >= LATEST)
    table.refuse(column, outside, f"is not a time from {EARLIEST.year} to {LATEST.year - 1}. Correct it.")
    return utc.alias(column)
