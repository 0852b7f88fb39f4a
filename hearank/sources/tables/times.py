"""Times in tables, in the many ways that programs and people spell them."""

import polars as pl

from hearank.core.times import EARLIEST, LATEST
from hearank.sources.tables.table import Table
from hearank.sources.zones import month_number, to_utc, utc_offset

_WALL = pl.Datetime("us")
_NOT_YET = r"(?i)^(open|ongoing|unknown|9999-12-31.*|0000-00-00.*)$"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# Each brings a spelling to the one shape that `_SHAPE` reads.
_REWRITES = [
    (r"\s+", " "),
    (r"^'|^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]? ", ""),
    (r"^([0-9]{4}) ?[年년] ?([0-9]+) ?[月월] ?([0-9]+) ?[日일]", "$1-$2-$3"),
    (r"^((?:19|20)[0-9]{2})([01][0-9])([0-3][0-9])$", "$1-$2-$3"),
    (r"^((?:19|20)[0-9]{2})([01][0-9])([0-3][0-9])[t _]?([0-9]{2})([0-9]{2})([0-9]{2})(z?)$", "$1-$2-$3 $4:$5:$6$7"),
    (rf"^({_MONTH}) ([0-9]+) ([0-9:]+)( [a-z]+)? ([0-9]{{4}})$", "$2 $1 $5 $3$4"),  # as `date` prints
    (rf"^({_MONTH})\.?[ /-]([0-9]{{1,2}})(?:st|nd|rd|th)?,?[ /-]", "$2 $1 "),
    (r"^([0-9]{1,2})(?:st|nd|rd|th|\.) ([a-z])", "$1 $2"),
]
_SHAPE = (
    rf"^(?<a>[0-9]{{1,4}})(?<mark>[ ./-])(?<b>[0-9]{{1,2}}|{_MONTH})(?:[ ./-]|[.,] )(?<c>[0-9]{{1,4}})"
    r"(?:(?:[t _:]|, |,? at )(?<hour>[0-9]{1,2})[:.](?<minute>[0-5][0-9])"
    r"(?:[:.](?<second>[0-5][0-9]|60)(?:[.,](?<fraction>[0-9]+))?)?"
    r" ?(?:(?<half>[ap])\.?m\.?)? ?(?<zone>(?:utc|gmt)?[+-][0-9:]+|[a-z]+)?(?: utc)?)?$"
)
# Spreadsheets count days from 1899-12-30. No epoch time of the years allowed is as small as their counts.
_SERIAL_OF_1970, _SERIALS_BELOW = 25_569, 100_000


def parse_times(table: Table, *columns: str) -> list[pl.Series]:
    """A series of UTC times for each column. They are read together, as any may show whether days come first."""
    parts = {column: _split(table.text(column)) for column in columns}
    day_first = _is_day_first(table, parts)
    return [_assemble(table, column, parts[column], day_first) for column in columns]


def _split(text: pl.Series) -> pl.DataFrame:
    """Each cell as an `instant`, a `wall` time, or the pieces of `_SHAPE`. The commonest spellings are the quickest."""
    cell = pl.col("cell")
    number = cell.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    number = pl.when(~cell.str.contains(r"^(19|20)[0-9]{6}([0-9]{6})?$") & number.is_between(1, 5e18)).then(number)
    # Seconds, milliseconds, microseconds or nanoseconds: the years allowed leave no doubt which.
    per_second = pl.lit(1000.0).pow(((number / 5e9).log(1000).floor() + 1).clip(0))
    iso = pl.when(cell.str.contains("^[0-9]{4}-")).then(cell.str.replace("T", " ", literal=True))
    quick = text.to_frame("cell").with_columns(pl.when(~cell.str.contains(_NOT_YET)).then(cell))
    quick = quick.with_columns(
        instant=pl.coalesce(
            iso.str.strip_suffix("Z").str.to_datetime("%F %T", time_unit="us", strict=False).pipe(_if_zulu, cell),
            pl.when(number >= _SERIALS_BELOW).then((number * (1e6 / per_second)).round()).cast(pl.Int64).cast(_WALL),
        ),
        wall=pl.coalesce(
            iso.str.to_datetime("%F %T", time_unit="us", strict=False),
            pl.when(number < _SERIALS_BELOW).then(_from_serial(number.clip(0, _SERIALS_BELOW))),
        ),
    )
    rest = (
        pl.when(pl.col("instant").is_null(), pl.col("wall").is_null())
        .then(cell)
        .str.normalize("NFKC")
        .str.to_lowercase()
    )
    for pattern, replacement in _REWRITES:
        rest = rest.str.replace_all(pattern, replacement)
    return quick.with_columns(pieces=rest.str.extract_groups(_SHAPE)).unnest("pieces")


def _if_zulu(time: pl.Expr, cell: pl.Expr) -> pl.Expr:
    return pl.when(cell.str.ends_with("Z")).then(time)


def _from_serial(days: pl.Expr) -> pl.Expr:
    return (((days - _SERIAL_OF_1970) * 86_400).round().cast(pl.Int64) * 10**6).cast(_WALL)


def _number(piece: str) -> pl.Expr:
    return pl.col(piece).cast(pl.Int64, strict=False)


def _is_day_first(table: Table, parts: dict[str, pl.DataFrame]) -> bool:
    if table.options.date_order:
        return table.options.date_order == "day-first"
    first, second = _number("a"), _number("b")
    year_last = pl.col("a").str.len_bytes() <= 2
    signs = {
        column: frame.select(
            day=year_last & (first > 12) & (second <= 12),
            month=year_last & (second > 12) & (first <= 12),
            matters=year_last & (first != second) & (first <= 12) & (second <= 12),
        )
        for column, frame in parts.items()
    }
    day_first, month_first = (any(found[sign].any() for found in signs.values()) for sign in ("day", "month"))
    for column, found in signs.items():
        if day_first and month_first:
            table.refuse(column, found["month"], "has the month first, but other dates have the day first. Use one.")
        if not day_first and not month_first:
            table.refuse(
                column,
                found["matters"],
                "is ambiguous: no date in the file shows whether the day or the month comes first. "
                "Give --date-order day-first or --date-order month-first.",
            )
    return day_first


def _assemble(table: Table, column: str, parts: pl.DataFrame, day_first: bool) -> pl.Series:
    spelt, zone = _wall_time(day_first), pl.col("zone")
    times = parts.select(
        "cell",
        "zone",
        instant=pl.coalesce("instant", spelt - utc_offset(zone)).dt.replace_time_zone("UTC"),
        wall=pl.coalesce("wall", pl.when(zone.is_null()).then(spelt)),
        unknown_zone=zone.is_not_null() & utc_offset(zone).is_null(),
    )
    table.refuse(column, times["unknown_zone"], "has an unclear time zone. Write an offset, such as -06:00.")
    given, timezone = times["cell"].is_not_null(), table.options.timezone
    unread = given & times["instant"].is_null() & times["wall"].is_null()
    table.refuse(column, unread, "is not a date or time. Write it as 2025-01-15 or 2025-01-15 06:30:00.")
    utc = times["instant"].fill_null(to_utc(times["wall"], timezone, table.name))
    table.refuse(column, given & utc.is_null(), f"never came in {timezone}: the clocks skipped it. Check --timezone.")
    outside = (utc < EARLIEST) | (utc >= LATEST)
    table.refuse(column, outside, f"is not a time from {EARLIEST.year} to {LATEST.year - 1}. Correct it.")
    return utc.alias(column)


def _wall_time(day_first: bool) -> pl.Expr:
    first, second, last, hour = _number("a"), _number("b"), _number("c"), _number("hour")
    year_first, named = pl.col("a").str.len_bytes() > 2, second.is_null()
    swapped = ~year_first & ~named & pl.lit(not day_first)
    # 25-01-03 may begin or end with its year. With slashes, dots or a month's name, custom puts the year last.
    short_year = (pl.col("c").str.len_bytes() == 2) & (named | pl.col("mark").is_in(["/", "."]))
    year = (
        pl.when(year_first)
        .then(first)
        .when(short_year)
        .then((last + 30) % 100 + 1970)
        .when(pl.col("c").str.len_bytes() == 4)
        .then(last)
    )
    month = pl.when(swapped).then(first).otherwise(second.fill_null(month_number(pl.col("b"))))
    day = pl.when(year_first).then(last).when(swapped).then(second).otherwise(first)
    date = pl.format("{}-{}-{}", year, month, day).str.to_datetime("%F", time_unit="us", strict=False)
    half = pl.col("half")
    return date + pl.duration(
        hours=pl.when(half.is_null() & (hour.fill_null(0) < 24))
        .then(hour.fill_null(0))
        .when(hour <= 12)
        .then(hour % 12 + 12 * (half == "p")),
        minutes=_number("minute").fill_null(0),
        seconds=_number("second").fill_null(0),
        microseconds=pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0),
    )
