"""Jobs on a fleet of which a part is steered, with an effect on their interruptions that is known."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl

from hearank.core.arrays import Flags
from hearank.domain.attempts import ATTEMPTS
from hearank.domain.records import conform
from hearank.simulation.fleet import time_of_day


@dataclass(frozen=True)
class Workload:
    days: int = 180
    effect: float = 1.0  # the rate of interruptions on steered hosts, over that on the others
    daily_rate: float = 0.005  # of an average busy host, before relapses
    # Variances of gamma-distributed factors on that rate.
    host_variance: float = 1.0
    domain_variance: float = 0.1
    week_variance: float = 0.3
    relapse: float = 0.3  # the chance that a host which killed a job soon kills the next
    job_hosts: int = 6
    # Steering keeps hosts idle, and more so in bad weeks, which a count of failures a host would take for success.
    idle_days: tuple[float, float] = (0.1, 0.6)  # between jobs: on the control, and elsewhere in a usual week


def simulate_jobs(
    workload: Workload, hosts: pl.Series, domains: pl.Series, steered: Flags, start: datetime, seed: int = 0
) -> pl.DataFrame:
    """`ATTEMPTS`. Neighbouring hosts run one job after another together, whether or not they share a domain."""
    random, teams = np.random.default_rng(seed), len(hosts) // workload.job_hosts

    def factors(variance: float, count: int) -> np.ndarray:
        return random.gamma(1 / variance, variance, count) if variance else np.ones(count)

    def by_team(values: np.ndarray) -> np.ndarray:
        return values[: teams * workload.job_hosts].reshape(teams, -1)

    of_domain = factors(workload.domain_variance, domains.n_unique())[domains.rank("dense").to_numpy() - 1]
    own = workload.daily_rate * factors(workload.host_variance, len(hosts)) * np.where(steered, workload.effect, 1)
    rates, weeks = by_team(own * of_domain), factors(workload.week_variance, workload.days // 7 + 1)
    names, is_steered = by_team(hosts.to_numpy()), by_team(steered).min(axis=1)
    day, relapsing, rounds = random.random(teams), np.full(teams, -1), []
    while len(team := np.flatnonzero(day < workload.days)):
        week = weeks[(day[team] // 7).astype(int)]
        until_failure = random.exponential(size=rates[team].shape) / (rates[team] * week[:, None])
        again = np.flatnonzero(relapsing[team] >= 0)
        until_failure[again, relapsing[team][again]] = random.exponential(0.02, len(again))
        planned, culprit, failure = random.lognormal(0, 0.7, len(team)), *_first(until_failure)
        killed, end = failure < planned, day[team] + np.minimum(planned, failure)
        failed_host = pl.Series(names[team, culprit], dtype=pl.String).scatter(np.flatnonzero(~killed), None)
        rounds.append(pl.DataFrame({"team": team, "start": day[team], "end": end, "failed_host": failed_host}))
        relapsing[team] = np.where(killed & (random.random(len(team)) < workload.relapse), culprit, -1)
        idle = np.where(is_steered[team], workload.idle_days[1] * week, workload.idle_days[0])
        day[team] = end + random.exponential(idle)
    attempts = pl.concat(rounds).with_columns(
        cluster=pl.lit("simulated"),
        job=pl.int_range(pl.len()),
        hosts=pl.lit(pl.Series([",".join(team) for team in names])).gather("team"),
        start=time_of_day("start", start),
        end=time_of_day("end", start),
        state=pl.when(pl.col("failed_host").is_null()).then(pl.lit("COMPLETED")).otherwise(pl.lit("NODE_FAIL")),
    )
    return conform(attempts, ATTEMPTS)


def _first(times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return times.argmin(axis=1), times.min(axis=1)
