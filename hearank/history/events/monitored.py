"""Events from what monitoring showed: changes of error metrics, and GPUs that went silent."""

from datetime import timedelta

import polars as pl

from hearank.core import HOUR
from hearank.domain.faults import IS_FAULT, MISSING
from hearank.domain.liveness import IS_LIVENESS
from hearank.domain.monitoring import HEALTH_SIGNALS, SITE_SIGNAL, merge_runs
from hearank.domain.records import as_events
from hearank.history.service_intervals import GPU_COUNT, gpu_members

# Two metrics, or two replicas, may show one error up to this far apart.
_SKEW = timedelta(minutes=2)


def change_events(changes: pl.DataFrame, sightings: pl.DataFrame) -> pl.DataFrame:
    """One event for each error, however many metrics, replicas and pulls showed it."""
    time, value, dated = pl.col("time"), pl.col("value"), pl.col("dated")
    error = ["signal", "xid", "check", "host", "gpu"]
    # Each watch and code is an error of its own. Its `detail` names both, whichever version stored its `reading`.
    check = pl.when(pl.col("signal").is_in(HEALTH_SIGNALS)).then("detail")
    changes = changes.filter(~IS_LIVENESS, ~IS_FAULT)
    changes = changes.with_columns(check=check.fill_null(""), reading=pl.coalesce(check, "reading"))
    # Any order of errors will do, and numbers sort faster than text.
    changes = changes.sort(pl.struct(error).hash(), "reading", "time").with_columns(
        error=(~_as_above(*error)).cum_sum()
    )
    changes = changes.with_columns(follows=_as_above("error", "reading"))
    repeats = pl.col("follows") & (value == value.shift())
    # An earlier record of this value explains it if that was made since this one's last look, or if there was none.
    # But a site's series that appears had been absent for hours, so its value says nothing of an earlier one.
    own = pl.col("signal").str.starts_with(SITE_SIGNAL)
    explained = repeats & ((~dated & ~own) | (time.shift() >= pl.coalesce("since", "time") - _SKEW))
    # A server may have lost the sample before a change. The store still knows whether the GPU was reporting.
    is_news = (pl.col("signal") == "xid") | own | (pl.col("follows") & (value > value.shift()))
    datable = pl.col("since").is_null() & is_news
    changes = changes.with_columns(datable=datable & ~dated).filter(~explained).with_row_index()
    watched = (
        changes.filter("datable")
        .join(sightings if changes["datable"].any() else sightings.clear(), on="host")
        .filter(
            time.is_between("first", pl.col("last") + HOUR), pl.col("gpus").str.contains(pl.col("gpu"), literal=True)
        )
    )
    changes = changes.with_columns(dated=dated | pl.col("index").is_in(watched.get_column("index").implode()))

    echo = (
        _as_above("error", "dated") & (pl.col("reading") != pl.col("reading").shift()) & (time - time.shift() <= _SKEW)
    )
    events = changes.sort("error", "time", maintain_order=True).filter(~echo.fill_null(False))
    xid, gpu = pl.col("xid").replace(0, None), pl.col("gpu").replace("", None)
    return as_events(events.with_columns(xid, gpu, start="time", source=pl.lit("prometheus")))


def _as_above(*columns: str) -> pl.Expr:
    return pl.all_horizontal(pl.col(name).eq_missing(pl.col(name).shift()) for name in columns)


def missing_gpu_events(sightings: pl.DataFrame) -> pl.DataFrame:
    """An event at the end of the first whole hour in which a host reported without one of its GPUs, until it is back.

    A host that is silent altogether is unobserved, and one that has as many GPUs as before had it replaced.
    """
    first, last = pl.col("first"), pl.col("last")
    hours = sightings.with_columns(
        first=(first + HOUR - timedelta(microseconds=1)).dt.truncate(HOUR), last=last.dt.truncate(HOUR)
    ).filter(first <= last)
    members, sets = gpu_members(hours), pl.col("gpus").n_unique()
    hours = hours.join(members, on="host", how="semi")
    at_times_absent = members.filter(sets.over("host", "gpu") < sets.over("host")).drop("first")
    periods = merge_runs(hours.join(at_times_absent, on=["host", "gpus"]), ["host", "gpu"])
    periods = periods.with_columns(back=first.shift(-1).over("host", "gpu"), due=last + HOUR)
    heard = merge_runs(hours, ["host"]).select("host", heard_from="first", heard_until="last")
    silent = (
        _with_replacements(periods, hours)
        .sort("due")
        .join_asof(
            heard.sort("heard_until"),
            left_on="due",
            right_on="heard_until",
            by="host",
            strategy="forward",
            check_sortedness=False,
        )
        .drop_nulls("heard_from")
        .with_columns(start=pl.max_horizontal("due", "heard_from"))
        .filter((pl.col("start") < pl.col(name)).fill_null(True) for name in ("back", "swapped"))
    )
    return as_events(
        silent.with_columns(
            source=pl.lit("prometheus"),
            signal=pl.lit(MISSING),
            end=pl.min_horizontal("back", "swapped"),
            open=pl.col("back").is_null() & pl.col("swapped").is_null(),
            detail=last.dt.strftime("Silent since %Y-%m-%d %H:%M or up to an hour before, while its siblings report"),
        )
    ).sort(pl.all())


def _with_replacements(periods: pl.DataFrame, hours: pl.DataFrame) -> pl.DataFrame:
    """Add `swapped`: the first hour after each GPU's period in which its host had as many as it `had` with it."""
    counts = hours.select("host", "last", since="first", has=GPU_COUNT)
    periods = periods.join(counts.group_by("host", "last").agg(had=pl.max("has")), on=["host", "last"])
    whole = counts.join(periods.select("host", "had").unique(), on="host").filter(pl.col("has") >= pl.col("had"))
    return (
        periods.sort("due")
        .join_asof(
            whole.select("host", "had", "since", until="last").sort("until", "since"),
            left_on="due",
            right_on="until",
            by=["host", "had"],
            strategy="forward",
            check_sortedness=False,
        )
        .with_columns(swapped=pl.col("since").clip(lower_bound="due"))
        .drop("since", "until")
    )
