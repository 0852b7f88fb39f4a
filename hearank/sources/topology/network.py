"""From switches and what is plugged into them to one domain for each host at each level."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import groupby
from typing import NamedTuple

import polars as pl
import scipy

from hearank.core import Diagnostic, InputError, Subject, count_of, did_you_mean, report, some_of, warn
from hearank.domain.hostlist import MAX_HOSTS, fold_hostlist
from hearank.domain.placeholders import real_domain
from hearank.domain.tiers import Scheduler
from hearank.domain.topology import FABRIC, block_level, tree_level

MAX_LEVELS = 12
MAX_RAILS = 64  # leaves of one node
MAX_LINKS = 10 * MAX_HOSTS
_ANY_PLACEHOLDER = "`unknown` or a clique of zeros"


@dataclass(frozen=True, eq=False)
class Network:
    domains: pl.DataFrame  # `host`, and then a column for each level, narrowest first
    scheduler: Scheduler  # whose names the hosts have


class Switch(NamedTuple):
    """Or a block, a ring or a torus. It has one or the other."""

    nodes: Sequence[str] = ()
    children: Sequence[str] = ()


def tree_domains(switches: Mapping[str, Switch]) -> pl.DataFrame:
    narrowed, spanning = without_spanning_leaves(switches)
    if spanning and (crossing := _spanning(_leaves(narrowed))):
        raise InputError(
            f"The leaf switches {some_of(sorted(crossing))} cut across each other, so it is unclear which of them "
            "carry the jobs' traffic. Import a copy of the topology without the lines of the others."
        )
    domains = _domains(narrowed, tree_level)
    if spanning:
        message = (
            "A leaf that lists nodes of separate leaves, as a management switch does, is taken to lie above them: "
            f"{some_of(sorted(spanning))}."
        )
        report(Diagnostic("topology.spanning", "info", Subject("input"), message))
        domains = _under_roots(domains, {name: switches[name].nodes for name in spanning})
    widest = domains.to_series(-1)
    if len(tops := widest.drop_nulls().unique().sort().to_list()) == 1:
        return domains
    warn("topology.unjoined", Subject("input"), f"No switch joins {some_of(tops)}, so Slurm runs no job across them.")
    return domains.with_columns(widest.alias(FABRIC)) if domains.width > 2 else domains


def without_spanning_leaves(switches: Mapping[str, Switch]) -> tuple[Mapping[str, Switch], set[str]]:
    """A leaf that lists nodes of separate leaves lets Slurm run a job across them, as a root does. Returns those too.

    It stays the leaf only of the nodes that have no other.
    """
    leaves = _leaves(switches)
    spanning = _spanning(leaves)
    placed = {node for name, nodes in leaves.items() if name not in spanning for node in nodes}
    left = {name: Switch([node for node in leaves[name] if node not in placed]) for name in spanning}
    return {**switches, **left}, spanning


def _leaves(switches: Mapping[str, Switch]) -> dict[str, Sequence[str]]:
    made_up = placeholders_among(switches)
    return {name: switch.nodes for name, switch in switches.items() if switch.nodes and name not in made_up}


def _spanning(leaves: Mapping[str, Sequence[str]]) -> set[str]:
    """Those that overlap two leaves which do not overlap each other, as the rails of one group of hosts all do.

    The largest are taken out first, since an ordinary leaf may lie between two of them.
    """
    leaves_of, overlaps = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for name, nodes in leaves.items():
        for node in nodes:
            leaves_of[node].add(name)
    for names in set(map(frozenset, leaves_of.values())):
        if len(names) > MAX_RAILS:
            raise InputError(f"A node is under over {MAX_RAILS} leaf switches, the limit: {some_of(sorted(names))}.")
        for name in names:
            overlaps[name] |= names

    def size(name: str) -> int:
        return len(leaves[name])

    spanning: set[str] = set()
    for _, alike in groupby(sorted(leaves, key=size, reverse=True), size):
        remaining = {name: overlaps[name] - spanning for name in alike}
        spanning |= {name for name, near in remaining.items() if not all(near <= overlaps[other] for other in near)}
    return spanning


def _under_roots(domains: pl.DataFrame, roots: Mapping[str, Sequence[str]]) -> pl.DataFrame:
    """With one more level, if these leaves join domains that nothing else does."""
    widest = domains.to_series(-1)
    top_of = dict(zip(domains["host"], widest, strict=True))
    above = {name: Switch(sorted({top_of[node] for node in nodes} - {None})) for name, nodes in roots.items()}
    joined = widest.replace(dict(flat_domains(above, "root").rows()))
    is_wider = joined.n_unique() < widest.n_unique()
    return domains.with_columns(joined.alias(tree_level(domains.width - 1))) if is_wider else domains


def flat_domains(units: Mapping[str, Switch], level: str) -> pl.DataFrame:
    return _domains(units, lambda _: level)


def block_domains(blocks: Mapping[str, Switch], sizes: Sequence[int]) -> pl.DataFrame:
    """Each size after the first joins runs of adjacent blocks."""
    domains, names = _domains(blocks, block_level), list(blocks)
    catch_alls = placeholders_among(names)
    if len(sizes) > MAX_LEVELS or any(size < 1 or size % sizes[0] for size in sizes):
        raise InputError(f"The block sizes must be at most {MAX_LEVELS} multiples of the first, as in 18,36,72.")
    for height, run in enumerate(sorted({size // sizes[0] for size in sizes} - {1}), 1):
        runs = [{*names[first : first + run]} - catch_alls for first in range(0, len(names), run)]
        joined = {
            name: whole for members, whole in zip(runs, map(fold_hostlist, runs), strict=True) for name in members
        }
        domains = domains.with_columns(pl.nth(1).replace(joined).alias(block_level(height)))
    return domains


def placeholders_among(names: Iterable[str]) -> set[str]:
    given = pl.Series(list(names), dtype=pl.String)
    return set(given.filter(real_domain(given).is_null()))


def without_placeholders(domains: pl.DataFrame) -> pl.DataFrame:
    """A host with no domain keeps its row, so that it loses the place that an earlier import gave it."""
    levels = [level for level in map(real_domain, domains.drop("host")) if level.count()]
    if not levels:
        raise InputError(f"It gives no node a place: a name such as {_ANY_PLACEHOLDER} says that none is known.")
    domains = domains.select("host", *levels)
    if unplaced := domains.filter(pl.all_horizontal(pl.exclude("host").is_null()))["host"].to_list():
        message = (
            f"A placeholder such as {_ANY_PLACEHOLDER} is no domain, which leaves {count_of(len(unplaced), 'host')} "
            f"in none: {some_of(unplaced)}."
        )
        report(Diagnostic("topology.unplaced", "info", Subject("hosts", *unplaced), message))
    return domains


def _domains(switches: Mapping[str, Switch], level_at: Callable[[int], str]) -> pl.DataFrame:
    """Tools put nodes of unknown place under a made-up leaf, which says nothing of the levels above either."""
    made_up = placeholders_among(switches)
    catch_alls = _empty_without(switches, {name for name in made_up if not switches[name].children})
    real = {
        name: switch._replace(children=[child for child in switch.children if child not in catch_alls])
        for name, switch in switches.items()
        if name not in catch_alls
    }
    hosts = pl.DataFrame({"host": [node for switch in switches.values() for node in switch.nodes]})
    hosts = hosts.unique(maintain_order=True)
    if not any(switch.nodes for switch in real.values()):
        return without_placeholders(hosts)
    return hosts.join(_joined(real, level_at), on="host", how="left", maintain_order="left")


def _empty_without(switches: Mapping[str, Switch], leaves: set[str]) -> set[str]:
    """These, and the switches that have nothing else below them."""
    empty = set(leaves)
    for name in _heights(switches):
        if (children := switches[name].children) and empty.issuperset(children):
            empty.add(name)
    return empty


def _joined(switches: Mapping[str, Switch], level_at: Callable[[int], str]) -> pl.DataFrame:
    """Switches that share a node or a child are one domain, as the several spines above the same leaves are."""
    heights, under = _heights(switches), defaultdict(list)
    for name, switch in switches.items():
        for node in switch.nodes:
            under[node].append(name)
    joined = scipy.cluster.hierarchy.DisjointSet(switches)
    for first, *others in under.values():
        for other in others:
            joined.merge(first, other)

    domains = pl.DataFrame({"host": list(under)})
    leaves = pl.Series([first for first, *_ in under.values()])
    topmost: set[str] = set()
    for height in range(max(heights.values()) + 1):
        for name in (name for name in switches if heights[name] == height):
            topmost.add(name)
            topmost.difference_update(switches[name].children)
            for child in switches[name].children:
                joined.merge(name, child)
        named = {joined[min(members)]: fold_hostlist(members & topmost) for members in joined.subsets()}
        domain_of = {leaf: named[joined[leaf]] for leaf in leaves.unique()}
        domains = domains.with_columns(leaves.replace_strict(domain_of).alias(level_at(height)))
    return domains


def _heights(switches: Mapping[str, Switch]) -> dict[str, int]:
    """Children come before their parents."""
    for name, switch in switches.items():
        if unknown := [child for child in switch.children if child not in switches]:
            guess = did_you_mean(unknown[0], switches.keys() - {name}) or " Add its line."
            raise InputError(f"The switch {name} has the child {unknown[0]}, which is not defined.{guess}")
    heights: dict[str, int] = {}
    try:
        for name in TopologicalSorter({name: switch.children for name, switch in switches.items()}).static_order():
            heights[name] = max((heights[child] + 1 for child in switches[name].children), default=0)
    except CycleError as error:
        raise InputError(f"These switches form a loop: {some_of(error.args[1])}. Take one link out.") from None
    if max(heights.values(), default=0) >= MAX_LEVELS:
        raise InputError(f"The switches have over {MAX_LEVELS} levels, which is the limit.")
    return heights
