"""A job's effective training time, best checkpoint interval and cost, by one of three models."""

import math
from dataclasses import dataclass, replace

from hearank import impact
from hearank.advice.outlook import monthly_lost_gpu_hours
from hearank.advice.reliability import HostRate
from hearank.core import HOUR_SECONDS, InputError
from hearank.core.display import Displayed
from hearank.impact import Recovery
from hearank.settings.impact import ImpactSettings

_ROUGH = 0.01  # a first-order form this far from the exact one is worth a note


@dataclass(frozen=True)
class EttrEstimate(Displayed):
    gpus: int
    model: str
    mttf_hours: float
    ettr: float
    speed: float  # the mean share of full speed that slow hosts leave it
    tor: float  # the ETTR at that speed
    interval_seconds: float
    best_interval_seconds: float
    young_daly_interval_seconds: float
    ettr_at_best_interval: float
    goodput_gpus: float
    cluster_gpus: int
    cluster_goodput: float
    monthly_lost_gpu_hours: float
    monthly_lost_money: float
    # These four are None unless the job's work is given.
    work_hours: float | None
    wall_hours: float | None
    lost_gpu_hours: float | None
    lost_money: float | None
    notes: list[str]
    failures_per_1000_node_days: float
    currency: str


def estimate_ettr(
    host_rate: HostRate,
    gpus: int,
    recovery: Recovery,
    prices: ImpactSettings,
    model: str = "exact",
    work: float | None = None,
    cluster_gpus: int | None = None,
) -> EttrEstimate:
    """`work` is the productive time that the job needs, and `cluster_gpus` is filled with copies of the job."""
    if (cluster := cluster_gpus or gpus) < gpus:
        raise InputError(f"A job of {gpus:,} GPUs does not fit in a cluster of {cluster:,}. Make it smaller.")
    rate, speed, notes = host_rate.of_job(gpus), host_rate.speed_of_job(gpus), [host_rate.describe()]
    ettr = exact = impact.exact_ettr(rate, recovery)
    if model == "simple":
        ettr = impact.simple_ettr(rate, recovery)
    elif model == "full":
        if work is None:
            raise InputError("The full model needs the job's length. Give it with --work, such as --work 30d.")
        ettr = impact.full_ettr(rate, recovery, work)
    if abs(ettr - exact) > _ROUGH:
        notes.append(f"The exact ETTR of a long job is {exact:.4f}. The {model} model is an approximation.")
    tor, wall, lost = ettr * speed, None, None
    if work is not None:
        is_exact = model == "exact" and speed > 0
        wall = impact.wall_time(rate, recovery, work / speed) if is_exact else work / tor if tor else math.inf
        lost = max(wall - work, 0) / HOUR_SECONDS * gpus
        if math.isinf(wall):
            notes.append("The job never finishes: failures come before it can reach a checkpoint.")
    best, lost_a_month = impact.best_interval(rate, recovery.save), monthly_lost_gpu_hours(gpus, tor)
    return EttrEstimate(
        gpus=gpus,
        model=model,
        mttf_hours=impact.mttf(rate) / HOUR_SECONDS,
        ettr=ettr,
        speed=speed,
        tor=tor,
        interval_seconds=recovery.interval or best,
        best_interval_seconds=best,
        young_daly_interval_seconds=impact.young_daly_interval(rate, recovery.save),
        ettr_at_best_interval=impact.exact_ettr(rate, replace(recovery, interval=None)),
        goodput_gpus=gpus * tor,
        cluster_gpus=cluster,
        cluster_goodput=cluster // gpus * gpus / cluster * tor,
        monthly_lost_gpu_hours=lost_a_month,
        monthly_lost_money=lost_a_month * prices.gpu_hour_price,
        work_hours=work and work / HOUR_SECONDS,
        wall_hours=wall and wall / HOUR_SECONDS,
        lost_gpu_hours=lost,
        lost_money=lost and lost * prices.gpu_hour_price,
        notes=notes,
        failures_per_1000_node_days=host_rate.per_1000_days,
        currency=prices.currency,
    )
