"""Keeping Slurm's marks from doing harm: no stranded job, no split switch, no overturned order of weights."""

import math
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import pairwise
from statistics import fmean

from hearank.advice.tiering import Mark
from hearank.domain.tiers import Tier
from hearank.schedulers.slurm.cli import Node, WaitingJob

FEATURES = {tier: f"hearank_{tier}" for tier in Tier}
NOT_RISKY = "hearank_not_risky"
# The tiers that have each of hearank's features.
TIERS_WITH = {feature: {tier} for tier, feature in FEATURES.items()} | {NOT_RISKY: set(Tier) - {Tier.RISKY}}
_WEIGHT_STEPS = {Tier.SAFE: 0, Tier.NORMAL: 1, Tier.UNKNOWN: 1, Tier.RISKY: 2}
RAISES = set(_WEIGHT_STEPS.values()) - {0}
_MAX_WEIGHT = 0xFFFFFFF0


def keep_for_jobs(
    jobs: Iterable[WaitingJob], nodes: Mapping[str, Node], marks: Mapping[str, Mark], *, not_risky: bool = False
) -> tuple[dict[str, Tier], list[str]]:
    """The nodes that must keep their old tier so that waiting jobs can still run, and the jobs that none can save.

    Slurm holds a job for good once its constraint cannot be met, even if the feature comes back.
    """
    site_features = {feature for node in nodes.values() for feature in node.state.available} - TIERS_WITH.keys()
    needs: dict[tuple[str, tuple[str, ...], frozenset[str]], list[WaitingJob]] = {}
    for job in jobs:
        for feature in filter(job.features.__contains__, TIERS_WITH):
            needs.setdefault((feature, job.partitions, job.features & site_features), []).append(job)

    kept: dict[str, Tier] = {}
    # Keeping a node for one job takes it from its new tier, which another job may need, so repeat until no more stay.
    while True:
        before, stranded = len(kept), list[str]()
        for (feature, partitions, features), asking in needs.items():
            tiers = TIERS_WITH[feature] if not_risky or feature != NOT_RISKY else set()
            fitting = [name for name, node in nodes.items() if _fits(node, partitions, features)]
            had = [name for name in fitting if feature in nodes[name].state.available]
            will_have = {name for name in fitting if name in marks and kept.get(name, marks[name].tier) in tiers}
            possible = [job for job in asking if job.nodes <= len(had)]
            missing = max((job.nodes for job in possible), default=0) - len(will_have)
            losing = set(had).difference(will_have, kept)
            leaving = [name for name in losing if tiers and name in marks and not marks[name].pinned]
            leaving.sort(key=lambda name: (_keeping_order(marks[name], tiers), name))
            staying = leaving[: max(missing, 0)]
            kept |= dict.fromkeys(staying, Tier.NORMAL if feature == NOT_RISKY else min(tiers))
            stranded += [job.id for job in possible if job.nodes > len(will_have) + len(staying)]
        if len(kept) == before:
            return kept, sorted(set(stranded))


def _fits(node: Node, partitions: tuple[str, ...], features: frozenset[str]) -> bool:
    return features.issubset(node.state.available) and not set(partitions).isdisjoint(node.partitions)


def _keeping_order(mark: Mark, tiers: Set[Tier]) -> float:
    """The nodes whose risk best suits the tier come first, and those of unknown risk last."""
    if mark.probability is None:
        return math.inf
    return -mark.probability if Tier.RISKY in tiers else mark.probability


def weight_steps(
    tiers: Mapping[str, Tier], site_weights: Mapping[str, int], switches: Iterable[Sequence[str]]
) -> dict[str, int]:
    """How far to raise each node's weight. No node ever reaches the next weight that the site uses."""
    in_use = sorted(set(site_weights.values()))
    room = {weight: above - weight - 1 for weight, above in pairwise([*in_use, _MAX_WEIGHT])}
    steps = {node: _WEIGHT_STEPS[tier] for node, tier in tiers.items()}
    # Weight beats topology, so a switch's nodes move as one. A node that hearank leaves alone holds its switch still.
    for switch in switches:
        step = round(fmean(steps[node] for node in switch)) if all(node in tiers for node in switch) else 0
        steps |= {node: step for node in switch if node in tiers}
    return {node: max(0, min(step, room[site_weights[node]])) for node, step in steps.items()}
