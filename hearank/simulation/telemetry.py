"""Hourly telemetry for a simulated fleet. Workloads drive it, and nothing foretells a failure unless asked to."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from hearank.core import DAY, HOUR, InputError, floor_hour
from hearank.core.arrays import Floats, Integers
from hearank.domain.monitoring import STORED_TELEMETRY
from hearank.domain.records import TIME
from hearank.simulation.fleet import SimulatedFleet

MAX_HOST_HOURS = 5_000_000
_WORKLOAD_HOURS = 30  # on average
_IDLE_SHARE = 0.15


class _Metric(NamedTuple):
    idle: float
    busy: float  # what full load adds
    between_hosts: float  # these two are deviations
    noise: float


_METRICS = {
    "fb_used": _Metric(500, 75_000, 0, 300),
    "gpu_temp": _Metric(40, 28, 2, 1.5),
    "gpu_util": _Metric(0, 88, 0, 4),
    "pcie_tx": _Metric(1e7, 1e9, 0, 8e8),
    "power": _Metric(90, 480, 10, 20),
    "sm_clock": _Metric(1500, 400, 0, 40),
}


@dataclass(frozen=True)
class Precursor:
    """A rise in one metric through the hours before every failure."""

    metric: str = "gpu_temp"
    rise: float = 12  # at the failure, in the metric's unit
    hours: int = 36


def simulate_telemetry(
    fleet: SimulatedFleet, days: int, *, precursor: Precursor | None = None, seed: int = 0
) -> pl.DataFrame:
    """The fleet's last `days`, as the store keeps them. A host reports nothing before it joins or while it is down."""
    end = floor_hour(fleet.end)
    start = max(floor_hour(fleet.start), end - days * DAY)
    shape = len(fleet.hosts), (end - start) // HOUR
    if shape[0] * shape[1] > MAX_HOST_HOURS:
        raise InputError(f"The limit is {MAX_HOST_HOURS:,} host-hours of telemetry. Simulate fewer hosts or days.")
    if precursor and precursor.metric not in _METRICS:
        raise InputError(f"'{precursor.metric}' is not simulated. Plant it in one of: {', '.join(_METRICS)}.")

    keys = {host: key for key, host in enumerate(fleet.hosts)}
    up, nearness = np.zeros(shape, np.bool_), np.zeros(shape)
    middles = np.arange(shape[1]) + 0.5
    for host, since in fleet.service_intervals.group_by("host").agg(pl.min("in_service_from")).iter_rows():
        up[keys[host]] = middles >= (since - start) / HOUR
    for host, since, until in fleet.failures.select("host", "start", "end").iter_rows():
        ahead = (since - start) / HOUR - middles
        up[keys[host]] &= (ahead > 0) | (middles >= ((until or end) - start) / HOUR)
        if precursor:
            ramp = np.where(ahead > 0, 1 - ahead / precursor.hours, 0)
            nearness[keys[host]] = np.maximum(nearness[keys[host]], ramp)

    random = np.random.default_rng(seed)
    load, memory = _workloads(random, shape)
    key, hour = np.nonzero(up)
    places = pl.select(
        host=pl.Series(fleet.hosts).gather(key),
        time=(pl.lit(start) + pl.duration(hours=pl.lit(hour + 1))).cast(TIME),
    )
    frames = []
    for name, metric in _METRICS.items():
        level = metric.idle + metric.busy * (memory if name == "fb_used" else load)
        level += random.normal(0, metric.between_hosts, (shape[0], 1)) + random.normal(0, metric.noise, shape)
        if precursor and precursor.metric == name:
            level += precursor.rise * nearness
        mean = level[up].clip(0)
        std = metric.noise * random.uniform(0.5, 1.5, len(mean))
        statistics = {"mean": mean, "std": std, "min": (mean - 2 * std).clip(0), "max": mean + 2 * std}
        frames.append(places.with_columns(metric=pl.lit(name), coverage=1.0, rejected=0, **statistics))
    return pl.concat(frames).select(list(STORED_TELEMETRY)).cast(STORED_TELEMETRY)


def _workloads(random: np.random.Generator, shape: tuple[int, int]) -> tuple[Floats, Floats]:
    """Each hour's load and share of memory, which hold for as long as a workload lasts."""
    number: Integers = (random.random(shape) < 1 / _WORKLOAD_HOURS).cumsum(axis=1)
    size = shape[0], number.max(initial=0) + 1
    busy = random.random(size) >= _IDLE_SHARE
    load, memory = (np.take_along_axis(busy * random.uniform(least, 1, size), number, axis=1) for least in (0.4, 0.1))
    return load, memory
