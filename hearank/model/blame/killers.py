"""Which hosts kill jobs. A host is sound, but for a spell in which it kills whatever runs on it at some steady rate.

A death on it is then likelier by `1 + rate / other`, where `other` is the rate of all other causes, and each hour that
it works without one is less likely by `exp(-rate)`. The odds of a host sum that over all rates and spells.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logsumexp

from hearank.core.arrays import Floats, Integers
from hearank.model.blame.jobs import Jobs

RATES = np.geomspace(1 / 72, 12, 7)  # kills an hour of work, each as likely as the next
HALF_LIFE_DAYS = 14  # of a spell
# A spell begins and ends at one of these hours from now.
EDGES = -24 * np.array([30, 25, 21, 17, 14, 11, 9, 7, 5.5, 4, 3, 2, 1.5, 1, 0.5, 0.25, 0.1, 0])
_STEPS = np.diff(EDGES)
_MEAN_SPELL = 24 * HALF_LIFE_DAYS / np.log(2)
_BEGINS = np.append(_STEPS[0] + _MEAN_SPELL, _STEPS[1:]) / (_STEPS.sum() + _MEAN_SPELL)
_MOST_ROUNDS = 8
_NEGLIGIBLE = -9  # log-odds


@dataclass(frozen=True, eq=False)
class Killers:
    ever: Floats  # each host's chance of having had a spell
    now: Floats  # by host and rate, that of being in one
    kills: Floats  # for each host of each death, the chance that it killed it in one


def step_of(hours: Floats) -> Integers:
    return np.clip(np.searchsorted(EDGES, hours) - 1, 0, len(_STEPS) - 1)


def hours_worked(jobs: Jobs) -> Floats:
    """By host and step."""
    within = np.diff(np.clip(EDGES, jobs["began"][:, None], jobs["ended"][:, None]))
    worked: Floats = jobs.ran_on.T @ (within * jobs["weight"][:, None])
    return worked


def find_killers(jobs: Jobs, worked: Floats, other: Floats, prior: Floats, repaired: np.ndarray) -> Killers:
    """`other` is by attempt, `prior` by host, and `repaired` by host and step.

    Hosts that were in the same deaths are rivals, since one killer is enough. Each round settles the groups of rivals
    that probably hold one, and what those kill then counts among the other causes.
    """
    found = Killers(np.zeros(len(prior)), np.zeros((len(prior), len(RATES))), np.zeros(len(jobs.host)))
    steps, weights, pairs = step_of(jobs["ended"])[jobs.death], jobs["weight"][jobs.death], np.arange(len(jobs.host))
    other, settled = other.copy(), np.zeros(len(prior), bool)
    for rounds_left in reversed(range(_MOST_ROUNDS if len(pairs) else 0)):
        hosts, host = np.unique(jobs.host[pairs], return_inverse=True)
        death, step = jobs.death[pairs], steps[pairs]
        ratios = RATES / other[death, None]
        evidence = -worked[hosts].T[..., None] * RATES
        np.add.at(evidence, (step, host), weights[pairs, None] * np.log1p(ratios))
        log_odds, states, now = _spells(evidence, repaired[hosts].T)
        log_odds += np.log(prior[hosts])
        kills = (states[step, host] * ratios / (1 + ratios)).sum(axis=1)  # if it ever had a spell
        chance, is_sure = _among_rivals(log_odds, death, host, kills * weights[pairs])
        is_last = not (rounds_left and is_sure.any())
        # After a spell is settled, a faint chance of a second one would only count the same deaths again.
        chance *= is_sure | (is_last & ~settled[hosts]) | (~is_sure & ~settled[hosts] & (log_odds < _NEGLIGIBLE))
        found.ever[hosts] += chance * (1 - found.ever[hosts])
        found.now[hosts] += (chance * (1 - found.now[hosts].sum(axis=1)))[:, None] * now
        found.kills[pairs] += chance[host] * kills * (1 - found.kills[pairs])
        if is_last:
            break
        np.add.at(other, death, chance[host] * (states[step, host] @ RATES))
        settled[hosts] |= chance > 0.01
        pairs = pairs[log_odds[host] >= _NEGLIGIBLE]
    return found


def _spells(evidence: Floats, repaired: np.ndarray) -> tuple[Floats, Floats, Floats]:
    """Each host's log Bayes factor for a spell, and given one, the chance of each rate in each step, and now.

    `evidence` is the log of the likelihood ratio by step, host and rate. This is the forward-backward algorithm.
    """
    lasts = np.where(repaired, 1e-300, np.exp(-_STEPS / _MEAN_SPELL)[:, None])[..., None]
    goes_on, ends = np.log(lasts), np.log1p(-lasts)
    begun, after = evidence.copy(), np.zeros_like(evidence)
    begun[0] += np.log(_BEGINS[0] / len(RATES))
    for step in range(1, len(_STEPS)):
        begun[step] += np.logaddexp(np.log(_BEGINS[step] / len(RATES)), begun[step - 1] + goes_on[step - 1])
    for step in reversed(range(len(_STEPS) - 1)):
        after[step] = np.logaddexp(ends[step], goes_on[step] + evidence[step + 1] + after[step + 1])
    factors = logsumexp(np.log(_BEGINS / len(RATES))[:, None, None] + evidence + after, axis=(0, 2))
    states = np.exp(begun + after - factors[:, None])
    return factors, states, states[-1] * ~repaired[-1, :, None]


def _among_rivals(log_odds: Floats, death: Integers, host: Integers, kills: Floats) -> tuple[Floats, np.ndarray]:
    """Each host's chance, if at most one of its rivals is a killer, and whether one of them probably is.

    A death's leader is its likeliest host. A host is the rival of whichever leads most of what it may have killed.
    """
    count = len(log_odds)
    by_odds = np.argsort(log_odds, kind="stable")
    leaders = np.zeros(death.max(initial=0) + 1, int)
    np.maximum.at(leaders, death, np.argsort(by_odds)[host])
    links, link = np.unique(host * count + by_odds[leaders[death]], return_inverse=True)
    follower, leader = np.divmod(links, count)
    is_most = np.bincount(link, kills) > np.bincount(host, kills)[follower] / 2
    group = np.full(count, -1)
    group[follower[is_most]] = leader[is_most]
    leads = group == np.arange(count)
    # The rest wait for a later round, and stand alone in the last.
    group = np.where((group >= 0) & leads[group], group, np.arange(count))
    together = np.full(count, -np.inf)
    np.logaddexp.at(together, group, log_odds)
    return np.exp(log_odds - together[group]) * expit(together[group]), leads[group] & (together[group] > 0)
