"""A job that holds its hosts already: its prospects on them, and which to swap for spares at its next checkpoint."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, NamedTuple, TypedDict

import polars as pl

from hearank.advice.control import control_hosts
from hearank.advice.outlook import outlook, recovery_of
from hearank.advice.placement import choosing
from hearank.advice.placement.limits import Limits
from hearank.advice.reliability import IS_AVAILABLE, rated_hosts
from hearank.core import DAY_SECONDS
from hearank.core.results import INLINE, As
from hearank.domain.outlook import Outlook
from hearank.domain.plain_names import is_plain
from hearank.domain.pools import select_pool
from hearank.domain.risk_list import RiskList
from hearank.domain.tiers import Override
from hearank.impact import best_interval, expected_time
from hearank.settings import Settings
from hearank.settings.impact import JobProfile

# Once the job restarts, a further swap is free, and nearly any host has a spare that is a little safer.
# So a sound host is swapped only if that wins this share of a restart, and it has so many times the usual risk.
_WORTH_THE_TROUBLE, _STANDS_OUT = 0.1, 3
_HOST, _RATE, _AILMENT = pl.col("host"), pl.col("rate"), pl.col("ailment")


class Swap(TypedDict):
    host: Annotated[str, "One of the job's."]
    spare: Annotated[str, "The host to take its place: up, of its kind, and as near as there is one."]
    within: Annotated[str | None, "The narrowest level of the topology that the two share, if any."]
    why: Annotated[str, "What is wrong with the host."]


class Kept(TypedDict):
    host: Annotated[str, "One of the job's."]
    why: Annotated[str, "What is wrong with it."]
    spare: Annotated[str | None, "That could stand in for it, though that is not known to pay for the restart."]


@dataclass(frozen=True)
class Prospects:
    chance_of_stop: Annotated[float, "Of a failure of one of the hosts within the horizon."]
    best_interval_seconds: Annotated[float, As(float | None), "Between checkpoints, for these hosts. Null for never."]
    slow_gpu_hours_a_day: Annotated[float, "What waiting for its slowest host costs the job."]
    slow_money_a_day: Annotated[float, "The same in money."]
    long_run: Annotated[Outlook, INLINE]


@dataclass(frozen=True)
class SwapPlan:
    gpus: Annotated[int, "Of all the hosts."]
    horizon_days: Annotated[float, "How much longer the job is taken to run."]
    currency: Annotated[str, "Of the sums of money."]
    present: Annotated[Prospects, INLINE]
    after_swaps: Annotated[Prospects | None, "The same once the swaps are made."]
    restart_seconds: Annotated[float, "What a swap costs."]
    seconds_won: Annotated[float, "The work that the swaps win within the horizon, after that."]
    unfit: Annotated[list[str], "The hosts that must go, whatever that costs. The job may be hanging on them."]
    kept: Annotated[list[Kept], "Those not swapped that are not up, or would be if they had a spare."]


class _Pace(NamedTuple):
    rate: float  # of failures a second
    speed: float


def plan_swaps(
    risks: RiskList,
    settings: Settings,
    profile: JobProfile,
    repair_seconds: float,
    hosts: pl.DataFrame,
    free: pl.Expr,
    overrides: Mapping[str, Override],
) -> tuple[SwapPlan, list[Swap]]:
    """The job is taken to run for the list's horizon. Spares are among the list's rows that are `free`.

    Each `host` of `hosts` has its `ailment`, if any, and is `unfit` if it must go whatever that costs.
    """
    limits = Limits.of(risks, settings.impact.rack_field, 0, None, mixed=False, anywhere=False)
    fleet = choosing.with_costs(rated_hosts(risks, settings), overrides, control_hosts(risks, settings.control))
    fleet = choosing.with_domain_numbers(fleet, limits.topology)
    job = fleet.join(hosts, on="host").with_columns(pl.col("speed").fill_null(1).clip(0, 1))
    usual = fleet.filter(IS_AVAILABLE).select((_RATE / pl.col("gpus")).median()).item() or 0
    job = job.with_columns(stands_out=_RATE.ge(_STANDS_OUT * usual * pl.col("gpus")))
    job = job.sort(~pl.col("unfit"), _AILMENT.is_null(), "speed", -_RATE, "host")
    offered = (select_pool(fleet, settings.fleet.pools, profile.pool) if profile.pool else fleet).filter(free)
    gpus, price = int(job["gpus"].sum()), settings.impact.gpu_hour_price
    seconds, recovery = risks.horizon_days * DAY_SECONDS, recovery_of(profile, repair_seconds)
    # With a spare at hand, the job waits for no repair.
    restart = (profile.restart + profile.queue + profile.slow_recovery * (1 - profile.recovery_speed)).total_seconds()

    def work(pace: _Pace) -> float:
        return seconds * expected_time(pace.rate, recovery).at_speed(pace.speed).tor

    def prospects(pace: _Pace) -> Prospects:
        chance, slowed = -math.expm1(-pace.rate * seconds), 24 * gpus * (1 - pace.speed)
        long_run = outlook(pace.rate, gpus, recovery, price, pace.speed)
        return Prospects(chance, best_interval(pace.rate, recovery.save), slowed, slowed * price, long_run)

    def matters(pace: _Pace, rate_saved: float, restarts: float = _WORTH_THE_TROUBLE) -> bool:
        return work(_Pace(max(pace.rate - rate_saved, 0), pace.speed)) - work(pace) > restarts * restart

    swaps, paces = _possible_swaps(job, _spares(offered, job, limits, settings), limits, matters)
    won = [0.0, *(work(pace) * max(1 - restart / seconds, 0) - work(paces[0]) for pace in paces[1:])]
    stand_ins = {swap["host"]: swap["spare"] for swap in swaps}
    mendable = job.filter(_AILMENT.is_not_null(), _HOST.is_in(list(stand_ins)))
    count = max(range(mendable.height, len(won)), key=won.__getitem__)
    if won[count] <= 0 and not mendable["unfit"].any():
        count = 0
    stay = job.filter(_AILMENT.is_not_null() | pl.col("stands_out"))
    kept = [
        Kept(host=row["host"], why=_why(row), spare=stand_ins.get(row["host"]))
        for row in stay.filter(~_HOST.is_in([swap["host"] for swap in swaps[:count]])).iter_rows(named=True)
        if row["ailment"] or (row["host"] not in stand_ins and matters(paces[count], row["rate"], restarts=1))
    ]
    present, after = prospects(paces[0]), prospects(paces[count]) if count else None
    currency, unfit = settings.impact.currency, job.filter("unfit")["host"].sort().to_list()
    return SwapPlan(gpus, risks.horizon_days, currency, present, after, restart, won[count], unfit, kept), swaps[:count]


def _why(host: Mapping[str, Any]) -> str:
    return host["ailment"] or f"{host['probability']:.1%} likely to fail: {host['reason']}"


def _spares(free: pl.DataFrame, job: pl.DataFrame, limits: Limits, settings: Settings) -> pl.DataFrame:
    """Nearness comes before risk among them, so the riskiest are a `last_resort`.

    Those nearest to the job `cost` least.
    """
    is_located = limits.is_located if job.filter(limits.is_located).height else True
    spares = free.filter(IS_AVAILABLE, is_plain(_HOST), is_located, ~pl.col("untrusted"))
    risk = pl.col("cost") / pl.col("gpus")
    spares = spares.with_columns(last_resort=risk > risk.quantile(1 - settings.impact.avoid_percent / 100, "higher"))
    order = pl.Series("host", choosing.nearest_others(spares, job, limits, spares.height), pl.String)
    return spares.drop("cost").join(order.to_frame().with_row_index("cost"), on="host")


def _possible_swaps(
    job: pl.DataFrame, spares: pl.DataFrame, limits: Limits, matters: Callable[[_Pace, float], bool]
) -> tuple[list[Swap], list[_Pace]]:
    """For the ailing hosts and then the riskiest, with the job's pace before the first swap and after each."""
    speeds, swaps = dict(job.select("host", "speed").rows()), []
    paces = [_Pace(float(job["rate"].sum()), min(speeds.values()))]
    for place, row in enumerate(job.iter_rows(named=True)):
        is_sound = row["ailment"] is None
        if is_sound and not (row["stands_out"] and matters(paces[-1], row["rate"])):
            continue
        nearest = partial(choosing.nearest_others, chosen=job[place], limits=limits, count=1)
        for name in nearest(spares.filter(~pl.col("last_resort"))) or nearest(spares):
            spare = spares.filter(host=name)
            saved = row["rate"] - spare["rate"].item()
            if is_sound and not matters(paces[-1], saved):
                continue
            spares, speeds[row["host"]] = spares.filter(name != _HOST), 1
            spans = choosing.spans(pl.concat([job[place], spare], how="diagonal_relaxed"), limits.topology)
            within = next((level for level, domains in spans.items() if domains == 1), None)
            swaps.append(Swap(host=row["host"], spare=name, within=within, why=_why(row)))
            paces.append(_Pace(max(paces[-1].rate - saved, 0), min(speeds.values())))
    return swaps, paces
