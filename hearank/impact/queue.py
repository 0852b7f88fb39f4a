"""Running a queue of jobs through recorded failures. Times are in seconds, and sizes in hosts.

Jobs start in order of arrival, and a later one may go first if that does not delay the oldest (EASY backfilling).
Each gets the fewest domains that the free hosts allow. Which of those it gets is what the policies differ in.
"""

import math
from bisect import insort
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hearank.core.arrays import Flags, Floats, Integers
from hearank.impact.packing import tightest_hosts
from hearank.impact.replay import Record

# Among placements of equal risk, the fullest domains go first, which leaves the empty ones to large jobs.
_BEST_FIT, _ANY_HOST = 1e-4, 1e-9


@dataclass(frozen=True)
class QueuedJob:
    arrival: float
    hosts: int
    seconds: float  # that it runs for if nothing fails, with its saves
    cycle: float  # from one checkpoint to the next
    wants: int  # 1 for the safest hosts, -1 for the riskiest, and 0 for any


@dataclass(frozen=True)
class Attempt:
    job: QueuedJob
    start: float
    end: float
    domains: int
    stopped: bool
    lost_gpu_seconds: float


@dataclass(frozen=True)
class _Waiting:
    job: QueuedJob
    left: float  # of its seconds
    restart: float = 0


@dataclass(frozen=True)
class _Running:
    was: _Waiting
    hosts: Integers
    start: float
    end: float


@dataclass
class _Cluster:
    record: Record
    domains: Integers
    restart: float
    tie_breaks: Floats
    risks: Floats
    service_intervals: Integers  # that are open, by host
    outages: Integers
    busy: Flags
    queue: list[_Waiting] = field(default_factory=list)  # by arrival
    running: list[_Running] = field(default_factory=list)  # by end
    attempts: list[Attempt] = field(default_factory=list)


def replay_queue(
    record: Record,
    domains: Integers,
    jobs: Sequence[QueuedJob],
    lists: Sequence[tuple[float, Floats]],
    end: float,
    restart: float,
    chance: np.random.Generator,
) -> list[Attempt]:
    """Run from the first list's time, with the cluster empty, until `end`. A list gives each host a risk of 0 or more.

    A failure stops its host's job, which keeps its place in the queue and resumes from its last checkpoint.
    A host that leaves service without failing first finishes its job.
    """
    hosts, happened = len(record.gpus), int(record.time.searchsorted(lists[0][0]))
    service_intervals, outages = (
        np.bincount(record.host[:happened], of[:happened], hosts) for of in (record.service_intervals, record.outages)
    )
    tie_breaks = _ANY_HOST * chance.random(hosts)
    cluster = _Cluster(
        record, domains, restart, tie_breaks, np.zeros(hosts), service_intervals, outages, np.zeros(hosts, bool)
    )
    arrivals, coming_lists = sorted(jobs, key=lambda job: -job.arrival), list(lists[::-1])
    while True:
        time = min(
            arrivals[-1].arrival if arrivals else end,
            cluster.running[0].end if cluster.running else end,
            record.time[happened] if happened < len(record.time) else end,
        )
        if time >= end:
            break
        while coming_lists and coming_lists[-1][0] <= time:
            risks = coming_lists.pop()[1]
            cluster.risks = risks / (risks.mean() or 1)
        while cluster.running and cluster.running[0].end <= time:
            _finish(cluster, cluster.running.pop(0), time)
        changes = slice(happened, happened := int(record.time.searchsorted(time, "right")))
        _let_happen(cluster, changes, time)
        while arrivals and arrivals[-1].arrival <= time:
            job = arrivals.pop()
            cluster.queue.append(_Waiting(job, job.seconds))
        _start_what_fits(cluster, time)
    for run in cluster.running:
        _finish(cluster, run, end)
    return cluster.attempts + [Attempt(waiting.job, end, end, 0, False, 0) for waiting in cluster.queue]


def _let_happen(cluster: _Cluster, changes: slice, time: float) -> None:
    record = cluster.record
    np.add.at(cluster.service_intervals, record.host[changes], record.service_intervals[changes])
    np.add.at(cluster.outages, record.host[changes], record.outages[changes])
    for host in record.host[changes][record.outages[changes] > 0]:
        cluster.risks[host] = cluster.risks.max()  # until a list has taken the failure in
        if cluster.busy[host]:
            at = next(at for at, run in enumerate(cluster.running) if host in run.hosts)
            _stop(cluster, cluster.running.pop(at), time)


def _stop(cluster: _Cluster, run: _Running, time: float) -> None:
    job, worked = run.was.job, max(time - run.start - run.was.restart, 0)
    rolled_back = worked % job.cycle
    _finish(cluster, run, time, rolled_back)
    again = _Waiting(job, run.was.left - worked + rolled_back, cluster.restart)
    insort(cluster.queue, again, key=lambda waiting: waiting.job.arrival)


def _finish(cluster: _Cluster, run: _Running, time: float, rolled_back: float | None = None) -> None:
    """`rolled_back` is None unless a failure stopped it."""
    cluster.busy[run.hosts] = False
    lost = min(run.was.restart, time - run.start) + (rolled_back or 0)
    gpus, domains = int(cluster.record.gpus[run.hosts].sum()), len(np.unique(cluster.domains[run.hosts]))
    cluster.attempts.append(Attempt(run.was.job, run.start, time, domains, rolled_back is not None, gpus * lost))


def _start_what_fits(cluster: _Cluster, time: float) -> None:
    is_free = (cluster.service_intervals > 0) & (cluster.outages == 0) & ~cluster.busy
    free, left_waiting = int(is_free.sum()), list[_Waiting]()
    reserved_from, to_spare = math.inf, 0
    for waiting in cluster.queue:
        size, end = waiting.job.hosts, time + waiting.restart + waiting.left
        if size > free or (end > reserved_from and size > to_spare):
            if not left_waiting:
                reserved_from, to_spare = _reservation(cluster.running, free, size)
            left_waiting.append(waiting)
            continue
        hosts = _choose(cluster, np.flatnonzero(is_free), waiting.job)
        cluster.busy[hosts], is_free[hosts] = True, False
        free, to_spare = free - size, to_spare - size * (end > reserved_from)
        insort(cluster.running, _Running(waiting, hosts, time, end), key=lambda run: run.end)
    cluster.queue = left_waiting


def _reservation(running: Sequence[_Running], free: int, size: int) -> tuple[float, int]:
    """When a job of this size can start, and how many hosts will then be left over."""
    for run in running:
        if (free := free + len(run.hosts)) >= size:
            return run.end, free - size
    return math.inf, 0  # it waits for repairs


def _choose(cluster: _Cluster, free: Integers, job: QueuedJob) -> Integers:
    domains, risks = cluster.domains[free], job.wants * cluster.risks[free]
    room = np.bincount(domains)[domains]
    costs = risks - risks.min() + _BEST_FIT * room / room.max() + cluster.tie_breaks[free]
    return free[tightest_hosts(costs, np.ones_like(free), [domains], job.hosts)]
