"""Choosing the hosts that give a job the lowest failure rate."""

import numpy as np

from hearank.core import InputError, count_of
from hearank.core.arrays import Floats, Integers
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


def _fill(order: Integers, rates: Floats, gpus: Integers, needed: int) -> Integers:
    hosts: Integers = order[: np.searchsorted(gpus[order].cumsum(), needed) + 1]
    # A large last host may make smaller ones before it needless.
    surplus, needless = gpus[hosts].sum() - needed, []
    for host in sorted(hosts[gpus[hosts] <= surplus], key=lambda host: -rates[host]):
        if gpus[host] <= surplus:
            surplus -= gpus[host]
            needless.append(host)
    return hosts[~np.isin(hosts, needless)]
