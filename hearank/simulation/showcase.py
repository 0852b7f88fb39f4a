"""The demo's fleet: a simulated year, with one of each trouble planted in its last days.

Only the dates depend on when it is made. The manual cites its names.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from hearank.core import DAY, HOUR
from hearank.domain.attempts import ATTEMPTS
from hearank.domain.degradation import STEP, Cause, as_readings
from hearank.domain.hostlist import fold_hostlist
from hearank.domain.installations import as_inventory_records
from hearank.domain.records import as_events, conform
from hearank.simulation.fleet import GPUS, Scenario, SimulatedFleet, simulate

SCENARIO = Scenario(hosts=400, days=365, bad_lot=2.5)
DOWN_HOST, SLOW_HOST, JOB_KILLER, DEAD_JOB = "gpu-0042", "gpu-0030", "gpu-0200", 48113

_SHIFT, _SHIFTS, _JOB_HOSTS = 12 * HOUR, 28, 8
_DEATHS, _SURVIVES = 4, timedelta(minutes=37)  # of the killer's last jobs
_FIRST_SERIAL = 1650000000000
_TICKETS = {
    48: "double-bit memory error",
    64: "row remap failed",
    74: "NVLink error",
    79: "fell off the bus",
    119: "GSP timed out",
}


@dataclass(frozen=True)
class Showcase:
    """Evidence alone. Nothing in it says which host is slow, or which kills jobs."""

    service_intervals: pl.DataFrame
    cards: pl.DataFrame
    events: pl.DataFrame
    attempts: pl.DataFrame
    readings: pl.DataFrame


def simulate_showcase(today: datetime) -> Showcase:
    fleet = simulate(SCENARIO, today)
    events = pl.concat([fleet.events, _lost_gpu(today)])
    is_ticket = pl.col("signal") == "reported"
    ticket = pl.format("GPU {}: {}", "gpu", pl.col("xid").replace_strict(_TICKETS, default=None))
    events = events.with_columns(detail=pl.when(is_ticket).then(ticket).otherwise("detail"))
    jobs = _jobs(fleet, events.filter(is_ticket))
    return Showcase(fleet.service_intervals, _cards(fleet.service_intervals), events, jobs, _hot_card(today))


def _cards(service_intervals: pl.DataFrame) -> pl.DataFrame:
    """Those of today. A serial ends in its host's number and its slot."""
    serving = service_intervals.filter(pl.col("in_service_until").is_null())
    slots = serving.join(pl.DataFrame({"index": range(GPUS)}), how="cross", maintain_order="left_right")
    serial = _FIRST_SERIAL + 100 * pl.col("host").str.extract("([0-9]+)$").cast(pl.Int64) + pl.col("index")
    return as_inventory_records(slots.select("host", "index", serial=serial, since="in_service_from"))


def _lost_gpu(today: datetime) -> pl.DataFrame:
    ticket = {"host": DOWN_HOST, "gpu": 3, "xid": 79, "category": "gpu_lost", "start": today - 3 * HOUR, "open": True}
    return as_events(pl.DataFrame([ticket | {"source": "simulation", "signal": "reported"}]))


def _hot_card(today: datetime) -> pl.DataFrame:
    """Its cooling has failed bit by bit over three days, and it idles for a part of each."""
    time, step = pl.col("time"), 2 * STEP
    speed = 0.9 - 0.55 * pl.int_range(pl.len()) / pl.len()
    rows = pl.datetime_range(today - 3 * DAY, today, step, eager=True).to_frame("time").with_columns(speed=speed)
    rows = rows.with_columns(since=time - step, clock=1980 * speed, temperature=97 - 15 * speed, power=650 * speed)
    same: dict[str, object] = {"host": SLOW_HOST, "slot": "5", "gpu": "5", "cause": Cause.THERMAL.value}
    same |= {"peers": "siblings", "peer_clock": 1980, "peer_temperature": 61, "peer_power": 650}
    rows = rows.with_columns(pl.lit(value).alias(name) for name, value in same.items())
    return as_readings(rows.filter(~time.dt.hour().is_between(3, 6)))


def _jobs(fleet: SimulatedFleet, failures: pl.DataFrame) -> pl.DataFrame:
    """Each shift deals the hosts that are up into jobs. A failure ends one, and so does the killer, with no trace."""
    random, jobs = np.random.default_rng(SCENARIO.seed), []
    for shifts_left in range(_SHIFTS, 0, -1):
        start = fleet.end - shifts_left * _SHIFT
        down = failures.filter(pl.col("start") <= start, pl.col("end").fill_null(fleet.end) > start)["host"]
        serving = fleet.service_intervals.filter(pl.col("in_service_from") <= start)["host"]
        hosts = [JOB_KILLER, *random.permutation(sorted({*serving} - {*down, JOB_KILLER})).tolist()]
        for first in range(0, len(hosts) - _JOB_HOSTS + 1, _JOB_HOSTS):
            job = {"start": start, "end": start + _SHIFT * random.uniform(0.8, 1), "state": "COMPLETED"}
            if not first and shifts_left <= _DEATHS:
                job |= {"end": start + _SURVIVES * shifts_left, "state": "FAILED"}
            jobs.append(job | {"team": hosts[first : first + _JOB_HOSTS]})
    planned = pl.DataFrame(jobs).with_row_index()
    stops = (
        planned.explode("team", empty_as_null=False)
        .join(failures.select(team="host", stop="start"), "team")
        .filter(pl.col("stop").is_between("start", "end"))
        .sort("stop")
        .unique("index", keep="first")
        .select("index", "stop", failed_host="team")
    )
    index = pl.col("index").cast(pl.Int64)
    attempts = planned.join(stops, "index", "left", maintain_order="left").with_columns(
        cluster=pl.lit("simulated"),
        job=DEAD_JOB + index - index.filter(pl.col("state") == "FAILED").last(),
        hosts=pl.Series(list(map(fold_hostlist, planned["team"].to_list()))),
        end=pl.coalesce("stop", "end").dt.truncate("1s"),
        state=pl.when(pl.col("stop").is_null()).then("state").otherwise(pl.lit("NODE_FAIL")),
        gpus=_JOB_HOSTS * GPUS,
    )
    return conform(attempts, ATTEMPTS)
