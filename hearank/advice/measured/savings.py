"""What acting on the lists is worth to the site's own jobs: as the fair test measured it, or as a replay gives it."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import polars as pl

from hearank.advice.measured.accounts import SECONDS
from hearank.advice.measured.fair_test import FairTest
from hearank.advice.outlook import HOURS_A_MONTH
from hearank.core import DAY, HOUR, HOUR_SECONDS, count_of
from hearank.core.arrays import Floats
from hearank.core.text import about
from hearank.evaluation.intervals import Bootstrap
from hearank.settings.impact import ImpactSettings

_WEEK = 7 * DAY
_TOO_SHORT = "an interval takes two weeks of jobs"
REPLAY_ASSUMES = {"pool": "any host can stand in for another, and is idle if no job on record has it"}


@dataclass(frozen=True)
class Saving:
    basis: Annotated[Literal["measured", "replayed"], "By the fair test, or by moving the recorded jobs in a replay."]
    monthly: Annotated[float, "The money, for 730 hours of such jobs. Below 0 it is a loss."]
    low: Annotated[float, "The lower end of its 95% interval."]
    high: Annotated[float, "The upper end."]
    currency: Annotated[str, "Of those sums."]
    method: Annotated[str, "What was compared, in words."]

    @property
    def includes_zero(self) -> Annotated[bool, "Whether the interval does, so that no saving is shown."]:
        return self.low <= 0 <= self.high

    @property
    def figure(self) -> str:
        return f"{about(self.monthly)} {self.currency} a month ({about(self.low)} to {about(self.high)})"

    @property
    def verdict(self) -> str:
        if self.includes_zero:
            return "Its 95% interval includes zero, so no saving is shown."
        return f"Its 95% interval is wholly {'above zero' if self.low > 0 else 'below zero: that is a loss'}."

    def __str__(self) -> str:
        return f"{self.method} {self.figure}. {self.verdict}"


def measured_saving(test: FairTest, runs: pl.DataFrame, prices: ImpactSettings) -> Saving | None:
    """What the steered side would have lost at the control's rate, less what it did. `runs` are those in the test."""
    if not ((ratio := test.ratio) and ratio.low and ratio.high and math.isfinite(ratio.value)):
        return None
    lost = float(runs.filter(~pl.col("control")).select((pl.col("blame") * pl.col("stop_cost")).sum()).item())
    hours = runs.select(pl.max("end") - pl.min("start")).item() / HOUR
    monthly = lost / HOUR_SECONDS * prices.gpu_hour_price * HOURS_A_MONTH / hours
    value, low, high = (monthly * (1 / times - 1) for times in (ratio.value, ratio.high, ratio.low))
    method = f"Measured by the fair test over {count_of(math.ceil(hours / 24), 'day')}, steering saved its jobs"
    return Saving("measured", value, low, high, prices.currency, method)


def replayed_saving(runs: pl.DataFrame, attempts: pl.DataFrame, prices: ImpactSettings) -> Saving | str:
    """Each job gives up its hosts at the top of the list that stood when it began. A text says why there is no figure.

    It is spared the interruptions that those really caused, and gets those of other hosts, at their rate that week.
    So the saving is never more than what the jobs lost. Where the other hosts run out, the smallest jobs take the top.
    """
    listed = _by_attempt(runs).join(attempts.drop("size"), on="attempt").filter(pl.col("ranked") > 0).sort("attempt")
    if listed.is_empty():
        return "a replay needs the hosts that never failed too. Add them with `hearank import hosts`"
    first, last = listed.select(pl.min("start"), pl.max("end")).row(0)
    if (weeks := (last - first) // _WEEK) < 2:
        return _TOO_SHORT
    if not listed["top"].sum():
        return f"no job ran on the top {prices.avoid_percent:g}%, so there is none to move"
    if not listed["stops"].sum():
        return "no job was interrupted"

    # Whole weeks are stretched to fill the record, so that none is a stub.
    week = ((pl.col("end") - first) / (last - first) * weeks).floor().clip(0, weeks - 1).cast(pl.Int64)
    listed = listed.with_columns(week=week, forced=_forced_to_the_top(listed, attempts) * pl.col("size"))
    top, moved = pl.col("top"), pl.col("top") - pl.col("forced")
    top_rate, other_rate = (
        _rate(pl.col("top_stops"), top),
        _rate(pl.col("stops") - pl.col("top_stops"), pl.col("size") - top),
    )
    # An attempt that did stop shows what its stop cost. One that is given a stop has it halfway, on average.
    spared = (moved.clip(0) / top).fill_nan(0) * pl.col("top_stops") * pl.col("stop_cost")
    given = ((-moved).clip(0) * top_rate - (-moved) * other_rate) * SECONDS * pl.col("usual_stop_cost")
    by_week = listed.with_columns(saved=spared - given).group_by("week").agg(pl.sum("saved"))
    saved = np.bincount(by_week["week"].to_numpy(), by_week["saved"].to_numpy(), weeks).astype(np.float64)
    one_stop = (
        listed.select((pl.col("usual_stop_cost") * top * SECONDS).sum() / (top * SECONDS).sum()).fill_nan(0).item()
    )

    price = prices.gpu_hour_price / HOUR_SECONDS
    months = np.full(weeks, (last - first) / HOUR / HOURS_A_MONTH / weeks)
    # Bad weeks come in runs, so they are drawn in long blocks.
    found = Bootstrap.in_blocks(weeks, round(math.sqrt(weeks))).ratio(saved * price, months, one_stop * price)
    if found.low is None or found.high is None:
        return _TOO_SHORT
    jobs, counted = (rows["job_number"].n_unique() for rows in (listed, listed.filter("counted")))
    stand_in = f" (by a count of recent failures for {'all' if counted == jobs else f'{counted:,}'}, which had no list)"
    method = (
        f"Replayed on {count_of(jobs, 'job')} over {(last - first).days} days, keeping the largest off the top "
        f"{prices.avoid_percent:g}%{stand_in if counted else ''} would have saved"
    )
    return Saving("replayed", found.value, found.low, found.high, prices.currency, method)


def _by_attempt(runs: pl.DataFrame) -> pl.DataFrame:
    """Its hosts at the `top` and their `top_stops`, and how many hosts its list `ranked` and had `room` for below."""
    return runs.group_by("attempt").agg(
        pl.max("ranked", "room", "counted"),
        size=pl.len(),
        top=pl.sum("at_top"),
        top_stops=pl.col("blame").filter("at_top").sum(),
    )


def _rate(stops: pl.Expr, hosts: pl.Expr) -> pl.Expr:
    """For a host-second of the attempts that ended in the same week."""
    seconds = (hosts * SECONDS).sum()
    return pl.when(seconds > 0).then(stops.sum() / seconds).otherwise(0).over("week")


def _forced_to_the_top(listed: pl.DataFrame, every: pl.DataFrame) -> pl.Series:
    """The share of each attempt's hosts for which there was no room below the top, halfway through it.

    Larger jobs choose first, and those within a factor of two share alike.
    """

    def level(attempts: pl.DataFrame) -> Floats:
        return attempts["gpus"].clip(1).log(2).round(9).floor().to_numpy()

    middle = ((listed["start"].to_physical() + listed["end"].to_physical()) // 2).to_numpy()
    own, levels = level(listed), level(every)
    ranked, room = listed["ranked"].to_numpy(), listed["room"].to_numpy()
    taken, forced = np.zeros(listed.height), np.zeros(listed.height)
    for each in np.unique(levels)[::-1]:
        busy = _busy_hosts(every.filter(levels == each), middle)
        beyond = np.minimum(taken + busy, ranked) - np.maximum(taken, room)
        np.divide(beyond.clip(0), busy, out=forced, where=(own == each) & (busy > 0))
        taken += busy
    return pl.Series(forced)


def _busy_hosts(attempts: pl.DataFrame, times: Floats) -> Floats:
    """How many hosts' worth of GPUs these held at each time."""

    def so_far(edge: str) -> Floats:
        rows = attempts.select(pl.col(edge).to_physical(), hosts=pl.col("size") * pl.col("share")).sort(edge)
        totals = np.append(0, rows["hosts"].cum_sum().to_numpy())
        return np.asarray(totals[np.searchsorted(rows[edge].to_numpy(), times, "right")])

    return so_far("start") - so_far("end")
