"""What one host's failure costs the jobs at a site, which is what a burn-in can save."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hearank.advice.outlook import job_size, recovery_in, recovery_of
from hearank.core import DAY_SECONDS, HOUR_SECONDS, InputError, NotEnoughDataError, count_of
from hearank.core.arrays import Floats
from hearank.domain.hazard import expected_failures
from hearank.domain.hostlist import count_hostlist
from hearank.domain.pools import select_pool
from hearank.history.fleet import History
from hearank.impact import Recovery
from hearank.settings import Settings

# Half of a large fleet is no likely job, and would make every burn-in there look worth its hours.
EXAMPLE_GPUS = 512
_FEWEST_JOBS = 20  # fewer may be only those that someone asked about
_FLOOD = 10_000


@dataclass(frozen=True)
class Stake:
    host_hours: float
    basis: str  # finishes the sentence "A failure costs so much, going by ..."


def failure_stake(
    history: History, settings: Settings, hosts: pl.DataFrame, horizon_days: float, attempts: pl.DataFrame
) -> Stake:
    """By the site's `attempts`, or else by its first job profile. `hosts` are a list's ranked rows."""
    job = settings.impact.job()
    recovery = recovery_of(job)
    with suppress(NotEnoughDataError):  # no repair has been timed yet
        recovery = recovery_in(history, settings, job)
    rate = hosts.select(expected_failures(pl.col("probability")).mean()).item() / (horizon_days * DAY_SECONDS)

    ran = attempts.filter(pl.col("end") > pl.col("start"), pl.col("hosts") != "")
    if ran.height >= _FEWEST_JOBS:
        counts = {names: count_hostlist(names) for names in ran["hosts"].unique()}
        sizes = ran["hosts"].replace_strict(counts, return_dtype=pl.Float64).to_numpy()
        seconds = ((ran["end"] - ran["start"]).dt.total_microseconds() / 1e6).to_numpy()
        # A failure is as likely in any host-hour, so it mostly strikes the large and the long.
        weights = sizes * seconds / _spans(ran, sizes > 1)
        lost = np.average(_lost_hours(sizes, seconds, rate, recovery), weights=weights)
        return Stake(float(lost), f"the {count_of(ran.height, 'job')} that ran here lately")

    pool = hosts
    with suppress(InputError):  # which the list's impact tells of. It must not cost the work list
        pool = select_pool(hosts, settings.fleet.pools, job.pool) if job.pool else hosts
    gpus = (pool if pool.height else hosts)["gpus"].fill_null(settings.fleet.gpus_per_host).clip(lower_bound=1)
    size = min(job_size(job, gpus), int(gpus.sum()))
    if "jobs" in settings.impact.model_fields_set and settings.impact.jobs:
        basis = f"the job profile '{next(iter(settings.impact.jobs))}'"
    else:
        size = min(size, EXAMPLE_GPUS)
        basis = f"an example job of {count_of(size, 'GPU')}, for want of the site's own"
    sizes = np.ceil([size * len(gpus) / int(gpus.sum())])
    return Stake(float(_lost_hours(sizes, np.array([np.inf]), rate, recovery)[0]), basis)


def _spans(attempts: pl.DataFrame, is_on_several: NDArray[np.bool_]) -> Floats:
    """The seconds that each one's kind covers. Of a flood of jobs on one host or on several, only the last are read."""
    kind, last = pl.col("kind"), pl.max("end")
    first = pl.when(pl.len().over(kind) >= _FLOOD).then(pl.min("start").over(kind)).otherwise(pl.min("start"))
    spans = attempts.with_columns(kind=is_on_several).select((last - first).dt.total_microseconds() / 1e6)
    return spans.to_series().to_numpy()


def _lost_hours(sizes: Floats, seconds: Floats, host_rate: float, recovery: Recovery) -> Floats:
    """Each host of a job loses the work since its last checkpoint or its start, and then waits for it to recover."""
    distinct, of_each = np.unique(sizes, return_inverse=True)
    intervals = np.array([recovery.interval_at(host_rate * size) for size in distinct])[of_each]
    stopped = recovery.queue + recovery.restart + recovery.slow_recovery * (1 - recovery.recovery_speed)
    lost: Floats = sizes * (np.minimum(intervals, seconds) / 2 + stopped) / HOUR_SECONDS
    return lost
