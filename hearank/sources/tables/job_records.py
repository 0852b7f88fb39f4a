"""A training job's own record: a table of its phases, or a series of its throughput or its step counter."""

from datetime import datetime, timedelta
from typing import Literal

import polars as pl

from hearank.core import InputError, SourceError, format_time, parse_duration
from hearank.settings.prometheus import PrometheusSettings
from hearank.sources.inputs import Input
from hearank.sources.tables import Layout, Table, TableOptions, parse_numbers, parse_times, read_table

Quantity = Literal["step", "throughput"]

_PHASES = Layout(
    ["phase"], ["duration", "seconds", "start", "end", "speed"], {"phase": ["stage", "state", "kind", "activity"]}
)
_KINDS = {
    "healthy": ["training", "train", "running", "run", "productive"],
    "slow_recovery": ["warmup", "warm_up"],
    "saving": ["save", "checkpoint", "checkpointing"],
    "rolled_back": ["rollback", "lost"],
    "degraded": ["slow", "fail_slow", "straggler"],
    "repair": ["restart", "restarting", "down", "queue", "queued"],
    "stalled": ["idle", "paused", "hang"],
}
_SERIES_HEADINGS = {
    "time": ["timestamp", "wall time", "datetime", "date"],
    "step": ["steps", "global step", "iteration", "value"],
    "throughput": ["tokens per second", "samples per second", "value"],
}
_LARGEST = 1e15
_FINEST_STEP = timedelta(seconds=15)
_MAX_POINTS = 200_000  # five weeks at the finest step; a longer range is read more coarsely


def read_phases(path: Input, options: TableOptions) -> list[tuple[str, float, float]]:
    """Each phase's kind, seconds and speed. Time that falls between dated phases is a `stalled` phase."""
    table = _read(path, _PHASES, options)
    kinds_by_name = {name: kind for kind, names in _KINDS.items() for name in (kind, *names)}
    names = table.text("phase").str.to_lowercase().str.replace_all(r"[\s_-]+", "_")
    kinds = names.replace_strict(kinds_by_name, default=None, return_dtype=pl.String)
    table.refuse("phase", kinds.is_null(), f"is not a phase. Use one of: {', '.join(_KINDS)}.")

    speeds, slow = parse_numbers(table, "speed"), kinds.is_in(["slow_recovery", "degraded"])
    table.refuse("speed", ~speeds.is_between(0, 1), "is not a share of full speed. Give 0 to 1, or a percentage.")
    table.refuse("phase", slow & speeds.is_null(), "needs a `speed`, from 0 to 1.")
    # Work that was rolled back counts for nothing, however fast it ran.
    speeds = speeds.fill_null(1).set(~slow & (kinds != "healthy"), 0)

    seconds, between = _durations(table)
    return [*zip(kinds, seconds, speeds, strict=True), ("stalled", between, 0)]


def read_series(path: Input, quantity: Quantity, options: TableOptions) -> pl.DataFrame:
    """`seconds` and `value`, in order of time. A row without a value is no reading."""
    table = _read(path, Layout([quantity], ["time", "elapsed"], _SERIES_HEADINGS), options)
    values = parse_numbers(table, quantity)
    table.refuse(quantity, ~values.is_between(0, _LARGEST), f"is not from 0 to {_LARGEST:g}. Correct it.")
    if quantity == "step":  # or 1.100, meant as eleven hundred, would be a fall from 900
        table.refuse("step", values != values.round(), "is not a whole number. Write it without thousands marks.")
    if "time" in table.columns:
        clock, seconds = "time", _epoch_seconds(*parse_times(table, "time"))
    elif "elapsed" in table.columns:
        clock, seconds = "elapsed", parse_numbers(table, "elapsed")
    else:
        raise InputError(f"{table.name} needs a `time`, or `elapsed` seconds. Name one with --column time=HEADING.")
    table.refuse(clock, seconds.is_null() & values.is_not_null(), "gives the reading no time. Fill it in.")
    # Several steps may share one second on the clock, and then the last of them stands.
    series = pl.DataFrame({"seconds": seconds, "value": values}).drop_nulls().group_by("seconds").max().sort("seconds")
    if series.height < 2:
        raise InputError(f"{table.name} needs readings of `{quantity}` at two or more times.")
    return series


def query_series(
    settings: PrometheusSettings, url: str | None, query: str, start: datetime, end: datetime
) -> pl.DataFrame:
    """Like `read_series`. Series that follow one another are joined, since a restart often changes a job's labels."""
    from hearank.sources.prometheus import query_range

    span = f"from {format_time(start)} to {format_time(end)}"
    if start >= end:
        raise InputError(f"There is no time {span}. Give a --from before --to.")
    points = query_range(settings, query, start, end, max(_FINEST_STEP, (end - start) / _MAX_POINTS), url=url)
    points = points.filter(pl.col("value").is_finite()).sort("time")
    if points["time"].is_duplicated().any():
        raise SourceError(
            f"The query gives {points['series'].n_unique():,} series, some at the same time. "
            "Make them one, with max(...) for steps or sum(...) for throughput."
        )
    if points.height < 2:
        raise SourceError(f"The query gives fewer than two readings {span}. Check it, and --from and --to.")
    return pl.DataFrame({"seconds": _epoch_seconds(points["time"]), "value": points["value"]})


def _read(path: Input, layout: Layout, options: TableOptions) -> Table:
    table = read_table(path, layout, options)
    if table.rows.is_empty():
        raise InputError(f"{table.name} has no rows below its header. Check that it is the right file.")
    return table


def _durations(table: Table) -> tuple[pl.Series, float]:
    """The seconds of each phase, and those that lie between phases."""
    if "start" in table.columns and "end" in table.columns:
        starts, ends = map(_epoch_seconds, parse_times(table, "start", "end"))
        table.refuse("start", starts.is_null(), "is not a time. Every phase needs its start.")
        table.refuse("end", (ends < starts).fill_null(True), "is not a time at or after the start. Correct it.")
        order = pl.DataFrame({"start": starts, "end": ends}).with_row_index().sort("start", "end")
        gaps = order.with_columns(gap=pl.col("start") - pl.col("end").shift()).sort("index")["gap"]
        table.refuse("start", gaps < 0, "is before the phase ahead of it ends. A job is in one phase at a time.")
        return ends - starts, float(gaps.sum())
    if "seconds" in table.columns:
        seconds = parse_numbers(table, "seconds")
        table.refuse("seconds", ~seconds.is_between(0, _LARGEST).fill_null(False), "is not a time of zero or more.")
        return seconds, 0
    if "duration" in table.columns:
        cells = table.text("duration")
        lengths = {cell: _seconds_in(cell) for cell in cells.drop_nulls().unique()}
        seconds = cells.replace_strict(lengths, default=None, return_dtype=pl.Float64)
        problem = "is not a duration, such as 90s or 1:30:00. For bare numbers, head the column `seconds`."
        table.refuse("duration", seconds.is_null(), problem)
        return seconds, 0
    raise InputError(
        f"{table.name} needs a `duration`, `seconds`, or a `start` and an `end`. Name one with --column NAME=HEADING."
    )


def _seconds_in(cell: str) -> float | None:
    if len(parts := cell.split(":")) == 3:
        cell = "{}h{}m{}s".format(*parts)
    try:
        return parse_duration(cell.lower()).total_seconds()
    except InputError:
        return None


def _epoch_seconds(times: pl.Series) -> pl.Series:
    return times.dt.epoch("us") / 1e6
