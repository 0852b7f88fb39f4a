"""A history and its scores as the arrays that replays run on. Hosts are numbered by their `key`."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from hearank.advice.outlook import recovery_in
from hearank.advice.reliability import measure_fleet
from hearank.core import NotEnoughDataError
from hearank.core.arrays import Floats
from hearank.domain.pools import select_pool
from hearank.history.fleet import History
from hearank.history.incidents.merging import merge_incidents
from hearank.impact import Record, Recovery, failure_rates
from hearank.settings import Settings
from hearank.settings.impact import JobProfile


@dataclass(frozen=True)
class NumberedList:
    time: float
    rates: Floats  # NaN without calibrated probabilities
    counts: Floats  # of each host's failures so far
    ranks: dict[str, Floats]  # by placement; whole numbers, equal for a tie, and last for an unlisted host


def recorded_fleet(history: History, settings: Settings, pool: str | None) -> tuple[pl.DataFrame, pl.DataFrame, Record]:
    """The pool's intervals, its hosts that have GPUs, and what happened to those."""
    service_intervals = (
        history.service_intervals
        if pool is None
        else select_pool(history.service_intervals, settings.fleet.pools, pool)
    )
    hosts = service_intervals.group_by("host", maintain_order=True).agg(
        pl.last("gpus").fill_null(settings.fleet.gpus_per_host)
    )
    hosts = hosts.filter(pl.col("gpus") > 0).with_columns(key=pl.int_range(pl.len()))
    return service_intervals, hosts, _record(hosts, service_intervals, merge_incidents(history.all_failures))


def scores_by_date(scores: pl.DataFrame, hosts: pl.DataFrame) -> dict[datetime, pl.DataFrame]:
    return {date: rows for (date,), rows in scores.join(hosts, on="host").partition_by("as_of", as_dict=True).items()}


def numbered_list(record: Record, date: datetime, rows: pl.DataFrame, horizon: float) -> NumberedList:
    hosts, keys = len(record.gpus), rows["key"].to_numpy()

    def spread(values: Any, unlisted: float) -> Floats:
        full = np.full(hosts, unlisted, dtype=np.float64)
        full[keys] = values
        return full

    failures = record.host[(record.time < date.timestamp()) & (record.outages > 0)]
    counts = np.bincount(failures, minlength=hosts)
    ranks = {
        "ranker": rows["score"].rank("dense").to_numpy(),
        "count": counts[keys],
        "random": 0,
    }
    rates = math.nan if rows["probability"].has_nulls() else failure_rates(rows["probability"].to_numpy(), horizon)
    last = hosts + len(failures) + 1
    by_host = {name: spread(values, last) for name, values in ranks.items()}
    return NumberedList(date.timestamp(), spread(rates, float(np.mean(rates))), counts.astype(np.float64), by_host)


def shared_recovery(
    history: History, settings: Settings, job: JobProfile, gpus: int, length: timedelta
) -> tuple[Recovery, float]:
    """Every placement checkpoints alike, as the fleet's recent past advised, so that only the hosts differ."""
    try:
        measured = measure_fleet(history, settings)
        rate = measured.host_rate * gpus / measured.gpus_per_host
    except NotEnoughDataError:
        rate = 1 / length.total_seconds()
    recovery = recovery_in(history, settings, job)
    return recovery, recovery.interval_at(rate)


def _record(hosts: pl.DataFrame, service_intervals: pl.DataFrame, incidents: pl.DataFrame) -> Record:
    def changes(rows: pl.DataFrame, time: str, interval: int, outage: int, unless_null: float) -> pl.DataFrame:
        seconds = (pl.col(time).dt.epoch("us") / 1e6).fill_null(unless_null)
        return rows.select("host", time=seconds, service_intervals=pl.lit(interval), outages=pl.lit(outage))

    parts = [
        changes(service_intervals, "in_service_from", 1, 0, -math.inf),
        changes(service_intervals, "in_service_until", -1, 0, math.inf),
        changes(incidents, "start", 0, 1, -math.inf),
        changes(incidents, "end", 0, -1, math.inf),
    ]
    ordered = pl.concat(parts).join(hosts, on="host").sort("time")
    return Record(
        hosts["gpus"].to_numpy(),
        *(ordered[name].to_numpy() for name in ("time", "key", "service_intervals", "outages")),
    )
