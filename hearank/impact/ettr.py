"""Effective training time ratio (arXiv 2410.21680) of a job that any one failure stops.

Times are in seconds, and a `rate` is the whole job's failures a second.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy
from numpy.typing import ArrayLike

from hearank.core import InputError
from hearank.core.arrays import Floats
from hearank.impact._checks import require_between, require_positive, require_zero_or_more
from hearank.impact.tor import TimeSpent

_CERTAIN = 1 - 1e-9  # a risk of exactly 1 would mean an infinite rate
_NEVER = 1e15  # the interval of a job that gains nothing by saving


@dataclass(frozen=True)
class Recovery:
    """How a job protects its work, and what a failure costs it."""

    save: float  # for which a checkpoint blocks training
    restart: float
    queue: float = 0  # the wait for hosts, at submission and after each failure
    interval: float | None = None  # work between saves; None takes the best for the failure rate
    slow_recovery: float = 0  # after a restart, for which the job runs at `recovery_speed`
    recovery_speed: float = 0.5

    def __post_init__(self) -> None:
        require_zero_or_more(
            save_time=self.save, restart_time=self.restart, queue_time=self.queue, slow_recovery=self.slow_recovery
        )
        require_between(0, 1, recovery_speed=self.recovery_speed)
        if self.interval is not None:
            require_positive(checkpoint_interval=self.interval)

    def interval_at(self, rate: float) -> float:
        require_zero_or_more(failure_rate=rate)
        return self.interval or min(best_interval(rate, self.save), _NEVER)


def failure_rates(risks: ArrayLike, horizon: float) -> Floats:
    """The constant rates that give these chances of failing within the horizon. A job's rate is its hosts' sum."""
    require_positive(horizon=horizon)
    chances = np.asarray(risks, dtype=np.float64)
    if not np.all((chances >= 0) & (chances <= 1)):
        raise InputError("Every risk must be a probability, from 0 to 1.")
    return np.asarray(-np.log1p(-np.minimum(chances, _CERTAIN)) / horizon)


def mttf(rate: float) -> float:
    require_zero_or_more(failure_rate=rate)
    return 1 / rate if rate else math.inf


def young_daly_interval(rate: float, save: float) -> float:
    require_zero_or_more(failure_rate=rate, save_time=save)
    return math.sqrt(2 * save) / math.sqrt(rate) if rate else math.inf


def best_interval(rate: float, save: float) -> float:
    """The interval that maximises `exact_ettr`. It does not depend on the restart or the queue."""
    first_order = young_daly_interval(rate, save)
    if rate * save < 1e-8:  # Lambert's W loses its digits at the branch point, where Young and Daly are right
        return first_order
    return float(1 + scipy.special.lambertw(-math.exp(-rate * save - 1)).real) / rate


def exact_ettr(rate: float, job: Recovery) -> float:
    """For a long job under exponential failures, which may also strike saves and restarts."""
    return expected_time(rate, replace(job, slow_recovery=0)).tor


def simple_ettr(rate: float, job: Recovery) -> float:
    """The paper's first-order form. It ignores the queue, and holds only while failures are rare."""
    interval = job.interval_at(rate)
    return max(0.0, 1 - rate * (job.restart + interval / 2)) * _share_not_saving(interval, job.save)


def full_ettr(rate: float, job: Recovery, work: float) -> float:
    """The paper's first-order form for a job that queues and needs `work` seconds of productive time."""
    require_positive(work=work)
    interval = min(job.interval_at(rate), work)
    stretch = 1 / _share_not_saving(interval, job.save)
    overhead = stretch + (job.restart + job.queue) / work + rate * job.queue * (stretch - interval / (2 * work))
    return max(0.0, 1 - rate * (job.restart + interval / 2)) / overhead


def expected_time(rate: float, job: Recovery) -> TimeSpent:
    """How a long job spends each second, on average. Its TOR is the exact ETTR less the loss to slow recovery."""
    interval = job.interval_at(rate)
    running = math.exp(-rate * job.restart) / (1 + rate * job.queue)
    completed = running * _share_completed(rate * (interval + job.save))
    kept = completed * _share_not_saving(interval, job.save)
    slowed = kept * -math.expm1(-rate * job.slow_recovery) * (1 - job.recovery_speed)
    return TimeSpent(
        useful=kept - slowed,
        slow_recovery=slowed,
        saving=completed - kept,
        rolled_back=running - completed,
        repair=1 - running,
    )


def wall_time(rate: float, job: Recovery, work: float) -> float:
    """The expected time from submission until `work` is done and saved. Infinite if that is beyond a float."""
    require_positive(work=work)
    interval, steady = job.interval_at(rate), exact_ettr(rate, job)
    rest = work % interval if interval else 0

    def attempts(length: float) -> float:
        """The time that it takes to get through `length` without a failure."""
        share = _share_completed(rate * length)
        return length * (1 + rate * job.queue) / share if share else math.inf

    try:
        whole_intervals = (work - rest) / steady if work > rest else 0
        last_interval = attempts(rest + job.save) * math.exp(rate * job.restart) if rest else 0
    except (ZeroDivisionError, OverflowError):
        return math.inf
    return job.queue + attempts(job.restart) + whole_intervals + last_interval


def simulate_ettr(rate: float, job: Recovery, failures: int = 400_000, seed: int = 0) -> float:
    """A check on the formulas: draw each life of the job, and count the checkpoints that it completes."""
    require_positive(failure_rate=rate)
    require_between(1, 10_000_000, number_of_failures=failures)
    lives = np.random.default_rng(seed).exponential(1 / rate, failures)
    running, interval = np.maximum(lives - job.restart, 0), job.interval_at(rate)
    kept = running // (interval + job.save) * interval if interval else running
    return float(kept.sum() / (lives.sum() + failures * job.queue))


def _share_not_saving(interval: float, save: float) -> float:
    return interval / (interval + save) if save else 1.0


def _share_completed(failures: float) -> float:
    """x / (e^x - 1): of the time spent on stretches that each expect x failures, the share in those that finish."""
    return min(1.0, failures * math.exp(-failures) / -math.expm1(-failures)) if failures else 1.0
