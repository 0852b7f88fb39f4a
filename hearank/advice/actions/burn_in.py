"""Which hosts to burn in, and for how long.

A burn-in works a host as a job would, so a relapse that is due in it stops no job. That helps only against the part of
the hazard that fades: the steady part is as high afterwards as before.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from hearank.advice.actions.wording import say_time
from hearank.core.arrays import Floats, Integers
from hearank.domain.actions import Action
from hearank.domain.hazard import expected_failures, faded_days, half_lives

LONGEST_HOURS = 72
_SLIGHT = 0.0005  # a chance that would be shown as 0.0%. An outage, for one, adds to no hazard


def burn_ins(hosts: pl.DataFrame, horizon_days: float, usual_hours: int, budget: int | None) -> Iterator[Action]:
    """`hosts` are ranked, each with the time of its newest `evidence`. The most useful burn-in comes first.

    With no `budget` of host-hours, each host on probation gets the usual length.
    """
    hosts = hosts.drop_nulls("evidence") if budget is not None else hosts.drop_nulls(["evidence", "probation_until"])
    gains = _hourly_gains(hosts, horizon_days)
    hours = np.full(hosts.height, usual_hours) if budget is None else _spend(gains, budget)
    avoided = np.where(np.arange(LONGEST_HOURS) < hours[:, None], gains, 0).sum(axis=1)
    chosen = hosts.with_columns(hours=hours, avoided=avoided).filter(pl.col("hours") > 0)
    for host in chosen.sort("avoided", "host", descending=[True, False]).iter_rows(named=True):
        chance = -np.expm1(-host["avoided"])
        gain = f"has a {chance:.1%} chance of catching a relapse before a job does"
        if chance < _SLIGHT:
            gain = "would end its probation" if host["probation_until"] else "has a slight chance of catching a relapse"
        yield Action(
            action="burn-in",
            host=host["host"],
            why=f"It had trouble at {say_time(host['evidence'])}, and {host['hours']} h of burn-in {gain}.",
            rule="probation" if budget is None else "budget",
            source="hearank: the fading part of the host's hazard",
            evidence_at=host["evidence"],
            hours=host["hours"],
            failures_avoided=host["avoided"],
        )


def _hourly_gains(hosts: pl.DataFrame, horizon_days: float) -> Floats:
    """For each host and hour of a burn-in, the failures that are expected of its fading hazard."""
    expected = hosts.select(expected_failures(pl.col("probability"))).to_series().to_numpy()
    # A ranker that does not say how risk fades is taken to mean that all of it does, over its horizon.
    shares = {days: hosts[name].to_numpy() for name, days in half_lives(hosts).items()}
    shares = shares or {horizon_days: np.ones(hosts.height)}
    gains = np.zeros((hosts.height, LONGEST_HOURS))
    for half_life, share in shares.items():
        areas = np.diff([faded_days(hour / 24, half_life) for hour in range(LONGEST_HOURS + 1)])
        gains += np.outer(expected * share, areas / faded_days(horizon_days, half_life))
    return gains


def _spend(gains: Floats, budget: int) -> Integers:
    """Each host's hours gain less and less, so the best hours of all hosts are the best plan."""
    best = np.argsort(-gains, axis=None, kind="stable")[: min(budget, int((gains > 0).sum()))]
    return np.bincount(best // LONGEST_HOURS, minlength=len(gains))
