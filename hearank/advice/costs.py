"""The answers of `impact ettr` and `impact tor`, ready for JSON."""

import math
from dataclasses import asdict
from typing import Any

from hearank import impact
from hearank.advice.outlook import HOURS_A_MONTH, finite
from hearank.core.errors import InputError
from hearank.core.times import HOUR_SECONDS
from hearank.impact import Recovery, TimeSpent

_ROUGH = 0.01  # a first-order form this far from the exact one is worth a note


def ettr_report(
    rate: float,
    gpus: int,
    recovery: Recovery,
    price: float,
    *,
    model: str = "exact",
    work: float | None = None,
    cluster_gpus: int | None = None,
) -> dict[str, Any]:
    """`work` is the productive time that the job needs, and `cluster_gpus` is filled with copies of the job."""
    if cluster_gpus is not None and cluster_gpus < gpus:
        raise InputError(f"A job of {gpus:,} GPUs does not fit in a cluster of {cluster_gpus:,}. Make it smaller.")
    ettr = exact = impact.exact_ettr(rate, recovery)
    if model == "simple":
        ettr = impact.simple_ettr(rate, recovery)
    elif model == "full":
        if work is None:
            raise InputError("The full model needs the job's length. Give it with --work, such as --work 30d.")
        ettr = impact.full_ettr(rate, recovery, work)
    best = impact.best_interval(rate, recovery.save)
    at_best = Recovery(recovery.save, recovery.restart, recovery.queue)
    cluster = cluster_gpus or gpus
    lost = gpus * HOURS_A_MONTH * (1 - ettr)
    report: dict[str, Any] = {
        "gpus": gpus,
        "model": model,
        "mttf_hours": finite(impact.mttf(rate) / HOUR_SECONDS),
        "ettr": ettr,
        "interval_seconds": finite(recovery.interval or best),
        "best_interval_seconds": finite(best),
        "young_daly_interval_seconds": finite(impact.young_daly_interval(rate, recovery.save)),
        "ettr_at_best_interval": impact.exact_ettr(rate, at_best),
        "goodput_gpus": gpus * ettr,
        "cluster_gpus": cluster,
        "cluster_goodput": cluster // gpus * gpus / cluster * ettr,
        "monthly_lost_gpu_hours": lost,
        "monthly_lost_money": lost * price,
        **dict.fromkeys(["work_hours", "wall_hours", "lost_gpu_hours", "lost_money"]),
        "notes": (notes := []),
    }
    if abs(ettr - exact) > _ROUGH:
        notes.append(f"The exact ETTR of a long job is {exact:.4f}. The {model} model is first-order.")
    if work is not None:
        wall = impact.wall_time(rate, recovery, work) if model == "exact" else work / ettr if ettr else math.inf
        lost = max(wall - work, 0) / HOUR_SECONDS * gpus
        totals = {
            "work_hours": work / HOUR_SECONDS,
            "wall_hours": wall / HOUR_SECONDS,
            "lost_gpu_hours": lost,
            "lost_money": lost * price,
        }
        report |= {name: finite(value) for name, value in totals.items()}
        if math.isinf(wall):
            notes.append("The job never finishes: failures come before it can reach a checkpoint.")
    return report


def tor_report(spent: TimeSpent) -> dict[str, Any]:
    return {
        "tor": spent.tor,
        "observed_seconds": spent.total,
        "time": [
            {"went_to": name, "seconds": seconds, "share": seconds / spent.total}
            for name, seconds in asdict(spent).items()
        ],
        "improvements": [asdict(change) for change in impact.improvements(spent)],
    }
