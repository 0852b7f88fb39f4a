"""What failures cost the configured jobs, and what acting on a list would save them."""

import math
from typing import Any

import polars as pl

from hearank.advice.reliability import IS_AVAILABLE, measure_fleet, rated_hosts
from hearank.core.errors import InputError, NotEnoughDataError
from hearank.core.times import HOUR_SECONDS
from hearank.domain.risk_list import RiskList, share_of
from hearank.history.fleet import History
from hearank.impact import Recovery, best_interval, exact_ettr, expected_time, mttf, random_rate
from hearank.settings import Settings
from hearank.settings.impact import JobProfile

HOURS_A_MONTH = 730


def list_impact(risks: RiskList, history: History, settings: Settings) -> list[dict[str, Any]]:
    """For each job profile, a random placement against one that avoids the top of the list. Ready for JSON.

    An entry that cannot be worked out, as when the job does not fit, has null figures and says why in its `note`.
    """
    entries = []
    for name, job in settings.impact.jobs.items():
        entry = {
            "profile": name,
            "gpus": job.gpus,
            "avoid_percent": settings.impact.avoid_percent,
            "currency": settings.impact.currency,
            **dict.fromkeys(["avoided_hosts", "anywhere", "avoiding_top", "monthly_saving", "note"]),
        }
        try:
            entry |= _avoiding_top(risks, job, recovery_in(history, settings, job), settings)
        except (InputError, NotEnoughDataError) as error:
            entry["note"] = str(error)
        entries.append(entry)
    return entries


def recovery_in(history: History, settings: Settings, job: JobProfile) -> Recovery:
    """The job's recovery, with the fleet's measured repair time if it waits for repairs."""
    return recovery_of(job, measure_fleet(history, settings).mean_repair() if job.wait_for_repair else 0)


def recovery_of(job: JobProfile, repair_seconds: float = 0) -> Recovery:
    return Recovery(
        save=job.save.total_seconds(),
        restart=job.restart.total_seconds(),
        queue=job.queue.total_seconds() + repair_seconds,
        interval=None if job.interval is None else job.interval.total_seconds(),
        slow_recovery=job.slow_recovery.total_seconds(),
        recovery_speed=job.recovery_speed,
    )


def job_size(job: JobProfile, host_gpus: pl.Series) -> int:
    """The profile's GPUs, or its share of these hosts in whole hosts of the mean size."""
    if job.gpus:
        return job.gpus
    if host_gpus.is_empty():
        raise NotEnoughDataError("No host is available.")
    return max(1, int(host_gpus.sum()) * share_of(len(host_gpus), job.share * 100) // len(host_gpus))


def outlook(rate: float, gpus: int, recovery: Recovery, price: float) -> dict[str, Any]:
    """A long job's prospects at a failure rate, ready for JSON."""
    tor = expected_time(rate, recovery).tor
    lost = gpus * HOURS_A_MONTH * (1 - tor)
    return {
        "mttf_hours": finite(mttf(rate) / HOUR_SECONDS),
        "tor": tor,
        "ettr": exact_ettr(rate, recovery),
        "goodput_gpus": gpus * tor,
        "interval_seconds": finite(recovery.interval or best_interval(rate, recovery.save)),
        "monthly_lost_gpu_hours": lost,
        "monthly_lost_money": lost * price,
    }


def finite(value: float) -> float | None:
    """JSON has no infinity, so "never" is null."""
    return value if math.isfinite(value) else None


def _avoiding_top(risks: RiskList, job: JobProfile, recovery: Recovery, settings: Settings) -> dict[str, Any]:
    hosts = rated_hosts(risks, settings, job.pool).filter(IS_AVAILABLE)
    gpus = job_size(job, hosts["gpus"])
    in_top = pl.col("rank") <= risks.top(settings.impact.avoid_percent).height
    # A job too large to avoid the whole top takes the safest of it.
    needed = pl.col("gpus").cum_sum() - pl.col("gpus") < gpus
    others = hosts.filter(~in_top | needed)
    anywhere, avoiding = (
        outlook(
            random_rate(choice["rate"].to_numpy(), choice["gpus"].to_numpy(), gpus),
            gpus,
            recovery,
            settings.impact.gpu_hour_price,
        )
        for choice in (hosts, others)
    )
    crowded = not others.filter(in_top).is_empty()
    return {
        "gpus": gpus,
        "avoided_hosts": hosts.height - others.height,
        "anywhere": anywhere,
        "avoiding_top": avoiding,
        "monthly_saving": anywhere["monthly_lost_money"] - avoiding["monthly_lost_money"],
        "note": "The job is too large to avoid every host at the top of the list." if crowded else None,
    }
