"""A busy cluster's queue run through the recorded failures, placed by topology alone, and with two kinds of risk."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from hearank.advice.replay_inputs import NumberedList, numbered_list, recorded_fleet, scores_by_date, shared_recovery
from hearank.core import DAY, DAY_SECONDS, HOUR_SECONDS, InputError, NotEnoughDataError, count_of, track
from hearank.core.arrays import Floats
from hearank.core.display import Displayed
from hearank.core.tables import as_frame
from hearank.domain.topology import domains_at, find_level
from hearank.evaluation.intervals import Bootstrap, Estimate, flatten
from hearank.history.fleet import History
from hearank.history.observation.gaps import covered_until
from hearank.impact.queue import Attempt, QueuedJob, replay_queue
from hearank.settings import Settings
from hearank.settings.impact import JobProfile

# The made-up jobs. Each size, as a share of the fleet, gets the same share of the time.
SHARES = (1 / 128, 1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4)
LARGE = 1 / 16
MEAN_DAYS, _LOG_SPREAD = 3, 0.8
_WEEK = 7 * DAY
_FIGURES = ("large_job_stops", "gpu_hours_lost", "wait_hours")


@dataclass(frozen=True)
class QueueResult:
    """Means over the draws. A change is a share of the other policy's figure, and None where that is 0."""

    policy: str
    figures: dict[str, Estimate]  # `_FIGURES`: two totals, and a job's mean wait for its first start
    against_topology: dict[str, Estimate | None]
    against_count: dict[str, Estimate | None]
    large_job_domains: float | None  # that one spans, on average
    use: float

    def record(self) -> dict[str, Any]:
        changes = {
            f"{name}_{against}": change or Estimate(math.nan)
            for against in ("against_topology", "against_count")
            for name, change in getattr(self, against).items()
        }
        rest = {"large_job_domains": self.large_job_domains, "use": self.use}
        flat = flatten({"policy": self.policy} | self.figures | changes | rest)
        return {name: None if isinstance(one, float) and math.isnan(one) else one for name, one in flat.items()}


@dataclass(frozen=True)
class QueueReplay(Displayed):
    start: datetime
    end: datetime
    level: str
    hosts: int  # in the mean list
    large_from_hosts: int
    jobs: int  # in the mean draw
    draws: int
    policies: list[QueueResult]  # topology alone, with counts, and with the ranker
    simulated: bool

    def to_polars(self) -> pl.DataFrame:
        return as_frame(self.document()["policies"])

    def document(self) -> dict[str, Any]:
        fields = vars(self) | {"policies": [policy.record() for policy in self.policies]}
        return {{"start": "from", "end": "to"}.get(name, name): value for name, value in fields.items()}


def queue_level(history: History, typed: str | None) -> str:
    if typed is None and not history.topology:
        raise InputError("Name a level with --by, such as rack, or add the network with `hearank import topology`.")
    return find_level(history.service_intervals, typed or history.topology[0])


def compare_queues(
    history: History,
    settings: Settings,
    scores: pl.DataFrame,
    job: JobProfile,
    level: str,
    *,
    use: float = 0.9,
    steer_small: bool = True,
    draws: int = 3,
    seed: int = 0,
) -> QueueReplay:
    """Every policy gets the same jobs. Large ones take the safest hosts, and with `steer_small` others the riskiest."""
    service_intervals, hosts, record = recorded_fleet(history, settings, job.pool)
    placed = hosts.select("host").join(service_intervals.unique("host", keep="last"), on="host", maintain_order="left")
    domains = domains_at(placed, history.topology, level).rank("dense").fill_null(0).cast(pl.Int64).to_numpy()
    by_date = scores_by_date(scores, hosts)
    start = min(by_date, default=covered_until(history))
    if (weeks := (min(max(by_date, default=start) + _WEEK, covered_until(history)) - start) // _WEEK) < 1:
        raise NotEnoughDataError(
            "No week fits between the scores of this store's hosts and the end of its record. Check the dates."
        )
    span = start.timestamp(), (start + weeks * _WEEK).timestamp()
    horizon = settings.training.horizon_days * DAY_SECONDS
    lists = [numbered_list(record, date, by_date[date], horizon) for date in sorted(by_date)]
    fleet = round(float(np.mean([rows.height for rows in by_date.values()])))
    sizes, large, known = [math.ceil(share * fleet) for share in SHARES], math.ceil(LARGE * fleet), history.until(start)
    cycles = {}
    for size in sizes:
        recovery, interval = shared_recovery(known, settings, job, round(size * record.gpus.mean()), _WEEK)
        cycles[size] = max(interval + recovery.save, 1)

    names = {"topology": "topology", "count": "count", "ranker": scores["ranker"][0]}
    rows = []
    for draw, policy in track(list(product(range(draws), names)), f"Replaying {count_of(weeks, 'week')} of jobs"):
        chance = np.random.default_rng([seed, draw])
        wants = {size: 1 if size >= large else -steer_small for size in sizes}
        jobs = list(_draw_jobs(chance, sizes, use * fleet, span, cycles, wants))
        risks = [(each.time, _risks(each, policy)) for each in lists]
        attempts = replay_queue(record, domains, jobs, risks, span[1], recovery.restart, chance)
        rows.append(_by_week(attempts, span[0], weeks, large).with_columns(policy=pl.lit(policy)))
    means = pl.concat(rows).group_by("policy", "week").mean().sort("week")
    results = [_result(name, means, policy, fleet * (span[1] - span[0])) for policy, name in names.items()]
    jobs_a_draw = round(means.filter(policy="topology")["jobs"].sum())
    return QueueReplay(
        start, start + weeks * _WEEK, level, fleet, large, jobs_a_draw, draws, results, history.simulated
    )


def _risks(listed: NumberedList, policy: str) -> Floats:
    if policy == "topology":
        return np.zeros(len(listed.rates))
    if policy == "count":
        return listed.counts
    return listed.ranks["ranker"] if np.isnan(listed.rates).any() else listed.rates


def _draw_jobs(
    chance: np.random.Generator,
    sizes: Sequence[int],
    busy_hosts: float,
    span: tuple[float, float],
    cycles: Mapping[int, float],
    wants: Mapping[int, int],
) -> Iterator[QueuedJob]:
    """Each size asks for exactly its share of the time, so that the draws differ in order and not in load."""
    for size in sizes:
        asked = busy_hosts * (span[1] - span[0]) / len(sizes) / size
        lengths = chance.lognormal(0, _LOG_SPREAD, math.ceil(asked / MEAN_DAYS / DAY_SECONDS))
        for arrival, seconds in zip(chance.uniform(*span, len(lengths)), lengths * asked / lengths.sum(), strict=True):
            yield QueuedJob(float(arrival), size, float(seconds), cycles[size], wants[size])


def _by_week(attempts: Sequence[Attempt], start: float, weeks: int, large: int) -> pl.DataFrame:
    """A stop and what it lost count in the week of its attempt's end, and a wait in that of the job's arrival."""
    rows = pl.DataFrame([vars(attempt) | vars(attempt.job) | {"job": None} for attempt in attempts])
    is_large = pl.col("hosts") >= large

    def week(time: str) -> pl.Expr:
        return ((pl.col(time) - start) // _WEEK.total_seconds()).clip(0, weeks - 1).cast(pl.Int64).alias("week")

    ended = rows.group_by(week("end")).agg(
        large_job_stops=(is_large & pl.col("stopped")).sum(),
        gpu_hours_lost=pl.sum("lost_gpu_seconds") / HOUR_SECONDS,
        host_seconds=((pl.col("end") - pl.col("start")) * pl.col("hosts")).sum(),
        large_attempts=(is_large & (pl.col("domains") > 0)).sum(),
        large_domains=pl.col("domains").filter(is_large).sum(),
    )
    first = rows.group_by("arrival").agg(pl.min("start"))
    waited = (pl.col("start") - pl.col("arrival")).sum() / HOUR_SECONDS
    arrived = first.group_by(week("arrival")).agg(wait_hours=waited, jobs=pl.len())
    every_week = pl.DataFrame({"week": range(weeks)})
    return every_week.join(ended, on="week", how="left").join(arrived, on="week", how="left").fill_null(0)


def _result(name: str, weeks: pl.DataFrame, policy: str, host_seconds: float) -> QueueResult:
    own, topology, count = (weeks.filter(policy=each) for each in (policy, "topology", "count"))
    # Bad weeks and long queues come in runs, so weeks are drawn in long blocks.
    bootstrap = Bootstrap.in_blocks(own.height, round(math.sqrt(own.height)))
    one_stop = float(topology["gpu_hours_lost"].sum()) / max(float(topology["large_job_stops"].sum()), 1)
    grains = dict(zip(_FIGURES, (1, one_stop, 0), strict=True))

    def figure(name: str) -> Estimate:
        wholes = own["jobs"].to_numpy() if name == "wait_hours" else np.full(own.height, 1 / own.height)
        return bootstrap.ratio(own[name].to_numpy(), wholes, grains[name]).within(0, math.inf)

    def change(name: str, other: pl.DataFrame) -> Estimate | None:
        if other.equals(own) or not other[name].sum():
            return None
        gap = (own[name] - other[name]).to_numpy()
        return bootstrap.ratio(gap, other[name].to_numpy(), grains[name]).within(-1, math.inf)

    attempts = float(own["large_attempts"].sum())
    return QueueResult(
        name,
        {name: figure(name) for name in _FIGURES},
        {name: change(name, topology) for name in _FIGURES},
        {name: change(name, count) if policy == "ranker" else None for name in _FIGURES},
        float(own["large_domains"].sum()) / attempts if attempts else None,
        float(own["host_seconds"].sum()) / host_seconds,
    )
