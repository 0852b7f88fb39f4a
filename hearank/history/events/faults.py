"""Giving an error its length, where monitoring saw its fault stand."""

from datetime import datetime

import polars as pl

from hearank.domain.faults import DUE_BACK, FROZEN, IS_FAULT, NOT_BACK, OF_READINGS, RESTART, faults_in
from hearank.domain.liveness import BOOT, boots
from hearank.domain.records import TIME, as_events

_END, _BOOTED, _KNOWN = pl.col("end"), pl.col("booted"), pl.col("known")


def with_faults(events: pl.DataFrame, changes: pl.DataFrame) -> pl.DataFrame:
    """Add an event for each fault, in place of its error's. `end_known` is when a fault was seen to be over."""
    if (rows := changes.filter(IS_FAULT)).is_empty():
        return events.with_columns(end_known=pl.lit(None, TIME))
    faults = _with_ends(faults_in(rows), boots(changes.filter(pl.col("host").is_in(rows["host"].implode()))))
    faults = faults.filter(pl.struct("signal", "xid", "check", "host", "gpu", "end_known").is_first_distinct())
    faults = faults.with_columns(
        pl.col("xid").replace(0, None), pl.col("gpu").replace("", None), start="time", source=pl.lit("prometheus")
    )
    error = ["source", "signal", "xid", "host", "gpu", "start"]
    numbered = events.with_row_index()
    same = numbered.filter(pl.col("start").is_in(faults["start"].implode())).join(faults, on=error, nulls_equal=True)
    same = same.filter((pl.col("check") == "") | (pl.col("check") == pl.col("detail")))
    # The store may have dated an error that the server could not.
    dated = pl.col("dated") | pl.struct(error).is_in(
        same.filter("dated").select(pl.struct(error)).to_series().implode()
    )
    standing = as_events(faults.with_columns(dated=dated, open=_END.is_null())).with_columns(faults["end_known"])
    others = numbered.filter(~pl.col("index").is_in(same["index"].implode())).drop("index")
    return pl.concat([others, _unexplained(standing), *_not_back(faults)], how="diagonal")


def without_settled(events: pl.DataFrame) -> pl.DataFrame:
    """No further fault follows from a loss that does not count, or that an operator had called repaired by then."""
    if NOT_BACK not in events["signal"]:
        return events
    losses = events.filter(pl.col("signal").is_in(OF_READINGS), verdict="failure").drop_nulls("end_known")
    handed_on = losses.select(pl.struct("host", "gpu", start="end_known")).to_series().implode()
    return events.filter(pl.col("signal").ne_missing(NOT_BACK) | pl.struct("host", "gpu", "start").is_in(handed_on))


def awaits_a_gpu(changes: pl.DataFrame, as_of: datetime) -> pl.Expr:
    """The boots after which time alone may yet show that a GPU is not back."""
    had_a_fault = pl.col("host").is_in(changes.filter(IS_FAULT)["host"].unique().implode())
    return (pl.col("signal") == BOOT) & (pl.col("time") >= as_of - DUE_BACK) & had_a_fault


def _not_back(faults: pl.DataFrame) -> list[pl.DataFrame]:
    """A further fault for each GPU that a reboot did not bring back, until it reads or another takes its place."""
    if (overdue := faults.filter("overdue")).is_empty():
        return []
    gpu = pl.coalesce(pl.format("GPU {}", "index"), "gpu")
    further = overdue.unique(["host", "gpu", "end_known"], keep="first", maintain_order=True).select(
        "source",
        "host",
        "gpu",
        signal=pl.lit(NOT_BACK),
        start="end_known",
        end=pl.when(pl.col("back").is_not_null()).then(pl.max_horizontal("end_known", "seen")),
        open=pl.col("back").is_null(),
        detail=gpu + " is missing after a reboot",
        end_known="back",
    )
    return [as_events(further).with_columns(further["end_known"])]


def _unexplained(faults: pl.DataFrame) -> pl.DataFrame:
    """Frozen readings add nothing while their host is known to have lost a GPU."""
    if FROZEN not in faults["signal"]:
        return faults
    faults = faults.with_row_index()
    losses = faults.filter(signal="xid").select("host", lost="start", until="end_known")
    explained = faults.filter(signal=FROZEN).join(losses, on="host")
    explained = explained.filter(pl.col("lost") <= pl.col("start"), (pl.col("start") < pl.col("until")).fill_null(True))
    return faults.join(explained, on="index", how="anti").drop("index")


def _with_ends(faults: pl.DataFrame, booted: pl.DataFrame) -> pl.DataFrame:
    """A reboot ends a fault of readings, but a flag must be seen to fall.

    That is known only once the GPU is `back`, or else when it is `overdue`, and a further fault takes over.

    A host that fell silent was down until its reboot only if it was heard again at once. If it had been up for
    long by then, it may have been mended at any time, and the fault counts only until its last sample.
    """
    faults = faults.join_asof(
        booted.select("host", "booted", "known").sort("booted"),
        left_on="time",
        right_on="booted",
        by="host",
        strategy="forward",
        allow_exact_matches=False,
        check_sortedness=False,
    )
    rebooted = (
        pl.col("signal").is_in(OF_READINGS) & _KNOWN.is_not_null() & (_KNOWN <= _END).fill_null(True)
    ).fill_null(False)
    seen = pl.coalesce("lasted_until", _END)
    at_boot = pl.min_horizontal(_BOOTED, _KNOWN, pl.when(_KNOWN - _BOOTED > RESTART).then(seen))
    due = pl.when(rebooted).then(_KNOWN + DUE_BACK)
    return faults.with_columns(
        end=pl.when(rebooted).then(at_boot).otherwise(seen),
        end_known=pl.min_horizontal(due, _END),
        overdue=rebooted & (due < _END).fill_null(True),
        back=_END,
        seen=seen,
    )
