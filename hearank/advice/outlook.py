"""What failures cost a long job: its size, its recovery, and its prospects at a failure rate."""

import math

import polars as pl

from hearank.advice.reliability import measure_fleet
from hearank.core import HOUR_SECONDS, NotEnoughDataError
from hearank.domain.outlook import Assumed, Outlook
from hearank.domain.risk_list import share_of
from hearank.history.fleet import History
from hearank.impact import Recovery, best_interval, exact_ettr, expected_time, mttf, random_rate, random_speed
from hearank.settings import Settings
from hearank.settings.impact import JobProfile

HOURS_A_MONTH = 730


def outlook(rate: float, gpus: int, recovery: Recovery, price: float, speed: float = 1.0) -> Outlook:
    tor, ettr = expected_time(rate, recovery).at_speed(speed).tor, exact_ettr(rate, recovery)
    interval = recovery.interval or best_interval(rate, recovery.save)
    lost = monthly_lost_gpu_hours(gpus, tor)
    return Outlook(mttf(rate) / HOUR_SECONDS, tor, ettr, gpus * tor, interval, lost, lost * price, speed)


def outlook_at_random(hosts: pl.DataFrame, gpus: int, recovery: Recovery, price: float) -> Outlook:
    rate = random_rate(hosts["rate"].to_numpy(), hosts["gpus"].to_numpy(), gpus)
    return outlook(rate, gpus, recovery, price, speed_at_random(hosts, gpus))


def speed_at_random(hosts: pl.DataFrame, gpus: int) -> float:
    taken = math.ceil(gpus * hosts.height / hosts["gpus"].sum())
    return random_speed(hosts["speed"].drop_nulls(), hosts.height, taken)


def monthly_lost_gpu_hours(gpus: int, useful_share: float) -> float:
    return gpus * HOURS_A_MONTH * (1 - useful_share)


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


def assumed_of(job: Recovery, price: float, pool: str | None) -> Assumed:
    return Assumed(price, job.save, job.restart, job.queue, job.interval, job.slow_recovery, job.recovery_speed, pool)


def job_size(job: JobProfile, host_gpus: pl.Series) -> int:
    """The profile's GPUs, or its share of these hosts in whole hosts of the mean size."""
    if job.gpus:
        return job.gpus
    if host_gpus.is_empty():
        raise NotEnoughDataError("No host is available.")
    return max(1, int(host_gpus.sum()) * share_of(len(host_gpus), job.share * 100) // len(host_gpus))
