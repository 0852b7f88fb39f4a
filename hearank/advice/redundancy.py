"""Comparing SPARe with replication and plain checkpointing."""

from dataclasses import dataclass, replace
from statistics import fmean, stdev
from typing import Annotated

from hearank.advice.reliability import HostRate
from hearank.core import InputError, track
from hearank.core.display import Displayed
from hearank.core.results import INLINE
from hearank.impact import Plan, Training, best_plan, golomb_ruler, plan, simulate_training


@dataclass(frozen=True)
class Trial:
    plan: Annotated[Plan, INLINE]
    simulated_time_to_train: float | None = None
    simulated_deviation: float | None = None
    note: str | None = None  # why it could not be simulated


@dataclass(frozen=True)
class Schemes(Displayed):
    trials: list[Trial]  # SPARe, replication and checkpointing
    ruler: tuple[int, ...]  # which places SPARe's shards
    best: Plan  # SPARe at its quickest redundancy

    _rows = "trials"


def training_at_rate(training: Training, rate: HostRate, group_gpus: int) -> Training:
    if not rate.per_second:
        raise InputError("Nothing fails at a rate of zero, so there is nothing to mask. State a rate above zero.")
    return replace(training, mtbf=1 / rate.of_job(group_gpus * training.groups))


def compare_schemes(training: Training, redundancy: int | None, replicas: int | None, runs: int, seed: int) -> Schemes:
    """A redundancy that is not given is the best. Each scheme is simulated `runs` times."""
    best = best_plan(training, "spare")
    spare = best if redundancy is None else plan(training, "spare", redundancy)
    replicated = best_plan(training, "replication") if replicas is None else plan(training, "replication", replicas)
    ruler, plans = golomb_ruler(training.groups, spare.redundancy), (spare, replicated, plan(training, "checkpointing"))
    return Schemes([_simulate(training, each, runs, seed) if runs else Trial(each) for each in plans], ruler, best)


def _simulate(training: Training, chosen: Plan, runs: int, seed: int) -> Trial:
    seeds = track(range(seed, seed + runs), f"Simulating {chosen.scheme}")
    try:
        times = [simulate_training(training, chosen, each) for each in seeds]
    except InputError as error:  # one hopeless scheme should not hide the others
        return Trial(chosen, note=str(error))
    return Trial(chosen, fmean(times), stdev(times) if runs > 1 else None)
