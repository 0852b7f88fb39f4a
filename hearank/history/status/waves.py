"""Which unplanned reboots were a host's own. Many at one moment lost their power, and many in turn were rebooted."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

from hearank.core import DAY, HOUR
from hearank.core.arrays import Flags, Floats
from hearank.domain.liveness import GONE
from hearank.domain.records import TIME
from hearank.history.runs import before
from hearank.history.status.loops import LOOP_WINDOW, in_loops

CRASH = "crash"  # it went down alone
BLACKOUT = "blackout"  # at one moment with others
ROLLING = "rolling"  # in turn with others
_UNCLEAR = "unclear"  # at one moment with others, of which too few have rebooted
# Each unplanned reboot that struck a busy host or its peers with it, or was in a loop. Its `kind` is one of those.
REBOOTS = pl.Schema({"host": pl.String(), "start": TIME, "end": TIME, "busy": pl.Boolean(), "kind": pl.String()})

UNGROUPED = "several hosts"  # in an outage's name, in place of a group

_AT_ONCE = timedelta(minutes=2)  # the last samples of one moment lie a scrape or two apart
_LEAST_AT_ONCE, _LEAST_BUSY = 3, 2  # idle hosts are powered down in batches, and one crash may fall among them
_POWER_RETURNS = timedelta(minutes=15)
_QUICK = timedelta(minutes=30)  # no planned reboot of a working host takes longer
_IN_TURN = 2 * HOUR
_LEAST_IN_TURN, _LEAST_BATCHES = 4, 3
_USUAL_DAYS = 14
# A record's first days have too few before them, so they go by the fleet's size, and by its first five as those come.
_EARLY_DAYS, _FIRST_DAYS = 3, 5
_CRASHES_A_HOST_DAY = 0.003
# For this long after a host went down, its peers may still show what it was.
_SETTLES_IN = _IN_TURN + _QUICK + HOUR

_START, _END, _BUSY, _BATCH = pl.col("start"), pl.col("end"), pl.col("busy"), pl.col("batch")
_HAS_REBOOTED = pl.col("rebooted").is_not_null()
WENT_DOWN = pl.col("planned").is_null() & ~pl.col("mends") & (_HAS_REBOOTED | pl.col("detail").eq_missing(GONE))


def revise_reboots(
    standing: pl.DataFrame, absences: pl.DataFrame, observed: pl.DataFrame, changed_from: datetime
) -> pl.DataFrame:
    """What `judge_reboots` gives, where only absences that started from some time on have changed."""
    is_revised = changed_from - DAY <= _START
    first = absences.select(_START.filter(WENT_DOWN).min()).item()
    if first is None or changed_from < first + (_FIRST_DAYS + 1) * DAY:
        return judge_reboots(absences, observed)
    lately = absences.filter(changed_from - (_USUAL_DAYS + 3) * DAY <= _START)
    return pl.concat([standing.filter(~is_revised), judge_reboots(lately, observed, first).filter(is_revised)])


def judge_reboots(absences: pl.DataFrame, observed: pl.DataFrame, first: datetime | None = None) -> pl.DataFrame:
    """`REBOOTS`, in order of start. One has its `end` when both its GPUs and its new boot time have been seen.

    `observed` tells the fleet's size. `first` is when the first host went down, if that is not among the `absences`.
    """
    if (down := absences.filter(WENT_DOWN))["rebooted"].count() == 0:
        return REBOOTS.to_frame()
    first = first or down.select(_START.min()).item()
    down = _each_once(down).with_columns(quick=(_END - _START <= _QUICK).fill_null(False) & _BUSY)
    down = down.with_columns(usual=_usual_a_day(down, observed, first))
    back = down.with_columns(batch=_batches(down)).drop_nulls("end")
    # An idle host was one of them if it came back with them. Otherwise it happened to be powered down just then.
    with_the_busy = (_END - _END.filter(_BUSY).min().over("batch")).abs() <= _POWER_RETURNS
    is_struck = _BUSY | (_BATCH.is_not_null() & with_the_busy).fill_null(False)
    back, idle = back.filter(is_struck), back.filter(~is_struck).with_columns(quick=_END - _START <= _QUICK)
    kind = (
        pl.when(pl.lit(_in_turn(back)))
        .then(pl.lit(ROLLING))
        .when(_BATCH.is_null())
        .then(pl.lit(CRASH))
        .when(pl.len().over("batch") >= _LEAST_AT_ONCE)
        .then(pl.lit(BLACKOUT))
        .otherwise(pl.lit(_UNCLEAR))
    )
    judged = back.select("host", "start", "end", "busy", kind=kind)
    if (looping := in_loops(idle, judged.filter(kind=CRASH))).is_empty():
        return judged
    return pl.concat([judged, looping.select("host", "start", "end", "busy", kind=pl.lit(CRASH))]).sort("start", "host")


def was_unsettled(reboots: pl.DataFrame, at: datetime) -> bool:
    """Whether some reboot may have looked otherwise at a time, or had not yet been seen."""
    in_loop = pl.when(~_BUSY, kind=CRASH).then(_START + LOOP_WINDOW + _SETTLES_IN)
    settled = pl.max_horizontal(_END, _START + _SETTLES_IN, in_loop, _START.min() + (_FIRST_DAYS + 1) * DAY)
    return bool(reboots.height and reboots.filter(at > _START, at <= settled).height)


def without_rolling(absences: pl.DataFrame, reboots: pl.DataFrame) -> pl.DataFrame:
    """Without the quick reboots amid a rolling one, which takes idle hosts too."""
    if (rolling := reboots.filter(kind=ROLLING)).is_empty():
        return absences
    near = absences.sort("start").join_asof(
        rolling.select("start", "kind"), on="start", strategy="nearest", tolerance=_QUICK
    )
    return near.filter(pl.col("kind").is_null() | ~_HAS_REBOOTED | (_END - _START > _QUICK)).drop("kind")


def name_blackouts(failures: pl.DataFrame) -> pl.DataFrame:
    """Give an `outage` to those that no known group accounts for, as where the inventory has no racks.

    One or two beside a group's outage are none of their own. Those crashed if they were busy, and otherwise join it.
    """
    outage = pl.col("outage")
    rows = failures.with_row_index().filter(pl.col("ruling").is_null(), signal=BLACKOUT).sort("start")
    if not rows["outage"].has_nulls():
        return failures
    rows = rows.with_columns(began=pl.when((_START.diff() > _AT_ONCE).fill_null(True)).then(_START).forward_fill())
    ungrouped = pl.col("began").dt.strftime(f"{UNGROUPED}, %Y-%m-%d %H:%M")
    name = (
        pl.when(outage.null_count().over("began") >= _LEAST_AT_ONCE)
        .then(ungrouped)
        .when(~pl.col("fatal"))
        .then(pl.coalesce(outage.min().over("began"), ungrouped))
    )
    names = rows.select("index", pl.coalesce(outage, name))
    return failures.with_row_index().update(names, on="index").drop("index")


def _each_once(down: pl.DataFrame) -> pl.DataFrame:
    """However many servers saw it. Of one reboot, the last sample that any of them had counts."""
    end = pl.when(_HAS_REBOOTED, _END.is_not_null()).then(pl.max_horizontal("end", "rebooted"))
    down = down.select("host", "server", "start", "rebooted", end=end, busy=_BUSY.fill_null(False))
    if (down["server"] != down["server"][0]).any():
        down = down.sort("host", _END.is_not_null(), "start", "server")
        down = down.filter(~_HAS_REBOOTED | pl.struct("host", "rebooted").is_last_distinct()).sort("host", "start")
        down = down.filter(_HAS_REBOOTED | (_START - before(_START) > _AT_ONCE).fill_null(True))
    return down.sort("start", "host")


def _usual_a_day(down: pl.DataFrame, observed: pl.DataFrame, first: datetime) -> pl.Series:
    """How many quick reboots the fleet has on most days, by the days before each row's. A wave moves no median."""
    days = (down["start"].dt.date() - first.date()).dt.total_days().to_numpy()
    counts = np.bincount(days, down["quick"].to_numpy(), _FIRST_DAYS)
    usual = pl.Series(counts).rolling_median(_USUAL_DAYS, min_samples=1).shift(fill_value=0).to_numpy(writable=True)
    if days[0] < _EARLY_DAYS:
        by_size = _CRASHES_A_HOST_DAY * _hosts_known(observed, first)
        usual[:_EARLY_DAYS] = usual[:_EARLY_DAYS].clip(max(by_size, float(np.median(counts[:_FIRST_DAYS]))))
    return pl.Series(usual[days])


def _hosts_known(observed: pl.DataFrame, at: datetime) -> int:
    """From the whole hours before a time, or else from the record's first."""
    since = pl.col("since")
    known = observed.lazy().filter("monitored").filter((since <= at - HOUR) | (since == since.min()))
    return int(known.select(pl.n_unique("host")).collect().item())


def _beyond_chance(rows: pl.DataFrame, window: timedelta, least: int) -> Floats:
    """For each row, a number of crashes that a window all but never holds by chance."""
    expected = rows["usual"].to_numpy() * (window / DAY)
    needed: Floats = np.maximum(least, np.floor(2 + expected + 5 * np.sqrt(expected)))
    return needed


def _batches(down: pl.DataFrame) -> pl.Series:
    """A number for the rows of each moment at which several went down, and null for the others."""
    busy = _count_within(down, down["busy"], _AT_ONCE) >= _beyond_chance(down, _AT_ONCE, _LEAST_BUSY)
    many = _count_within(down, down["start"].is_not_null(), _AT_ONCE) >= _LEAST_AT_ONCE
    is_member = pl.lit(pl.Series(_shortly_before(down, busy & many, _AT_ONCE)))
    begins = (_START - pl.when(is_member).then(_START).forward_fill().shift() > _AT_ONCE).fill_null(True)
    return down.select(pl.when(is_member).then((begins & is_member).cum_sum())).to_series()


def _in_turn(back: pl.DataFrame) -> pl.Series:
    """Whether each was part of a rolling reboot: of more quick ones than chance explains, singly or in batches."""
    is_quick = pl.col("quick")
    # A host that crashes again and again counts once, and so does a batch.
    is_fresh = (_START - pl.when(is_quick).then(_START).forward_fill().shift().over("host") > _IN_TURN).fill_null(True)
    counts = is_quick & is_fresh
    counts &= _BATCH.is_null() | pl.when(counts).then(_BATCH).is_first_distinct()
    singly, batches = back.select(singly=counts & _BATCH.is_null(), batches=counts & _BATCH.is_not_null())
    enough = _count_within(back, singly, _IN_TURN) >= _beyond_chance(back, _IN_TURN, _LEAST_IN_TURN)
    enough |= _count_within(back, batches, _IN_TURN) >= _LEAST_BATCHES
    within = _shortly_before(back, enough, _IN_TURN)
    return pl.Series(within) & back.select(_END - _START <= _QUICK).to_series()


def _count_within(rows: pl.DataFrame, flags: pl.Series, window: timedelta) -> Floats:
    """How many are set in the window that ends with each row."""
    starts, totals = rows["start"].to_numpy(), np.concatenate([[0], flags.cum_sum().to_numpy()])
    counts: Floats = (
        totals[starts.searchsorted(starts, "right")] - totals[starts.searchsorted(starts - np.timedelta64(window))]
    )
    return counts


def _shortly_before(rows: pl.DataFrame, marked: Flags, window: timedelta) -> Flags:
    """Whether each row is in the window that ends with a marked one."""
    starts = rows["start"].to_numpy()
    within: Flags = starts[marked].searchsorted(starts + np.timedelta64(window), "right") > starts[marked].searchsorted(
        starts
    )
    return within
