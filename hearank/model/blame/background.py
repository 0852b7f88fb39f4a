"""What kills jobs when no host is a killer. Each rate is a usual one, times factors that the jobs themselves give."""

import numpy as np
import polars as pl
import scipy

from hearank.core.arrays import Floats, Integers
from hearank.model.blame.jobs import Jobs
from hearank.model.blame.outages import SOON

# Deaths an hour by a job's own fault, from each age in hours on.
_AGES = np.array([0, 1 / 60, 5 / 60, 0.25, 1, 4, 16])
_BY_AGE = np.array([3, 0.5, 0.15, 0.04, 0.01, 0.005, 0.003])
# A factor is 1 until about this many deaths say otherwise.
_OF_THE_FLEET, _OF_A_TIME, _OF_ITS_KIN = 8, 3, {"user": 1, "name": 1, "hosts": 4}
A_BAD_DAY = 12  # hours each way from a death
_BAD_TIMES = 0.25, A_BAD_DAY
TOGETHER_MINUTES = 5  # each way from a death
_NO_COINCIDENCE = 0.001  # a chance
_HOSTS_APART = 1e4  # hours, so that all hosts' deaths can lie on one line


def own_faults(jobs: Jobs, unblamed: Floats) -> Floats:
    """For each attempt, its hourly rate of failing by its own fault. `unblamed` is the chance that no killer did."""
    deaths = unblamed * jobs["own_weight"] * jobs["failed"]
    hours = jobs["ended"] - jobs["began"]
    age = np.searchsorted(_AGES, hours, "right") - 1
    lived = np.clip(hours[:, None] - _AGES, 0, np.diff(_AGES, append=np.inf)) * jobs["weight"][:, None]
    by_age = _BY_AGE * (np.bincount(age, deaths, len(_AGES)) + _OF_THE_FLEET)
    by_age /= lived.sum(axis=0) * _BY_AGE + _OF_THE_FLEET
    expected = lived @ by_age
    by_size = _factors(np.log2(jobs["size"]).astype(int), deaths, expected, _OF_THE_FLEET)
    by_time = _bad_times(jobs, deaths, expected * by_size)
    # Some hosts serve rougher work than others, such as a debug queue. With no names, they stand for its users too.
    kin = jobs.attempts.select(pl.coalesce(name, "hosts").rank("dense").alias(name) for name in _OF_ITS_KIN)
    by_kin = np.max([_factors(of.to_numpy(), deaths, expected * by_size, _OF_ITS_KIN[of.name]) for of in kin], axis=0)
    # Both were fitted to the same deaths, so their product would count an excess twice.
    rates: Floats = by_age[age] * by_size * np.maximum(by_kin, by_time * np.minimum(by_kin, 1))
    return rates


def node_failures(jobs: Jobs, unblamed: Floats, hazard: Floats) -> tuple[Floats, Floats]:
    """The rate at which each attempt meets a NODE_FAIL, given its hosts' `hazard`, and the factor for a bad time."""
    deaths = unblamed * (jobs["died"] != jobs["failed"])
    expected = hazard * (jobs["ended"] - jobs["began"])
    level = _factors(np.zeros(len(deaths), int), deaths, expected, _OF_A_TIME)
    by_time = _bad_times(jobs, deaths, expected * level)
    return hazard * level * by_time, by_time


def died_together(jobs: Jobs) -> Integers:
    """For each death, how many jobs on other hosts died with it, or 0 if that day's deaths make it a coincidence.

    A cluster of a few large jobs never has deaths enough for a bad time. Young jobs die in bursts anyway.
    """
    ended, reach = jobs["ended"], TOGETHER_MINUTES / 60
    counts = jobs["died"].astype(bool) & (ended - jobs["began"] >= SOON)
    near, that_day, here = np.zeros((3, len(ended)), int)
    near[counts], that_day[counts] = _within(ended[counts], reach), _within(ended[counts], A_BAD_DAY)
    pairs = near[jobs.death] > 1
    death = jobs.death[pairs]
    np.maximum.at(here, death, _within(jobs.host[pairs] * _HOSTS_APART + ended[death], reach))
    others = near - np.maximum(here, counts)
    by_chance = scipy.special.gammainc(others, (that_day - near + 1) * reach / A_BAD_DAY)  # Poisson's tail
    return np.where(by_chance < _NO_COINCIDENCE, others, 0)


def _within(times: Floats, reach: float) -> Integers:
    in_order = np.sort(times)
    return np.searchsorted(in_order, times + reach, "right") - np.searchsorted(in_order, times - reach)


def _factors(group: Integers, deaths: Floats, expected: Floats, doubt: float) -> Floats:
    """How much more the others of each attempt's group died than was expected."""
    factors: Floats = (np.bincount(group, deaths)[group] - deaths + doubt) / (
        np.bincount(group, expected)[group] + doubt
    )
    return factors


def _bad_times(jobs: Jobs, deaths: Floats, expected: Floats) -> Floats:
    """The same for what ended at about the same time, anywhere. A good time makes no death more telling."""
    order = np.argsort(jobs["ended"], kind="stable")
    ends, died, due = jobs["ended"][order], *(np.append(0, each[order].cumsum()) for each in (deaths, expected))
    factors = np.ones(len(ends))
    for reach in _BAD_TIMES:
        first, last = np.searchsorted(ends, ends - reach), np.searchsorted(ends, ends + reach, "right")
        others = died[last] - died[first] - deaths[order]
        factors[order] = np.maximum(factors[order], (others + _OF_A_TIME) / (due[last] - due[first] + _OF_A_TIME))
    return factors
