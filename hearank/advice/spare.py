"""Comparing SPARe with replication and plain checkpointing."""

import statistics
from typing import Any

from hearank import impact
from hearank.advice.outlook import finite
from hearank.core.errors import InputError
from hearank.core.progress import track
from hearank.impact import Plan, Training


def compare_schemes(
    training: Training, redundancy: int | None = None, replicas: int | None = None, runs: int = 0, seed: int = 0
) -> dict[str, Any]:
    """The three schemes, ready for JSON. A redundancy that is not given is the best, and `runs` are simulated."""
    best = impact.best_plan(training, "spare")
    spare = best if redundancy is None else impact.plan(training, "spare", redundancy)
    replication = (
        impact.best_plan(training, "replication")
        if replicas is None
        else impact.plan(training, "replication", replicas)
    )
    ruler = impact.golomb_ruler(training.groups, spare.redundancy)
    schemes = [
        _row(training, plan, runs, seed) for plan in (spare, replication, impact.plan(training, "checkpointing"))
    ]
    return {
        "groups": training.groups,
        "mtbf_seconds": training.mtbf,
        **{name: value for name, value in schemes[0].items() if name not in ("scheme", "note")},
        "ruler": list(ruler),
        "best_redundancy": best.redundancy,
        "best_time_to_train": finite(best.time_to_train),
        "schemes": schemes,
    }


def _row(training: Training, plan: Plan, runs: int, seed: int) -> dict[str, Any]:
    times, note = [], None
    if runs:
        try:
            seeds = track(range(seed, seed + runs), f"Simulating {plan.scheme}")
            times = [impact.simulate_training(training, plan, each) for each in seeds]
        except InputError as error:  # one hopeless scheme should not hide the others
            note = str(error)
    return {
        "scheme": plan.scheme,
        "redundancy": plan.redundancy,
        "endurable_failures": plan.endurable_failures,
        "overhead": plan.overhead,
        "period_seconds": plan.period,
        "availability": plan.availability,
        "time_to_train": finite(plan.time_to_train),
        "simulated_time_to_train": statistics.fmean(times) if times else None,
        "simulated_deviation": statistics.stdev(times) if len(times) > 1 else None,
        "note": note,
    }
