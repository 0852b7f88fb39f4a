"""Which hosts to burn in, and for how long.

A burn-in works a host as a job would, so a relapse that is due in it stops no job. That helps only against the part of
the hazard that fades: the steady part is as high afterwards as before.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from hearank.advice.actions.stakes import Stake
from hearank.advice.actions.wording import say_figure, say_time
from hearank.core import Diagnostic, Subject, count_of
from hearank.core.arrays import Floats, Integers
from hearank.domain.actions import OF_A_CARD, Action
from hearank.domain.hazard import expected_failures, faded_days, half_lives
from hearank.history.fleet import History
from hearank.model.blame.listed import SUSPICION
from hearank.model.probation import not_burnt_in

LONGEST_HOURS = 72


def candidates(history: History, listed: pl.DataFrame, repairs: Sequence[Action], budget: int | None) -> pl.DataFrame:
    """The rows of a list whose trouble no burn-in has followed, with its time as `evidence`.

    With no `budget`, only those that are on probation.
    """
    # A host that is to lose a card, or to be reset, is burnt in after that.
    waiting = [action.host for action in repairs if action.action in (*OF_A_CARD, "reset")]
    passed = pl.concat([history.burn_ins, history.answers.filter(action="burn-in").select("host", "time")])
    swaps = history.swaps.select("host", start="time", end="time", open=False)
    troubles = pl.concat([history.all_failures.select(swaps.columns), swaps])
    return (
        listed.drop(SUSPICION, strict=False)
        .drop_nulls("rank")
        .filter(~pl.col("host").is_in(waiting), (pl.col("probation_until") > history.as_of) | (budget is not None))
        .join(not_burnt_in(troubles, passed).select("host", evidence="failed"), on="host")
        .with_columns(swapped=pl.struct("host", start="evidence").is_in(swaps["host", "start"].to_struct().implode()))
        .sort("rank")
    )


def burn_ins(
    hosts: pl.DataFrame, horizon_days: float, stake: Stake, usual_hours: int, budget: int | None, age_days: float = 0
) -> Iterator[Action]:
    """Those that are expected to save more host-hours than they take, the most useful first.

    With no `budget` of host-hours, each has the usual length. The hosts' risks are `age_days` old.
    """
    gains = _hourly_gains(hosts, horizon_days, age_days)
    hours = np.full(hosts.height, usual_hours) if budget is None else _spend(gains * stake.host_hours, budget)
    avoided = np.where(np.arange(LONGEST_HOURS) < hours[:, None], gains, 0).sum(axis=1)
    judged = hosts.with_columns(hours=hours, avoided=avoided, saved=avoided * stake.host_hours)
    chosen = judged.filter(pl.col("saved") > pl.col("hours"))
    for host in chosen.sort("avoided", "host", descending=[True, False]).iter_rows(named=True):
        what = "had a card swapped" if host.get("swapped") else "had trouble"
        yield Action(
            action="burn-in",
            host=host["host"],
            why=f"It {what} at {say_time(host['evidence'])}. {host['hours']} h of burn-in should spare jobs "
            f"{say_figure(host['avoided'])} failures at {say_figure(stake.host_hours)} host-hours each: "
            f"{say_figure(host['saved'])} saved for {host['hours']} spent.",
            rule="probation" if budget is None else "budget",
            source=f"hearank: the fading part of the host's hazard, and a failure's cost going by {stake.basis}",
            evidence_at=host["evidence"],
            hours=host["hours"],
            failures_avoided=host["avoided"],
            hours_saved=host["saved"],
        )


def burn_in_note(hosts: pl.DataFrame, chosen: Sequence[Action], stake: Stake, budget: int | None) -> Diagnostic:
    """What the sums rest on, and what they left out."""
    left_out = ""
    if budget is None and (others := hosts.height - len(chosen)):
        left_out = f" So none is listed for {count_of(others, 'host')} on probation, where it would not pay."
    elif budget and (unspent := budget - sum(action.hours or 0 for action in chosen)):
        left_out = f" So {count_of(unspent, 'hour')} of the budget would not pay, and none of that is spent."
    message = (
        f"A burn-in must save more hours than it takes. A failure costs jobs {say_figure(stake.host_hours)} "
        f"host-hours, going by {stake.basis}.{left_out}"
    )
    return Diagnostic("burn-in.worth", "info", Subject("fleet"), message)


def _hourly_gains(hosts: pl.DataFrame, horizon_days: float, age_days: float) -> Floats:
    """For each host and hour of a burn-in, the failures that are expected of its fading hazard."""
    expected = hosts.select(expected_failures(pl.col("probability"))).to_series().to_numpy()
    # A ranker that does not say how risk fades is taken to mean that all of it does, over its horizon.
    shares = {days: hosts[name].to_numpy() for name, days in half_lives(hosts).items()}
    shares = shares or {horizon_days: np.ones(hosts.height)}
    gains = np.zeros((hosts.height, LONGEST_HOURS))
    for half_life, share in shares.items():
        areas = np.diff([faded_days(age_days + hour / 24, half_life) for hour in range(LONGEST_HOURS + 1)])
        gains += np.outer(expected * share, areas / faded_days(horizon_days, half_life))
    return gains


def _spend(saved: Floats, budget: int) -> Integers:
    """Each host's hours save less and less, so the best hours of all hosts are the best plan. Each must pay."""
    best = np.argsort(-saved, axis=None, kind="stable")[: min(budget, int((saved > 1).sum()))]
    return np.bincount(best // LONGEST_HOURS, minlength=len(saved))
