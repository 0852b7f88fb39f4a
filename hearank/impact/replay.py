"""Running a job through recorded failures, on hosts chosen by what was known at the time. Times are in seconds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hearank.core.arrays import Floats, Integers
from hearank.impact.ettr import Recovery
from hearank.impact.tor import TimeSpent, mixed


@dataclass(frozen=True)
class Record:
    """Each change in a host's state, in order of time. Hosts are numbered from 0."""

    gpus: Integers  # by host; the rest are by change
    time: Floats
    host: Integers
    service_intervals: Integers  # 1 as a service interval begins, and -1 as it ends
    outages: Integers  # 1 as the host fails, and -1 as it is repaired


@dataclass(frozen=True)
class Run:
    spent: TimeSpent
    stops: int
    first_hosts: Integers


def replay_job(
    record: Record, lists: Sequence[tuple[float, Floats]], end: float, gpus: int, job: Recovery, interval: float
) -> Run:
    """Run from the first list's time until `end`. A list gives each host a finite priority, and the lowest go first.

    A failure stops the job, which replaces the host from the newest list and resumes from its last checkpoint.
    A host that leaves service without failing is planned work, and is replaced at no cost if another is free.
    """
    start = lists[0][0]
    fleet = _Fleet(record, start, lists[0][1])
    since = start if fleet.fill(gpus) else None  # when the job last came to have all its hosts
    first_hosts = np.flatnonzero(fleet.held)
    lives, stops, later_lists = [], 0, list(lists[1:])
    while (time := fleet.next_concern(end, waiting=since is None)) < end:
        while later_lists and later_lists[0][0] <= time:
            fleet.take_list(*later_lists.pop(0))
        struck = fleet.advance(time, "right")
        complete = fleet.fill(gpus)
        if since is not None and (struck or not complete):
            lives.append(_life(time - since, job, interval, failed=struck))
            since, stops = None, stops + 1
        if since is None and complete:
            since = time
    if since is not None:
        lives.append(_life(end - since, job, interval, failed=False))
    waiting = TimeSpent(repair=max(end - start - sum(life.total for life in lives), 0))
    return Run(mixed((1, part) for part in [waiting, *lives]), stops, first_hosts)


class _Fleet:
    """The hosts' state. Changes that do not touch the job are let happen in bulk, with the next one that does."""

    def __init__(self, record: Record, start: float, priority: Floats) -> None:
        self._record, self._priority = record, priority.copy()
        self._happened, hosts = int(np.searchsorted(record.time, start)), len(record.gpus)
        past = slice(self._happened)
        self._service_intervals = np.bincount(record.host[past], record.service_intervals[past], hosts)
        self._outages = np.bincount(record.host[past], record.outages[past], hosts)
        self._usable = (self._service_intervals > 0) & (self._outages == 0)
        self.held = np.zeros(hosts, dtype=bool)
        self._held_gpus = 0

    def next_concern(self, end: float, *, waiting: bool) -> float:
        """When a host of the job next changes, or any host if the job is waiting for one. At the latest, `end`."""
        coming = slice(self._happened, np.searchsorted(self._record.time, end))
        concerns = np.flatnonzero(self.held[self._record.host[coming]] | waiting)
        return float(self._record.time[coming][concerns[0]]) if len(concerns) else end

    def take_list(self, time: float, priority: Floats) -> None:
        self.advance(time, "left")
        self._priority = priority.copy()

    def advance(self, time: float, side: Literal["left", "right"]) -> bool:
        """Let the changes before `time` happen, and for "right" those at it. Says whether a failure struck the job."""
        changes = slice(self._happened, int(np.searchsorted(self._record.time, time, side)))
        self._happened, hosts = changes.stop, self._record.host[changes]
        np.add.at(self._service_intervals, hosts, self._record.service_intervals[changes])
        np.add.at(self._outages, hosts, self._record.outages[changes])
        self._usable[hosts] = (self._service_intervals[hosts] > 0) & (self._outages[hosts] == 0)
        failed = hosts[self._record.outages[changes] > 0]
        struck = bool(self.held[failed].any())
        self._priority[failed] = np.finfo(float).max  # a last resort, until a list has taken the failure in
        gone = np.union1d(failed, hosts[~self._usable[hosts]])
        self._held_gpus -= int(self._record.gpus[gone] @ self.held[gone])
        self.held[gone] = False
        return struck

    def fill(self, gpus: int) -> bool:
        """Take the best free hosts until the job has its GPUs, and say whether it has."""
        if (missing := gpus - self._held_gpus) > 0:
            free = np.flatnonzero(self._usable & ~self.held)
            if missing < len(free):  # no more hosts than GPUs can be needed, so only those are sorted
                free = free[np.argpartition(self._priority[free], missing)[:missing]]
            free = free[np.argsort(self._priority[free])]
            taken = free[: np.searchsorted(self._record.gpus[free].cumsum(), missing) + 1]
            self.held[taken] = True
            self._held_gpus += self._record.gpus[taken].sum()
        return self._held_gpus >= gpus


def _life(seconds: float, job: Recovery, interval: float, *, failed: bool) -> TimeSpent:
    """From having all its hosts until it stops. An orderly stop ends with a save."""
    running = max(seconds - job.queue - job.restart, 0)
    checkpoints, rest = divmod(running, interval + job.save) if interval else (0, 0)
    saving = checkpoints * job.save + (0 if failed else min(rest, job.save))
    rolled_back = rest if failed else 0
    kept = max(running - saving - rolled_back, 0)
    slowed = min(kept, job.slow_recovery) * (1 - job.recovery_speed)
    return TimeSpent(kept - slowed, slowed, saving, rolled_back, repair=seconds - running)
