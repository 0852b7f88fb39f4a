"""The cheapest hosts among the sets that span the fewest domains of a tree, found exactly.

Each domain offers a table: the least that it costs to take so many GPUs from it. A parent's is a knapsack over its
children's. Using a domain costs more than anything that narrower domains or hosts could save, so one number orders the
sets by their span at each level, widest first, and then by their hosts.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from hearank.core import InputError
from hearank.core.arrays import Floats, Integers
from hearank.impact._checks import require_room

MAX_CELLS = 200_000_000  # of one knapsack: its domains times the job's hosts


@dataclass(frozen=True)
class _Offer:
    costs: Floats  # of at least 0, 1, 2... units
    take: Callable[[int], list[range]]  # the positions of the hosts that give so many


@dataclass(frozen=True)
class _Tree:
    """Hosts in an order that keeps each domain together. Below the leaves, hosts of one size are a level too."""

    costs: Floats
    units: Integers
    reach: Integers  # the units before each position
    edges: list[Integers]  # for each level, widest first: where each domain begins, and the end
    fees: list[float]  # for using a domain of each level
    needed: int


def tightest_hosts(costs: Floats, gpus: Integers, domains: Sequence[Integers], needed: int) -> Integers:
    """The indices of whole hosts with `needed` GPUs between them, cheapest first.

    `domains` has, for each level from the narrowest on, the number of each host's domain. No cost is negative.
    """
    require_room(gpus, needed)
    unit = int(np.gcd.reduce(gpus))
    order = np.lexsort((costs, gpus, *domains))
    begins, edges = np.zeros(len(order) + 1, dtype=bool), []
    begins[[0, -1]] = True
    for numbers in (*reversed(domains), gpus):
        begins[1:-1] |= np.diff(numbers[order]) != 0
        edges.append(np.flatnonzero(begins))
    units, wanted = gpus[order] // unit, math.ceil(needed / unit)
    reach = np.append(0, units.cumsum())
    tree = _Tree(costs[order] / (2 * costs.sum() or 1), units, reach, edges, _fees(edges, reach, wanted), wanted)
    hosts = order[np.concatenate(_offer(tree, 0, 0, len(order), wanted).take(wanted))]
    return hosts[np.lexsort((hosts, costs[hosts]))]


def _fees(edges: list[Integers], reach: Integers, needed: int) -> list[float]:
    """As small as will do, since a float has only so many digits, and the hosts' costs get those that are left."""
    most = [int(np.searchsorted(_largest(np.diff(reach[edges[0]])), needed))]
    for wider, level in pairwise(edges[:-1]):
        children = np.diff(np.searchsorted(level, wider))
        most.append(min(int(np.sort(children)[-most[-1] :].sum()), needed))
    return [*(float(math.prod(count + 1 for count in most[depth + 1 :])) for depth in range(len(edges) - 1)), 0]


def _largest(sizes: Integers) -> Integers:
    """What the largest 0, 1, 2... of these hold."""
    return np.append(0, np.sort(sizes)[::-1].cumsum())


def _offer(tree: _Tree, depth: int, first: int, end: int, least: int) -> _Offer:
    """Of the hosts from `first` to `end`. Only the costs of `least` units or more need be the lowest."""
    most = min(int(tree.reach[end] - tree.reach[first]), tree.needed)
    if depth == len(tree.edges):
        size = int(tree.units[first])
        costs = np.append(0, tree.costs[first:end].cumsum().repeat(size)[:most])
        return _Offer(costs, lambda units: [range(first, first + math.ceil(units / size))])

    level, fee = tree.edges[depth], tree.fees[depth]
    edges = level[level.searchsorted(first) : level.searchsorted(end) + 1]
    if len(edges) == 2:
        return _with_fee(_offer(tree, depth + 1, first, end, least), fee)
    if not fee:
        return _knapsack([_offer(tree, depth + 1, *span, 1) for span in pairwise(edges)], 1, most)

    # As few children as possible are used, so each must give what the largest others cannot.
    sizes, takes = np.diff(tree.reach[edges]), np.arange(least, most + 1)
    fewest = (largest := _largest(sizes)).searchsorted(takes)
    share = int((takes - largest[fewest - 1]).min())
    spans = (span for span, size in zip(pairwise(edges), sizes, strict=True) if size >= share)
    offers = [_with_fee(_offer(tree, depth + 1, *span, share), fee) for span in spans]
    return _knapsack(_contenders(offers, share, int(fewest[-1])), share, most)


def _with_fee(offer: _Offer, fee: float) -> _Offer:
    offer.costs[1:] += fee
    return offer


def _contenders(offers: list[_Offer], least: int, places: int) -> list[_Offer]:
    """An offer that is not among the best few for any amount could always give its place to one that is."""
    if len(offers) <= places:
        return offers
    costs = np.full((len(offers), max(len(offer.costs) for offer in offers)), np.inf)
    for row, offer in zip(costs, offers, strict=True):
        row[: len(offer.costs)] = offer.costs
    return [offers[best] for best in np.unique(costs[:, least:].argsort(axis=0, kind="stable")[:places])]


def _knapsack(offers: list[_Offer], least: int, most: int) -> _Offer:
    """Each offer gives nothing, or `least` units or more."""
    if len(offers) * most > MAX_CELLS:
        raise InputError(
            f"Fitting this job into {len(offers):,} domains is over the limit of {MAX_CELLS:,} steps. "
            "Use --anywhere or --max-racks, or offer fewer hosts."
        )
    # Where one more unit costs nothing, as within a host, no one would take fewer.
    amounts = [least + np.flatnonzero(np.diff(offer.costs[least:], append=np.inf)) for offer in offers]
    tables = [np.zeros(1)]
    for offer, worth_taking in zip(offers, amounts, strict=True):
        before = tables[-1]
        table = np.full(min(len(before) + len(offer.costs) - 1, most + 1), np.inf)
        table[: len(before)] = before
        for amount in worth_taking.tolist():
            part = table[amount : amount + len(before)]
            np.minimum(part, before[: len(part)] + offer.costs[amount], out=part)
        tables.append(np.minimum.accumulate(table[::-1])[::-1])

    def take(units: int) -> list[range]:
        hosts = []
        for offer, worth_taking, before in reversed(list(zip(offers, amounts, tables, strict=False))):
            options = np.append(0, worth_taking[units - worth_taking < len(before)])[int(units >= len(before)) :]
            amount = min(int(options[(before[(units - options).clip(0)] + offer.costs[options]).argmin()]), units)
            if amount:
                hosts += offer.take(amount)
                units -= amount
        return hosts

    return _Offer(tables[-1], take)
