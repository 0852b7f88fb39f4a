"""Simulated fleets whose hosts crash, are rebooted and scaled in, and lose their exporters, as a server scrapes them.

It says how fleets behave, and knows nothing of how hearank judges that. The rates are assumptions.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

MINUTE, HOUR, DAY = 60, 3600, 86400
RACK = 16


@dataclass(frozen=True)
class Habits:
    hosts: int = 1000
    days: int = 28
    scrape: int = 30  # seconds
    allocated: float = 0.9  # the share of the time in which a host has a job
    boot: int = 6 * MINUTE  # how long a reboot takes, as a rule
    crashes: float = 0.003  # a host and day, under load. A quarter of that when idle, and ten times for 2% of hosts
    cordons: bool = True  # whether the server shows them
    elastic: float = 0.0  # the share of hosts that are turned off when they have been idle for 10 minutes
    # Each of these comes this often in 28 days.
    rolling_reboots: int = 1  # that cordon each host first
    careless_reboots: int = 1  # rolling ones that neither cordon nor wait
    rollouts: int = 4  # of the GPU exporter: at once, or in waves
    rack_losses: int = 2  # of power, and as many of the network
    server_outages: int = 1


FLEETS = {
    "Kubernetes, training": Habits(),
    "Cloud, autoscaled": Habits(allocated=0.7, boot=100, elastic=0.6, scrape=15),
    "Bare metal, no cordons shown": Habits(allocated=0.8, cordons=False, elastic=0.2, scrape=60),
}


class Stop(NamedTuple):
    """A time for which a host, or something that shows it, is away."""

    start: float
    length: float
    why: str
    what: str = "host"  # or `exporter`, or `network`
    notice: float = 0  # for how long it had been cordoned, or broken


class Scraped(NamedTuple):
    """One host, at each of its `times`."""

    times: np.ndarray
    load: np.ndarray  # NaN where the GPU exporter gave nothing
    booted: np.ndarray  # NaN where node-exporter gave nothing
    cordoned: np.ndarray
    blind: list[tuple[float, float]]  # when the server was down
    xids: list[float]  # when a GPU fell off the bus
    crashes: list[tuple[float, float, bool]]  # the truth: from when, until when, and whether a job used its GPUs


def simulate(habits, seed):
    """Each host's `Scraped`, with times in seconds from the beginning."""
    random = np.random.default_rng(seed)
    planned, blind = _fleet_stops(habits, random)
    for host in range(habits.hosts):
        yield _scrape(habits, planned[host], blind, random)


def _fleet_stops(habits, random):
    stops, end = defaultdict(list), habits.days * DAY

    def moments(count):
        return random.uniform(2 * HOUR, end - 6 * HOUR, int(np.ceil(count * habits.days / 28)))

    def batches(share, hosts):
        size = max(1, round(share * habits.hosts))
        return [hosts[first : first + size] for first in range(0, len(hosts), size)]

    everyone = random.permutation(habits.hosts)
    for time in moments(habits.rolling_reboots):
        for batch in batches(random.choice([0.01, 0.05]), everyone):
            for host in batch:  # a drain takes its time, and ends the jobs
                drain = random.uniform(MINUTE, 15 * MINUTE)
                stops[host].append(Stop(time + drain, _reboot(habits, random), "drained", notice=drain))
            time += 20 * MINUTE + habits.boot
    for time in moments(habits.careless_reboots):
        # One rack a host at a time, or a quarter of the fleet in batches. Each waits for the one before to be back.
        rack = RACK * random.integers(habits.hosts // RACK) + np.arange(RACK)
        for batch in batches(0, rack) if random.random() < 0.5 else batches(0.01, everyone[: habits.hosts // 4]):
            lengths = [_reboot(habits, random) for _ in batch]
            for host, length in zip(batch, lengths, strict=True):
                stops[host].append(Stop(time + random.uniform(0, 10), length, "rebooted"))
            time += max(lengths) + random.uniform(20, 3 * MINUTE)
    for time in moments(habits.rollouts):
        began, pull = time, random.uniform(30, 6 * MINUTE)
        for batch in batches(random.choice([0.1, 0.25, 1]), everyone):
            for host in batch:
                stops[host].append(Stop(time + random.uniform(0, 20), pull * random.uniform(0.7, 1.3), "", "exporter"))
            time += 1.5 * pull
        stops[random.choice(everyone)].append(Stop(random.uniform(began, time), _repair(habits, random), "crash"))
    for what in ("host", "network"):
        for time in moments(habits.rack_losses):
            length = random.uniform(5 * MINUTE, 3 * HOUR)
            for host in RACK * random.integers(habits.hosts // RACK) + np.arange(RACK):
                stops[host].append(Stop(time, length + (what == "host") * random.uniform(0, 10 * MINUTE), "rack", what))
    return stops, [(time, time + random.uniform(5 * MINUTE, HOUR)) for time in moments(habits.server_outages)]


def _reboot(habits, random):
    return habits.boot * random.lognormal(0, 0.2)


def _repair(habits, random):
    """A kernel that panics reboots itself. One that hangs waits for a power cycle, and some hosts for parts."""
    waits = 0, random.lognormal(np.log(45 * MINUTE), 1), random.uniform(DAY, 4 * DAY)
    return _reboot(habits, random) + random.choice(waits, p=[0.5, 0.4, 0.1])


def _jobs(habits, random):
    """The `start`, `end` and load of each. One in ten hardly uses its GPUs, and none does while it starts."""
    count = 20 * habits.days
    lengths = random.lognormal(np.log(3 * HOUR), 1, count)
    pauses = random.exponential(lengths.mean() * (1 / habits.allocated - 1), count)
    ends = np.cumsum(lengths + pauses) - DAY
    light = random.random(count) < 0.1
    return ends - lengths, ends, np.where(light, random.uniform(0, 0.15, count), random.uniform(0.5, 1, count))


def _own_stops(habits, starts, ends, load_at, random):
    def moments(rate):
        return random.uniform(HOUR, habits.days * DAY, random.poisson(rate * habits.days))

    for time in moments(habits.crashes * (10 if random.random() < 0.02 else 1)):
        if load_at(time) >= 0.5 or random.random() < 0.25:
            yield Stop(time, _repair(habits, random), "crash")
    for time in moments(0.002):  # someone reboots one host: after a drain, when it is idle, or regardless
        way, idle = random.choice(3, p=[0.7, 0.27, 0.03]), ends[ends.searchsorted(time) % len(ends)]
        notice = random.uniform(MINUTE, HOUR) * (way == 0)
        when = idle + random.uniform(MINUTE, 30 * MINUTE) if way == 1 else time
        yield Stop(when, _reboot(habits, random), "drained" if notice else "idle" if way else "", notice=notice)
    for time in moments(0.001):  # a GPU is lost, and its load stays as it was until someone reboots the host
        broken = random.lognormal(np.log(3 * HOUR), 1)
        yield Stop(time + broken, _reboot(habits, random), "mended", notice=broken)
    for time in moments(0.01):
        yield Stop(time, random.lognormal(np.log(2 * MINUTE), 1.5), "", random.choice(["exporter", "network"]))
    if random.random() < habits.elastic:
        for idle, wanted in zip(ends[:-1] + 10 * MINUTE, starts[1:], strict=True):
            if wanted - idle > habits.boot and idle > HOUR:
                yield Stop(idle, wanted - idle, "scaled in", notice=random.uniform(10, 90))


def _scrape(habits, stops, blind, random):
    times = np.arange(random.uniform(0, habits.scrape), habits.days * DAY, habits.scrape)
    starts, ends, loads = _jobs(habits, random)

    def load_at(time):
        job = starts.searchsorted(time) - 1
        return np.where((time < ends[job]) & (time > starts[job] + 2 * MINUTE) & (job >= 0), loads[job], 0)

    def during(start, end):
        return slice(*times.searchsorted([start, end]))

    load = load_at(times) * (random.random(len(times)) > 0.05)  # checkpoints
    booted, cordoned = np.full(len(times), -random.uniform(DAY, 90 * DAY)), np.zeros(len(times), bool)
    gpu_gone, node_gone = random.random((2, len(times))) < 0.005  # missed scrapes
    xids, crashes, up_from = [], [], 0
    for start, length, why, what, notice in sorted([*stops, *_own_stops(habits, starts, ends, load_at, random)]):
        end = start + length
        if what != "host":
            gpu_gone[during(start, end)] = True
            node_gone[during(start, end)] |= what == "network"
            continue
        if start - notice < up_from or start > times[-1]:
            continue
        if why == "crash":
            crashes.append((start, end, bool(load_at(start))))
        elif why == "mended":
            xids.append(start - notice)
            load[during(start - notice, start)] = load_at(start - notice)
        elif why == "idle":  # whoever waits for that starts no job meanwhile
            load[during(ends[ends.searchsorted(start) - 1], start)] = 0
        elif notice:
            cordoned[during(start - notice, end + MINUTE)] = habits.cordons
            load[during(start - notice * random.uniform(0.2, 0.9), start)] = 0
        # The kernel starts before node-exporter does, and that before the GPU exporter, which needs the driver.
        node_back = end - random.uniform(0, min(2 * MINUTE, habits.boot / 3))
        booted[during(start, np.inf)] = node_back - random.uniform(10, min(MINUTE, habits.boot / 4))
        gpu_gone[during(start, end)] = node_gone[during(start, node_back)] = True
        load[during(end, end + random.uniform(2 * MINUTE, 20 * MINUTE))] = 0
        up_from = end
    for start, end in blind:
        gpu_gone[during(start, end)] = node_gone[during(start, end)] = True
    load[gpu_gone], booted[node_gone] = np.nan, np.nan
    return Scraped(times, load, booted.round(), cordoned, blind, xids, crashes)
