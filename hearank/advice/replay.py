"""Jobs run one after another through the recorded failures, each placed in three ways."""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from hearank.advice.outlook import HOURS_A_MONTH, assumed_of, job_size
from hearank.advice.placement import CAVEAT
from hearank.advice.replay_inputs import NumberedList, numbered_list, recorded_fleet, scores_by_date, shared_recovery
from hearank.core import DAY, InputError, NotEnoughDataError, count_of, track
from hearank.core.display import Displayed
from hearank.core.tables import as_frame
from hearank.evaluation.intervals import Bootstrap, Estimate, flatten
from hearank.evaluation.outcomes import WHY_LEFT_OUT, observed_dates
from hearank.history.fleet import History
from hearank.history.observation.gaps import covered_until
from hearank.impact import Record, Recovery, expected_time, replay_job
from hearank.settings import Settings
from hearank.settings.impact import JobProfile

DRAWS = 20  # random placements, and ways to break ties, for each job
_BASELINES = ("count", "random")


@dataclass(frozen=True)
class PlacementResult:
    placement: str
    stops: float
    predicted_stops: float | None  # None without calibrated probabilities, as is `predicted_tor`
    tor: float
    predicted_tor: float | None
    tor_at_observed_rate: float
    fewer_stops: Estimate | None  # than at random; None if no job placed at random ever stopped
    monthly_saving: Estimate  # against random placement
    monthly_saving_over_count: Estimate

    def record(self) -> dict[str, Any]:
        # An unknown figure keeps its three columns, empty.
        flat = flatten(vars(self) | {"fewer_stops": self.fewer_stops or Estimate(math.nan)})
        return flat if self.fewer_stops else flat | {"fewer_stops": None}


@dataclass(frozen=True)
class Replay(Displayed):
    ranker: str
    start: datetime
    end: datetime
    jobs: int
    job_days: float
    gpus: int  # of the mean job
    currency: str
    placements: list[PlacementResult]  # the ranker's first
    simulated: bool
    notes: list[str]

    def to_polars(self) -> pl.DataFrame:
        return as_frame(self.document()["placements"])

    def document(self) -> dict[str, Any]:
        fields = vars(self) | {"placements": [placement.record() for placement in self.placements]}
        return {{"start": "from", "end": "to"}.get(name, name): value for name, value in fields.items()}


def compare_placements(
    history: History, settings: Settings, scores: pl.DataFrame, job: JobProfile, length: timedelta, seed: int = 0
) -> Replay:
    """Compare placing by one ranker's `scores` with placing by failure counts and at random."""
    service_intervals, hosts, record = recorded_fleet(history, settings, job.pool)
    by_date = scores_by_date(scores, hosts)
    dates = sorted(by_date)
    if not (fitting := _job_starts(dates, length, covered_until(history))):
        raise NotEnoughDataError(
            f"No job of {count_of(length.days, 'day')} fits between the scores of this store's hosts and the end of "
            "its record. Check the store and the dates, or shorten --job-days."
        )
    starts, notes = (
        observed_dates(replace(history, service_intervals=service_intervals), fitting, length.days),
        [CAVEAT],
    )
    if not starts:
        raise NotEnoughDataError(f"During each of these jobs {WHY_LEFT_OUT}. Choose other dates with --from and --to.")
    if unobserved := len(fitting) - len(starts):
        notes.append(f"Left out: {count_of(unobserved, 'job')} during which {WHY_LEFT_OUT}.")
    sizes = {start: job_size(job, by_date[start]["gpus"]) for start in starts}
    if max(sizes.values()) > record.gpus.sum():
        raise InputError(f"The job needs {job.gpus:,} GPUs, and the hosts have {record.gpus.sum():,}. Ask for fewer.")

    chance, rows = np.random.default_rng(seed), []
    horizon = (settings.training.horizon_days * DAY).total_seconds()
    for start in track(starts, f"Replaying {count_of(len(starts), 'job')}"):
        during = dates[bisect.bisect_left(dates, start) : bisect.bisect_left(dates, start + length)]
        lists = [numbered_list(record, date, by_date[date], horizon) for date in during]
        recovery, interval = shared_recovery(history.until(start), settings, job, sizes[start], length)
        rows += _run_placements(record, lists, length.total_seconds(), sizes[start], recovery, interval, chance)

    assumed = assumed_of(recovery, settings.impact.gpu_hour_price, job.pool).in_words(settings.impact.currency)
    notes.insert(
        1, f"The failures are on record, and the jobs are imagined. {assumed} `hearank impact jobs` replays yours."
    )
    price = HOURS_A_MONTH * settings.impact.gpu_hour_price
    results = pl.DataFrame(rows).group_by("placement", "start").mean().sort("start")
    ranker = scores["ranker"][0]
    names = {"ranker": ranker} | {name: name for name in _BASELINES if name != ranker}
    return Replay(
        ranker=ranker,
        start=starts[0],
        end=starts[-1] + length,
        jobs=len(starts),
        job_days=length / DAY,
        gpus=round(float(np.mean(list(sizes.values())))),
        currency=settings.impact.currency,
        placements=[_summary(name, results, placement, price) for placement, name in names.items()],
        simulated=history.simulated,
        notes=notes,
    )


def _job_starts(dates: Sequence[datetime], length: timedelta, record_ends: datetime) -> list[datetime]:
    starts: list[datetime] = []
    for date in dates:
        if date + length <= record_ends and (not starts or date >= starts[-1] + length):
            starts.append(date)
    return starts


def _run_placements(
    record: Record,
    lists: Sequence[NumberedList],
    seconds: float,
    gpus: int,
    recovery: Recovery,
    interval: float,
    chance: np.random.Generator,
) -> list[dict[str, Any]]:
    def formula(rate: float) -> float:
        if math.isnan(rate):
            return math.nan
        started = max(1 - (recovery.queue + recovery.restart) / seconds, 0)
        return started * expected_time(rate, replace(recovery, interval=interval or None)).tor

    first, rows = lists[0], []
    for _ in range(DRAWS):
        tie_breaks = chance.random(len(record.gpus))
        for placement in first.ranks:
            priorities = [(each.time, each.ranks[placement] + tie_breaks) for each in lists]
            run = replay_job(record, priorities, first.time + seconds, gpus, recovery, interval)
            rate = float(first.rates[run.first_hosts].sum())
            rows.append(
                {
                    "placement": placement,
                    "start": first.time,
                    "gpus": gpus,
                    "stops": run.stops,
                    "tor": run.spent.tor,
                    "lost_to_a_stop": min((recovery.queue + recovery.restart + interval / 2) / seconds, 1),
                    "predicted_stops": rate * seconds,
                    "predicted_tor": formula(rate),
                    "tor_at_observed_rate": formula(run.stops / seconds),
                }
            )
    return rows


def _summary(name: str, results: pl.DataFrame, placement: str, price: float) -> PlacementResult:
    own, count, random = (results.filter(placement=each) for each in (placement, *_BASELINES))
    # Bad weeks come in long runs, and money follows them, so jobs are drawn in long blocks.
    bootstrap = Bootstrap.in_blocks(own.height, round(math.sqrt(own.height)))
    cost = own["gpus"].to_numpy() * price

    def saving_over(other: pl.DataFrame) -> Estimate:
        one_stop = float((cost * own["lost_to_a_stop"].to_numpy()).mean())
        return bootstrap.ratio(cost * (own["tor"] - other["tor"]).to_numpy(), np.ones(own.height), one_stop)

    stops, usual = own["stops"].to_numpy(), random["stops"].to_numpy()
    figures = own.select(pl.sum("stops", "predicted_stops"), pl.mean("tor", "predicted_tor", "tor_at_observed_rate"))
    return PlacementResult(
        placement=name,
        **figures.fill_nan(None).row(0, named=True),
        fewer_stops=bootstrap.ratio(usual - stops, usual).within(-math.inf, 1) if usual.any() else None,
        monthly_saving=saving_over(random),
        monthly_saving_over_count=saving_over(count),
    )
