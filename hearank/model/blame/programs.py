"""A program with a bug is a host's rival: it too kills for a spell, but wherever it runs.

If a user asks for one host, or is handed it again and again, the two explain the same deaths. The host then gains only
by other programs' deaths on it, and by this one's jobs that lived elsewhere meanwhile.

Some rivals can never be ruled out: a bug in only those of a user's jobs that ask for the host, and an outage in which
no other host was tried. So deaths that are all one user's, or all in a row, leave a doubt however many they are.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
import scipy

from hearank.core.arrays import Flags, Floats, Integers
from hearank.model.blame.jobs import Jobs
from hearank.model.blame.outages import SOON

# Each of these may be one program. With no names, only its hosts tell it from its user's other jobs.
_KINS = ("user", pl.coalesce("name", "hosts")), ("user", "size"), ("user",)
_IN_A_MONTH, _JUST_THEN = 0.5, 0.01  # a program's chance of a spell
_PINNED = 1.25  # how much likelier it is that a bug asks for a host than that the host is a killer
_AT_MOST = 4  # the odds on a host against a rival that cannot be ruled out
_FEW = 1 / 8  # of a job's hosts. If no more were in all of its deaths, the others changed while these were asked for
_RETRIED_WITHIN = 1  # hours
_IN_ITS_SPELL = 0.1  # of the chance that a host killed the likeliest of its victims


@dataclass(frozen=True, eq=False)
class Programs:
    """Each attempt has a place for each kin. A program's places are side by side, in order of start."""

    jobs: Jobs
    places: Integers  # by kin and attempt
    # By place: its program, and the ends of the unbroken run of that program's failures that it is in.
    program: Integers
    first: Integers
    after: Integers
    hours_before: Floats
    failures_before: Integers
    failures: Integers  # their attempts, in order of place
    # Each host's attempts in order, as `host * attempts + attempt`.
    runs: Integers
    hours_before_run: Floats
    causes: Integers  # by kind and attempt: a number for each rival that cannot be ruled out, or -1

    @classmethod
    def of(cls, jobs: Jobs) -> Self:
        count, hours = jobs.attempts.height, (jobs["ended"] - jobs["began"]) * jobs["weight"]
        kins = [jobs.attempts.select(pl.struct(kin).rank("dense").cast(int)).to_series().to_numpy() for kin in _KINS]
        numbers = np.concatenate([kin + turn * count for turn, kin in enumerate(kins)])
        order = np.argsort(numbers, kind="stable")
        program, attempt = numbers[order], order % count
        failed = jobs["failed"][attempt].astype(bool)
        run = np.cumsum(np.diff(2 * program + failed, prepend=0) != 0)
        by_host = jobs.ran_on.tocsc()
        return cls(
            jobs,
            np.argsort(order).reshape(-1, count),
            program,
            np.searchsorted(run, run),
            np.searchsorted(run, run, "right"),
            _before(hours[attempt]),
            np.append(0, failed.cumsum()),
            attempt[failed],
            np.repeat(np.arange(len(jobs.hosts)) * count, np.diff(by_host.indptr)) + by_host.indices,
            _before(hours[by_host.indices]),
            _causes(jobs),
        )

    def ceilings(
        self, pairs: Integers, its_own: Floats, rates: Floats, other: Floats, prior: Floats
    ) -> tuple[Floats, Floats]:
        """For each host, the log of its odds against the likeliest program, and the chance that the `causes` leave it.

        `pairs` are some of the hosts of deaths, and `its_own` the chance that each killed it, if it is a killer.
        """
        jobs, ceilings, most = self.jobs, np.full(len(prior), np.inf), np.zeros(len(prior))
        np.maximum.at(most, jobs.host[pairs], its_own)
        pairs = pairs[its_own >= _IN_ITS_SPELL * most[jobs.host[pairs]]]
        death, host, weight = jobs.death[pairs], jobs.host[pairs], jobs["weight"]
        failed, surest = jobs["failed"][death].astype(bool), np.ones(len(prior))

        def likelier(deaths: Integers) -> Floats:
            return weight[deaths, None] * np.log1p(rates / other[deaths, None])

        def log_factor(of_deaths: Floats, hours: Floats) -> Floats:
            factors: Floats = np.logaddexp.reduce(of_deaths - hours[:, None] * rates, axis=1) - np.log(len(rates))
            return factors

        # Each is taken to have killed from the first of its deaths to the last.
        hosts, firsts = np.unique(host, return_index=True)
        by_host, lasts = np.zeros((len(prior), len(rates))), np.zeros(len(prior), int)
        np.add.at(by_host, host, likelier(death))
        np.maximum.at(lasts, host, death)
        spells = np.searchsorted(self.runs, hosts * len(other) + np.array([death[firsts], lasts[hosts] + 1]))
        as_host = log_factor(by_host[hosts], _between(self.hours_before_run, spells))

        def on_host(cases: _Cases) -> tuple[Floats, Floats]:
            return cases.sum(likelier(cases.death)), cases.sum(((jobs["ended"] - jobs["began"]) * weight)[cases.death])

        def against(cases: _Cases, as_rival: Floats) -> Floats:
            return as_host[np.searchsorted(hosts, cases.host)] - as_rival

        death, host = death[failed], host[failed]
        if cases := _Cases.of(death, host, self.causes[:, death], self.causes[:, death]):
            chance = scipy.special.expit(against(cases, log_factor(*on_host(cases))) + np.log(_AT_MOST))
            np.minimum.at(surest, cases.host, chance)
        if not (cases := _Cases.of(death, host, self.program[self.places[:, death]], self.places[:, death])):
            return ceilings, surest

        spells = np.array([self.first[cases.place[cases.starts]], self.after[cases.place[cases.lasts]]])
        deaths = _between(_before(likelier(self.failures)), self.failures_before[spells])
        hours = _between(self.hours_before, spells)
        there = on_host(cases)
        # What the program did elsewhere needs a bug even if the host is a killer.
        elsewhere = np.logaddexp(0, np.log(_JUST_THEN) + log_factor(deaths - there[0], hours - there[1]))
        as_bug = log_factor(deaths, hours) - elsewhere
        as_bug = np.where(cases.are_retries(jobs), np.maximum(as_bug, log_factor(*there)), as_bug)

        alike = cases.count_alike()
        is_pinned = alike <= _FEW * jobs["size"][cases.death[cases.starts]]
        beforehand = _PINNED * alike + np.where(is_pinned, 0, _IN_A_MONTH / prior[cases.host])
        np.minimum.at(ceilings, cases.host, against(cases, as_bug) - np.log(beforehand))
        return ceilings, surest


def _causes(jobs: Jobs) -> Integers:
    """Where one user runs all jobs, as a service account does, that says no more than where none is known."""
    user, streak = pl.col("user"), pl.col("streak")
    kinds = (
        pl.when(user.n_unique() > 1).then(user),
        pl.col("name"),
        pl.struct(streak, "hosts"),
        pl.when(pl.col("ended") - pl.col("began") < SOON).then(streak),
    )
    numbers = (kind.rank("dense").cast(int) * len(kinds) + turn for turn, kind in enumerate(kinds))
    return np.array([jobs.attempts.select(number.fill_null(-1)).to_series().to_numpy() for number in numbers])


@dataclass(frozen=True, eq=False)
class _Cases:
    """A case is a host and a rival that failed on it more than once. Its failures are side by side, in order."""

    death: Integers
    place: Integers
    # By case.
    starts: Integers
    lasts: Integers
    host: Integers

    @classmethod
    def of(cls, death: Integers, host: Integers, rivals: Integers, places: Integers) -> Self | None:
        """`rivals` and their `places` are by kind and failure."""
        (death, host), rival, place = np.tile([death, host], len(rivals)), rivals.ravel(), places.ravel()
        _, case, counts = np.unique(rival * (host.max(initial=0) + 1) + host, return_inverse=True, return_counts=True)
        order = np.argsort(case, kind="stable")
        order = order[(counts[case[order]] > 1) & (rival[order] >= 0)]
        if not len(order):
            return None
        starts = np.flatnonzero(np.diff(case[order], prepend=-1))
        return cls(death[order], place[order], starts, np.append(starts[1:], len(order)) - 1, host[order][starts])

    def sum(self, values: Floats | Flags) -> Floats:
        return np.add.reduceat(values, self.starts, dtype=float)

    def are_retries(self, jobs: Jobs) -> Flags:
        """One job may have a bug that its namesakes lack. Most of its tries then follow each other."""
        earlier, later = np.roll(self.death, 1), self.death
        waited = jobs["began"][later] - jobs["ended"][earlier]
        follows = (np.diff(self.place, prepend=0) == 1) | (waited < _RETRIED_WITHIN)
        follows &= (jobs["size"][later] == jobs["size"][earlier]) & ~jobs["queued"][later].astype(bool)
        follows[self.starts] = False
        return 2 * self.sum(follows) >= self.lasts - self.starts

    def count_alike(self) -> Integers:
        """How many hosts have the same failures. A sum of numbers that are drawn for those stands for them."""
        drawn = np.random.default_rng(0).random(self.place.max() + 1)
        _, alike, counts = np.unique(self.sum(drawn[self.place]), return_inverse=True, return_counts=True)
        return counts[alike]


def _before(values: Floats) -> Floats:
    return np.insert(values.cumsum(axis=0), 0, 0, axis=0)


def _between(before: Floats, ends: Integers) -> Floats:
    sums: Floats = before[ends[1]] - before[ends[0]]
    return sums
