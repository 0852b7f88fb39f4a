"""Reboot loops. No job lands on a host that is in one, so it is idle each time, like one that is being turned off."""

from datetime import timedelta

import polars as pl

from hearank.core import DAY, HOUR
from hearank.history.incidents.bursts import count_within, in_bursts

LOOP_WINDOW = 6 * HOUR
_LEAST_IN_LOOP = 5  # firmware takes two or three
# Power saving and firmware leave other traces: several hosts are restless at once, or this one often stays off.
_RESTLESS_AT, _LEAST_RESTLESS = 3, 3
_LEAST_SLEEPS, _HABIT_LASTS = 2, 7 * DAY
_CRASH_TELLS = DAY  # for this long after a host crashed at work, neither of those excuses it

_END, _IS_QUICK, _HAD_CRASHED = pl.col("end"), pl.col("quick"), pl.col("had_crashed")


def in_loops(idle: pl.DataFrame, crashes: pl.DataFrame) -> pl.DataFrame:
    """Those of idle hosts' unplanned reboots that are part of a loop. Each says whether it was `quick`.

    Whether a reboot completes a loop depends only on what had happened when its host was back.
    """
    if idle["quick"].sum() < _LEAST_IN_LOOP:
        return idle.clear()
    rows = idle.with_columns(group="host").sort("host", "start")
    looping = rows.filter(_IS_QUICK).filter(count_within(LOOP_WINDOW) >= _LEAST_IN_LOOP)
    if looping.is_empty():
        return idle.clear()
    restless = _with_crashes(rows.filter(count_within(LOOP_WINDOW) >= _RESTLESS_AT), crashes).filter(~_HAD_CRASHED)
    sleepy = rows.filter(~_IS_QUICK).filter(count_within(_HABIT_LASTS) >= _LEAST_SLEEPS)
    is_excused = (_hosts_lately(restless, looping["end"]) >= _LEAST_RESTLESS) | _follows(looping, sleepy, _HABIT_LASTS)
    looping = _with_crashes(looping, crashes).filter(_HAD_CRASHED | ~is_excused)
    return in_bursts(rows.filter(_IS_QUICK), looping.select("group", "start"), LOOP_WINDOW).select(idle.columns)


def _with_crashes(rows: pl.DataFrame, crashes: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(had_crashed=_follows(rows, crashes, _CRASH_TELLS))


def _follows(rows: pl.DataFrame, others: pl.DataFrame, within: timedelta) -> pl.Series:
    """Whether each row started shortly after its host was back from one of the others."""
    backs = others.select("host", back="end").sort("back")
    found = rows.join_asof(backs, left_on="start", right_on="back", by="host", tolerance=within, check_sortedness=False)
    return found["back"].is_not_null()


def _hosts_lately(rows: pl.DataFrame, times: pl.Series) -> pl.Series:
    """For each time, how many hosts had a row that ended in the window before it."""
    until = rows.select(pl.min_horizontal(_END + LOOP_WINDOW, _END.shift(-1).over("host"))).to_series()
    return rows["end"].sort().search_sorted(times, "right") - until.sort().search_sorted(times, "right")
