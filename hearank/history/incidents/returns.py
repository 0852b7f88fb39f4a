"""Ending the failures that no one closed, once there is evidence that their host is back at work."""

from datetime import datetime, timedelta

import polars as pl

from hearank.core import DAY, HOUR
from hearank.domain.faults import IS_FOLLOWED
from hearank.domain.monitoring import merge_runs
from hearank.domain.records import TIME
from hearank.history.events.drains import MAY_KEEP_DOWN
from hearank.history.incidents.merging import IS_TICKET, OVER_AT

# Half a day of work within a day is more than a diagnostic run.
_BUSY_PERCENT, _BUSY_HOURS = 20, 12
# A host that waits for parts may report too, so this alone counts only where its load is unknown.
_REPORTING = timedelta(days=7)
# Repairs bring failures of their own. One that comes this much later needed a running host.
_LATER_FAILURE = timedelta(days=14)
_LONGEST_JOB = timedelta(days=14)
# Telemetry is large, so only this much is searched: the time after a failure began, and the latest.
_SEARCHED_AFTER, _SEARCHED_LATELY = timedelta(days=30), timedelta(days=7)
_OPENED, _TIME = pl.col("opened"), pl.col("time")
_IS_DRAIN = pl.col("source") == "slurm"
# A drain or a node's condition stands until its scheduler lifts it, whatever was done to the hardware meanwhile.
_IS_SCHEDULERS = _IS_DRAIN | (pl.col("signal") == "node_condition")


def end_forgotten(
    events: pl.DataFrame, changes: pl.DataFrame, sightings: pl.DataFrame, telemetry: pl.LazyFrame, now: datetime
) -> pl.DataFrame:
    """End each open failure at its host's first sign of life, and say what that was in `back_because`.

    `changes` have the `host` and `time` of each change of hardware.
    """
    numbered = events.with_row_index("row")
    # Monitoring sees its own faults end, and a frozen GPU can seem busy for ever.
    still_open = numbered.filter("open", MAY_KEEP_DOWN, ~IS_FOLLOWED)
    still_open = still_open.select(
        "row", "host", opened="start", is_ticket=IS_TICKET, is_drain=_IS_DRAIN, is_schedulers=_IS_SCHEDULERS
    )
    if still_open.is_empty():
        return events.with_columns(back_because=pl.lit(None, pl.String))
    load, later = _load(still_open, telemetry, now), still_open.join(events, on="host")
    is_busy = pl.col("mean") >= _BUSY_PERCENT
    busy = load.sort("time").filter(is_busy, _is_past_draining(_TIME) | (~is_busy).cum_max().over("row"))
    runs = merge_runs(sightings.join(still_open, on="host", how="semi"), ["host"])
    signs = {
        "its GPUs ran jobs": busy.filter(_TIME - _TIME.shift(_BUSY_HOURS - 1).over("row") < DAY),
        "a job on it raised an Xid": later.with_columns(time="start").filter(
            _TIME > _OPENED + DAY, _is_past_draining(_TIME), verdict="application"
        ),
        "its hardware was changed": still_open.filter(~pl.col("is_schedulers")).join(changes, on="host"),
        "a later failure of it came and went": later.filter(
            pl.col("start") > _OPENED + _LATER_FAILURE, ~pl.col("open"), verdict="failure"
        ).with_columns(time=OVER_AT),
        f"it reported for {_REPORTING.days} days on end": still_open.filter("is_ticket")
        .join(load, on="row", how="anti")
        .join(runs, on="host")
        .with_columns(time=pl.max_horizontal("opened", "first") + _REPORTING)
        .filter(pl.col("last") >= _TIME),
    }
    first_signs = (
        pl.concat(
            rows.filter(_TIME > _OPENED).select("row", "time", back_because=pl.lit(why)) for why, rows in signs.items()
        )
        .sort("time", "back_because")
        .unique("row", keep="first")
    )
    return (
        numbered.join(first_signs, on="row", how="left", maintain_order="left")
        .with_columns(end=pl.coalesce("time", "end"), open=pl.col("open") & _TIME.is_null())
        .drop("row", "time")
    )


def _is_past_draining(time: pl.Expr) -> pl.Expr:
    """A drained node finishes the jobs that it has, so those are no sign that it was resumed."""
    return ~pl.col("is_drain") | (time > _OPENED + _LONGEST_JOB)


def end_at_new_boards(events: pl.DataFrame, swaps: pl.DataFrame) -> pl.DataFrame:
    """A standing fault ends when all of its host's cards are replaced, even before the host is heard again."""
    if swaps.is_empty():
        return events
    lasting = events.with_row_index("row").filter(IS_FOLLOWED, pl.col("start") < OVER_AT)
    ends = (
        lasting.join(swaps.filter("whole").select("host", "time"), on="host")
        .filter(_TIME.is_between("start", OVER_AT, closed="none"))
        .group_by("row")
        .agg(pl.min("time"))
        .sort("row")
    )
    if ends.is_empty():
        return events
    revised = {"end": ends["time"], "end_known": None, "open": False}
    return events.with_columns(events[name].clone().scatter(ends["row"], value) for name, value in revised.items())


def _load(still_open: pl.DataFrame, telemetry: pl.LazyFrame, now: datetime) -> pl.DataFrame:
    """For each open failure, its host's `mean` utilisation in the hours since."""
    searched = merge_runs(still_open.select(first="opened", last=_OPENED + _SEARCHED_AFTER), []).rows()
    wanted = pl.any_horizontal(_TIME.is_between(*span) for span in (*searched, (now - _SEARCHED_LATELY, now)))
    hours = telemetry.filter(
        wanted, pl.col("host").is_in(still_open["host"].implode()), now >= _TIME, metric="gpu_util"
    )
    try:
        read = hours.select("host", "time", "mean").collect()
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        # Damage is `doctor`'s to report, and must not cost the night's list.
        read = pl.DataFrame(schema={"host": pl.String, "time": TIME, "mean": pl.Float64})
    return still_open.join(read, on="host").filter(_TIME > _OPENED + HOUR)
