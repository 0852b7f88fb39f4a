"""From the clock on the wall to UTC."""

from datetime import timedelta
from functools import cache
from zoneinfo import available_timezones

import polars as pl

from hearank.core import InputError, Subject, count_of, did_you_mean, warn

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# Only the abbreviations that mean one thing to nearly everyone. CST, IST and BST do not.
ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9, "kst": 9}
ZONE_HOURS |= {"edt": -4, "est": -5, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8}
# Where the clocks change, as they do in nearly all places that use these. Arizona keeps MST, and Iceland GMT.
_SEASONAL = {
    "Europe/Berlin": ("cet", "cest"),
    "Europe/Athens": ("eet", "eest"),
    "America/New_York": ("est", "edt"),
    "America/Denver": ("mdt",),
    "America/Los_Angeles": ("pst", "pdt"),
}
_OFFSET = r"^(?:utc|gmt)?([+-](?:[01]?[0-9]))(?::?([0-5][0-9]))?$"


def utc_offset(zone: pl.Expr) -> pl.Expr:
    """The duration that `Z`, `+0100`, `-03:30` or `CET` stands for, or null."""
    zone = zone.str.to_lowercase()
    hours = zone.str.extract(_OFFSET, 1).cast(pl.Int64).abs()
    minutes = 60 * hours + zone.str.extract(_OFFSET, 2).cast(pl.Int64).fill_null(0)
    signed = pl.when(zone.str.contains("-")).then(-minutes).otherwise(minutes)
    named = 60 * zone.replace_strict(ZONE_HOURS, default=None, return_dtype=pl.Int64)
    return pl.duration(minutes=pl.coalesce(signed, named))


def seasonal_zone(abbreviation: str) -> str | None:
    """The zone that has this name for part of the year."""
    return next((zone for zone, names in _SEASONAL.items() if abbreviation.lower() in names), None)


def to_utc(wall: pl.Series, timezone: str, name: str) -> pl.Series:
    """Times without a zone, as read in `timezone`. One that the clocks skipped becomes null."""
    offset: timedelta | None = pl.select(utc_offset(pl.lit(timezone))).item()
    if offset is not None:
        return (wall - offset).dt.replace_time_zone("UTC")
    _check_zone(timezone)
    earlier = wall.dt.replace_time_zone(timezone, ambiguous="earliest", non_existent="null")
    later = wall.dt.replace_time_zone(timezone, ambiguous="latest", non_existent="null")
    if twice := int((earlier != later).sum()):
        warn(
            "import.repeated-hour",
            Subject("input", name),
            f"{name}: {count_of(twice, 'time')} fell in the hour that {timezone} repeats when its clocks go back. The"
            " first such hour was taken.",
        )
    return earlier.dt.convert_time_zone("UTC")


def written_offsets(times: pl.Series, timezone: str, *, month_first: bool = False, yearless: bool = False) -> pl.Series:
    """Seconds from each time to what a file wrote for it, which is the same whichever options it was read with."""
    time = pl.col("time")
    utc = time.dt.replace_time_zone(None)
    if (offset := pl.select(utc_offset(pl.lit(timezone))).item()) is None:
        _check_zone(timezone)
    wall = time.dt.convert_time_zone(timezone).dt.replace_time_zone(None) if offset is None else utc + offset
    if month_first:
        day, month = wall.dt.day(), wall.dt.month()
        wall = wall.dt.replace(
            month=pl.when(day <= 12).then(day).otherwise(month), day=pl.when(day <= 12).then(month).otherwise(day)
        )
    if yearless:
        wall = wall.dt.replace(year=2000)  # a leap year
    return times.to_frame("time").select(offset=(wall - utc).dt.total_seconds()).to_series()


@cache  # listing the zones is slow
def _check_zone(timezone: str) -> None:
    zones = available_timezones() - {"localtime", "Factory"}
    if timezone not in zones:
        raise InputError(
            f"{timezone!r} is not a time zone.{did_you_mean(timezone, sorted(zones))} "
            "Give a name such as Europe/Berlin, or an offset such as +05:30."
        )
