"""Choosing the hosts that give a job the lowest failure rate."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from hearank.core import InputError, count_of
from hearank.core.arrays import Flags, Floats, Integers
from hearank.impact._checks import MAX_GPUS, require_between, require_room


def safest_hosts(rates: Floats, gpus: Integers, needed: int) -> Integers:
    """The indices of whole hosts with `needed` GPUs between them, safest first. Ties go to the earlier host."""
    require_room(gpus, needed)
    return _fill(np.argsort(rates / gpus, kind="stable"), rates, gpus, needed)


def safest_hosts_in_racks(rates: Floats, gpus: Integers, racks: Integers, needed: int, max_racks: int) -> Integers:
    """Like `safest_hosts`, from at most `max_racks` racks, which are numbered from 0.

    The exact problem is a knapsack. This sets a price on a GPU, takes the racks whose hosts undercut it most, and
    keeps the best result over many prices. It finds a placement whenever there is one.
    """
    require_between(1, MAX_GPUS, number_of_racks=max_racks)
    unlimited = safest_hosts(rates, gpus, needed)
    if len(np.unique(racks[unlimited])) <= max_racks:
        return unlimited
    sizes = np.bincount(racks, gpus)
    if (room := int(np.sort(sizes)[-max_racks:].sum())) < needed:
        raise InputError(
            f"At most {count_of(room, 'GPU')} are available within {count_of(max_racks, 'rack')}, "
            f"and the job needs {needed:,}. Allow more racks."
        )
    per_gpu = rates / gpus
    order = np.argsort(per_gpu, kind="stable")
    prices = np.unique([*np.quantile(per_gpu, np.linspace(0, 1, 65) ** 2), *per_gpu.max() * 2.0 ** np.arange(24)])
    merits = [sizes, *(np.bincount(racks, np.maximum(price * gpus - rates, 0)) for price in prices)]
    choices = dict.fromkeys(tuple(np.sort(np.argsort(-merit, kind="stable")[:max_racks])) for merit in merits)
    placements = (
        _fill(order[np.isin(racks[order], choice)], rates, gpus, needed)
        for choice in choices
        if sizes[list(choice)].sum() >= needed
    )
    return min(placements, key=lambda hosts: rates[hosts].sum())


def random_rate(rates: Floats, gpus: Integers, needed: int) -> float:
    """The mean failure rate of a job on whole hosts drawn at random. Exact when the hosts are of one size."""
    require_room(gpus, needed)
    return float(rates.mean() * min(np.ceil(needed / gpus.mean()), len(rates)))


def random_rate_as_tight(rates: Floats, gpus: Integers, domains: Sequence[Integers], taken: Flags) -> float:
    """The mean failure rate of a job that takes as many GPUs from as many domains as it does on the hosts `taken`.

    `domains` are as for `tightest_hosts`. Those of the narrowest level are drawn at random, from within any one domain
    of the first level at which the job has only one. The levels between only rule out domains that are too small.
    """
    leaves, region, usable = domains[0], np.zeros(len(rates), int), np.ones(len(rates), bool)
    is_exact = True
    for level in domains[1:]:
        if (span := len(np.unique(level[taken]))) == 1:
            region = level
            break
        rooms, is_exact = np.bincount(level, gpus), False
        usable &= rooms[level] + np.sort(rooms)[1 - span :].sum() >= gpus[taken].sum()
    # A name may be repeated in another region.
    pairs, leaf = np.unique((region * (leaves.max() + 1) + leaves)[usable], return_inverse=True)
    sizes, own = (np.bincount(leaf, amounts[usable]).astype(float) for amounts in (gpus, gpus * taken))
    paces, shares = np.bincount(leaf, rates[usable]) / sizes, -np.sort(-own[own > 0])
    regions = np.split(np.arange(len(pairs)), np.flatnonzero(np.diff(pairs // (leaves.max() + 1))) + 1)
    drawn = np.nanmean([_drawn(sizes[members], paces[members], shares) for members in regions])
    # To beat the best placement, the draws must have been spread too widely. Its own domains surely fit.
    return float(drawn if is_exact or drawn >= rates[taken].sum() else paces @ own)


def random_speed(slow: ArrayLike, hosts: int, taken: float) -> float:
    """The mean speed of a job on `taken` of so many hosts, drawn at random, of which a few have the speeds `slow`.

    It runs at the pace of its slowest.
    """
    speeds = np.sort(np.asarray(slow, np.float64))
    left = hosts - np.arange(len(speeds))
    misses = np.cumprod(((left - taken) / left).clip(0))  # the chance of drawing none of the slowest so far
    return float(1 - np.diff(speeds, append=1) @ (1 - misses))


def random_speed_as_tight(speeds: Floats, domains: Integers, taken: Flags) -> float:
    """The same for a job that takes as many hosts from as many domains as it does on the hosts `taken`.

    Each domain counts with its mean. That is exact for one slow host, one domain or whole ones, and otherwise high.
    """
    is_slow, sizes, used = speeds < 1, np.bincount(domains), len(np.unique(domains[taken]))
    slow, homes, each = speeds[is_slow], domains[is_slow], taken.sum() / used
    means = [random_speed(slow[homes == home], sizes[home], each) for home in np.unique(homes)]
    return random_speed(means, int(np.count_nonzero(sizes)), used)


def _drawn(sizes: Floats, paces: Floats, shares: Floats) -> float:
    """The mean rate when each share, largest first, goes to a random domain that has room and is not yet used."""
    rate = used = 0.0
    for count, share in enumerate(shares):
        if (roomy := paces[sizes >= share]).size <= count:
            return np.nan
        pace = (roomy.sum() - used) / (roomy.size - count)
        rate, used = rate + pace * share, used + pace
    return rate


def _fill(order: Integers, rates: Floats, gpus: Integers, needed: int) -> Integers:
    hosts: Integers = order[: np.searchsorted(gpus[order].cumsum(), needed) + 1]
    # A large last host may make smaller ones before it needless.
    surplus, needless = gpus[hosts].sum() - needed, []
    for host in sorted(hosts[gpus[hosts] <= surplus], key=lambda host: -rates[host]):
        if gpus[host] <= surplus:
            surplus -= gpus[host]
            needless.append(host)
    return hosts[~np.isin(hosts, needless)]
