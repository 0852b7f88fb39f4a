"""Which hosts kill jobs. A host is sound, but for a spell in which it kills whatever runs on it at some steady rate.

A death on it is then likelier by `1 + rate / other`, where `other` is the rate of all other causes, and each hour that
it works is less likely by `exp(-rate)`. A host's odds sum that over all rates and spells.

Hosts that were in the same deaths are rivals, since one killer is enough. So killers are sought in layers: each layer
has at most one from any group of rivals, and counts what the other layers kill among the other causes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from hearank.core.arrays import Flags, Floats, Integers
from hearank.model.blame.jobs import Jobs
from hearank.model.blame.programs import Programs

RATES = np.geomspace(1 / 72, 60, 8)  # kills an hour of work, each as likely as the next
HALF_LIFE_DAYS = 14  # of a spell
# A spell begins and ends at one of these hours from now.
EDGES = -24 * np.array([30, 25, 21, 17, 14, 11, 9, 7, 5.5, 4, 3, 2, 1.5, 1, 0.5, 0.25, 0.1, 0])
_STEPS = np.diff(EDGES)
_MEAN_SPELL = 24 * HALF_LIFE_DAYS / np.log(2)
_BEGINS = np.append(_STEPS[0] + _MEAN_SPELL, _STEPS[1:]) / (_STEPS.sum() + _MEAN_SPELL) / len(RATES)
FAINT = 0.001  # a chance
PROMISING = 5  # a Bayes factor
_CLEARED = 0.1
_MOST_LAYERS = 6
_ITS_OWN = 0.9  # of its deaths must have no likelier host, for a host to lead a group


@dataclass(frozen=True, eq=False)
class Killers:
    ever: Floats  # each host's chance of having had a spell
    now: Floats  # by host and rate, that of being in one
    kills: Floats  # for each host of each death, the chance that it killed it in one
    rate: Floats  # by attempt, the rate at which they all killed when it died
    alone: Floats  # each host's chance, were it no one's rival
    or_a_bug: Floats  # the chance that one program's bug, or an outage, was behind a host's deaths instead

    @classmethod
    def together(cls, layers: Sequence[Self]) -> Self:
        ever, now, kills, *rest = (np.sum([vars(one)[name] for one in layers], 0) for name in vars(layers[0]))
        return cls(
            np.minimum(ever, 1), now / np.maximum(now.sum(axis=1, keepdims=True), 1), np.minimum(kills, 1), *rest
        )


@dataclass(frozen=True, eq=False)
class Search:
    jobs: Jobs
    programs: Programs
    worked: Floats  # hours, by step and host
    repaired: Flags  # by step and host

    @classmethod
    def of(cls, jobs: Jobs, repaired: Flags) -> Self:
        within = np.diff(np.clip(EDGES, jobs["began"][:, None], jobs["ended"][:, None]))
        return cls(jobs, Programs.of(jobs), (jobs.ran_on.T @ (within * jobs["weight"][:, None])).T, repaired)

    def refined(self, layers: list[Killers], among: Flags, other: Floats, prior: Floats) -> list[Killers]:
        """Each layer sought again, given the rest, and then as many more as hold a probable killer.

        A host that the rest explain away is struck from `among`, or it would come back when they are sought again.
        """
        done, left = list[Killers](), list(layers)
        while len(done) < _MOST_LAYERS:
            rest = *done, *left[1:]
            # In two layers, a killer would explain itself away in both.
            is_new = sum((each.ever for each in rest), np.zeros(len(prior))) < 0.5
            layer = self.layer(among & is_new, sum((each.rate for each in rest), other), prior, only_probable=True)
            if left:
                among &= (left[0].ever < 0.5) | (layer.alone > _CLEARED)
            if layer.ever.any():
                # Were it to claim only what the rest leave it, a sound host that ran beside it could keep their share.
                done.append(replace(layer, rate=self.layer(layer.ever > FAINT, other, prior).rate))
            elif not left:
                break
            left = left[1:]
        return done

    def layer(self, among: Flags, other: Floats, prior: Floats, *, only_probable: bool = False) -> Killers:
        """`among` and `prior` are by host, and `other` by attempt."""
        jobs, pairs = self.jobs, np.flatnonzero(among[self.jobs.host])
        ever, now, kills = np.zeros(len(prior)), np.zeros((len(prior), len(RATES))), np.zeros(len(jobs.host))
        if not len(pairs):
            return Killers(ever, now, kills, np.zeros(len(other)), ever, ever)
        (hosts, host), death = np.unique(jobs.host[pairs], return_inverse=True), jobs.death[pairs]
        step, weight, ratios = step_of(jobs["ended"])[death], jobs["weight"][death], RATES / other[death, None]
        evidence = -self.worked[:, hosts, None] * RATES
        np.add.at(evidence, (step, host), weight[:, None] * np.log1p(ratios))
        log_factors, states = _spells(evidence, self.repaired[:, hosts])
        at_death = states[step, host]
        its_own = (at_death * ratios / (1 + ratios)).sum(axis=1)
        promises, alone, or_a_bug = log_factors[host] > np.log(PROMISING), ever.copy(), ever.copy()
        ceilings = self.programs.ceilings(pairs[promises], its_own[promises], RATES, other, prior)
        against_a_bug, surest = (each[hosts] for each in ceilings)
        log_odds = -np.logaddexp(-log_factors - np.log(prior[hosts]), -against_a_bug)
        share, of_group, is_probable = _among_rivals(log_odds, death, host, its_own * weight)
        share *= is_probable | (not only_probable)
        # The doubt is the group's, or a host that was in a few of the deaths would do as well as one that was in all.
        chance, doubt = share * np.minimum(of_group, surest), share * np.maximum(of_group - surest, 0)
        ever[hosts], alone[hosts], kills[pairs] = chance, scipy.special.expit(log_odds), chance[host] * its_own
        now[hosts] = (chance * ~self.repaired[-1, hosts])[:, None] * states[-1]
        or_a_bug[hosts] = np.exp(-np.logaddexp(0, -log_odds) - against_a_bug) * (chance > FAINT) + doubt
        rate = np.bincount(death, chance[host] * (at_death @ RATES), len(other)).astype(float)
        return Killers(ever, now, kills, rate, alone, or_a_bug)


def step_of(hours: Floats) -> Integers:
    return np.clip(np.searchsorted(EDGES, hours) - 1, 0, len(_STEPS) - 1)


def _spells(evidence: Floats, repaired: Flags) -> tuple[Floats, Floats]:
    """Each host's log Bayes factor for a spell and, given one, the chance of each rate in each step.

    `evidence` is the log of the likelihood ratio by step, host and rate. This is the forward-backward algorithm.
    """
    lasts = np.where(repaired, 1e-300, np.exp(-_STEPS / _MEAN_SPELL)[:, None])[..., None]
    begins, goes_on, ends = np.log(_BEGINS), np.log(lasts), np.log1p(-lasts)
    until, after = evidence.copy(), np.zeros_like(evidence)
    until[0] += begins[0]
    for step in range(1, len(_STEPS)):
        until[step] += np.logaddexp(begins[step], until[step - 1] + goes_on[step - 1])
    for step in reversed(range(len(_STEPS) - 1)):
        after[step] = np.logaddexp(ends[step], goes_on[step] + evidence[step + 1] + after[step + 1])
    factors = scipy.special.logsumexp(begins[:, None, None] + evidence + after, axis=(0, 2))
    return factors, np.exp(until + after - factors[:, None])


def _among_rivals(log_odds: Floats, death: Integers, host: Integers, kills: Floats) -> tuple[Floats, Floats, Flags]:
    """If at most one of a group is a killer: each host's share, its group's chance, and whether that is probable.

    A death's leader is its likeliest host. A host joins the group of whichever leads most of what it may have killed.
    """
    count = len(log_odds)
    by_odds, itself = np.argsort(log_odds, kind="stable"), np.arange(count)
    leaders = np.zeros(death.max() + 1, int)
    np.maximum.at(leaders, death, np.argsort(by_odds)[host])
    links, link = np.unique(host * count + by_odds[leaders[death]], return_inverse=True)
    follower, leader = np.divmod(links, count)
    led, in_all = np.bincount(link, kills), np.bincount(host, kills)[follower]
    leads = np.isin(itself, follower[(follower == leader) & (led >= _ITS_OWN * in_all)])
    joins = (led > in_all / 2) & leads[leader]
    group, together = itself.copy(), np.full(count, -np.inf)
    group[follower[joins]] = leader[joins]
    np.logaddexp.at(together, group, log_odds)
    odds = together[group]
    return np.exp(log_odds - odds), scipy.special.expit(odds), leads[group] & (odds > 0)
