"""A fleet, day by day: fragile hosts, bad lots, bursts, repairs, replacements and new hosts."""

from dataclasses import dataclass, field
from datetime import datetime

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hearank.core import DAY, EARLIEST, InputError
from hearank.core.arrays import Floats, Integers
from hearank.domain.records import METADATA_PREFIX, TIME, as_events, as_service_intervals

MAX_HOST_DAYS = 400_000_000
GPUS = 8
HOSTS_A_RACK = 8
RISK_DAYS = 7
LOTS = 12
MODELS = ("NVIDIA A100-SXM4-80GB", "NVIDIA H100 80GB HBM3")

# Each failure's Xid, its category, and its share of failures.
_FAULTS = ((48, "dbe", 0.3), (79, "gpu_lost", 0.25), (74, "nvlink", 0.2), (119, "gsp", 0.15), (64, "row_remap", 0.1))
_WARNING_XID, APPLICATION_XID = 63, 31


@dataclass(frozen=True)
class Scenario:
    hosts: int = 400
    days: int = 365
    seed: int = 0
    daily_rate: float = 0.003  # of an average host, before bursts
    # Variances of gamma-distributed factors on that rate. At 0, all are alike.
    host_variance: float = 1.0
    lot_variance: float = 0.5
    rack_variance: float = 0.1
    burst: float = 0.3  # further failures that each one brings on, unless the hardware is replaced
    burst_days: float = 5.0
    repair_hours: float = 8.0  # the median
    replaced: float = 0.2  # the share of failures that end in new hardware
    joining: float = 0.1  # the share of hosts that arrive during the record
    signs: float = 0.5  # warning signs for each failure that a host is prone to
    bad_lot: float = 1.0  # a further factor on the rate of lot-02


@dataclass(frozen=True)
class SimulatedFleet:
    start: datetime
    end: datetime
    service_intervals: pl.DataFrame
    events: pl.DataFrame  # failures as `reported`, and warning signs and application faults as `xid`
    hosts: list[str] = field(repr=False)
    _risks: list[NDArray[np.float32]] = field(repr=False)

    @property
    def failures(self) -> pl.DataFrame:
        return self.events.filter(signal="reported")

    def true_risk(self, as_of: datetime) -> pl.DataFrame:
        """Each host's real chance of failing in the 7 days from a midnight. Needs `keep_truth`."""
        return pl.DataFrame({"host": self.hosts, "risk": self._risks[(as_of - self.start).days]})


def simulate(scenario: Scenario, end: datetime, *, keep_truth: bool = False) -> SimulatedFleet:
    check_size(scenario.hosts, scenario.days, end)
    random, size = np.random.default_rng(scenario.seed), scenario.hosts
    number = np.arange(size)
    lot_factor = _factors(random, scenario.lot_variance, LOTS)
    lot_factor[1] *= scenario.bad_lot
    rack_factor = _factors(random, scenario.rack_variance, size // HOSTS_A_RACK + 1)[number // HOSTS_A_RACK]
    lot, slow, burst = np.zeros(size, np.int64), np.zeros(size), np.zeros(size)
    service_intervals, events, risks = [], [], []

    def install(hosts: Integers, day: Floats) -> None:
        lot[hosts] = random.integers(LOTS, size=len(hosts))
        frailty = _factors(random, scenario.host_variance, len(hosts))
        slow[hosts] = scenario.daily_rate * lot_factor[lot[hosts]] * rack_factor[hosts] * frailty
        burst[hosts] = 0
        service_intervals.append(pl.DataFrame({"number": hosts, "day": day, "lot": lot[hosts]}))

    joins = number >= size * (1 - scenario.joining)
    up_from = np.where(joins, random.integers(scenario.days, size=size), 0.0)
    install(number, up_from.copy())
    fade = np.exp(-1 / scenario.burst_days)
    for day in range(scenario.days):
        if keep_truth:
            risks.append(-np.expm1(-slow * RISK_DAYS - burst * (1 - fade**RISK_DAYS) / (1 - fade)).astype(np.float32))
        moment = day + random.random(size)
        up = moment >= up_from
        for xid, rate in ((_WARNING_XID, scenario.signs * slow), (APPLICATION_XID, scenario.daily_rate)):
            hosts = np.flatnonzero(up & (random.random(size) < rate))
            events.append(pl.DataFrame({"number": hosts, "day": moment[hosts], "xid": np.full(len(hosts), xid)}))
        failed = np.flatnonzero(up & (random.random(size) < -np.expm1(-slow - burst)))
        up_from[failed] = moment[failed] + scenario.repair_hours / 24 * random.lognormal(0, 1.2, len(failed))
        xids = random.choice([xid for xid, _, _ in _FAULTS], len(failed), p=[share for _, _, share in _FAULTS])
        events.append(pl.DataFrame({"number": failed, "day": moment[failed], "xid": xids, "back": up_from[failed]}))
        burst[up] *= fade
        burst[failed] += scenario.burst * (1 - fade)
        swapped = failed[random.random(len(failed)) < scenario.replaced]
        install(swapped, up_from[swapped])

    start = end - scenario.days * DAY
    names = host_names(size)
    all_events = pl.concat(events, how="diagonal")
    all_events = all_events.with_columns(gpu=random.integers(GPUS, size=all_events.height))
    all_service_intervals = _as_service_intervals(
        pl.concat(service_intervals).filter(pl.col("day") < scenario.days), names, start
    )
    return SimulatedFleet(
        start, end, all_service_intervals, _as_events(all_events, names, start, end), names.to_list(), risks
    )


def check_size(hosts: int, days: int, end: datetime) -> None:
    if hosts * days > MAX_HOST_DAYS or days > (end - EARLIEST).days:
        raise InputError(f"The limit is {MAX_HOST_DAYS:,} host-days, from {EARLIEST.year} on. Lower --hosts or --days.")


def host_names(size: int) -> pl.Series:
    return pl.select("gpu-" + pl.int_range(size).cast(pl.String).str.zfill(max(4, len(str(size - 1))))).to_series()


def _factors(random: np.random.Generator, variance: float, size: int) -> Floats:
    return random.gamma(1 / variance, variance, size) if variance else np.ones(size)


def time_of_day(day: str, start: datetime) -> pl.Expr:
    return (pl.lit(start) + pl.duration(seconds=(pl.col(day) * 86_400).cast(pl.Int64))).cast(TIME)


def _as_service_intervals(service_intervals: pl.DataFrame, names: pl.Series, start: datetime) -> pl.DataFrame:
    number = pl.col("number")
    metadata = {
        "gpu_model": pl.lit(pl.Series(MODELS)).gather(number // HOSTS_A_RACK % len(MODELS)),
        "lot": "lot-" + (pl.col("lot") + 1).cast(pl.String).str.zfill(2),
        "rack": "r" + (number // HOSTS_A_RACK + 1).cast(pl.String).str.zfill(2),
    }
    rows = service_intervals.sort("number", "day").with_columns(
        host=pl.lit(names).gather(number),
        in_service_from=time_of_day("day", start),
        in_service_until=time_of_day("day", start).shift(-1).over("number"),
        gpus=GPUS,
        **{METADATA_PREFIX + name: values for name, values in metadata.items()},
    )
    return as_service_intervals(rows)


def _as_events(events: pl.DataFrame, names: pl.Series, start: datetime, end: datetime) -> pl.DataFrame:
    back = time_of_day("back", start)
    rows = events.with_columns(
        host=pl.lit(names).gather("number"),
        start=time_of_day("day", start),
        end=pl.when(back <= end).then(back),
        open=(back > end).fill_null(False),
        source=pl.lit("simulation"),
        signal=pl.when(back.is_null()).then(pl.lit("xid")).otherwise(pl.lit("reported")),
        category=pl.col("xid").replace_strict(
            {xid: category for xid, category, _ in _FAULTS}, default=None, return_dtype=pl.String
        ),
        detail=pl.lit("simulated"),
    )
    return as_events(rows).sort("start", "host", "xid")
