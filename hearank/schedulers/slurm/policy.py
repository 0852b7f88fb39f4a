"""Keeping Slurm's marks from doing harm: no stranded job, no split switch, no overturned order of weights."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from statistics import fmean

from hearank.advice.tiering import Mark
from hearank.domain.tiers import Tier
from hearank.schedulers.slurm.cli import Node, WaitingJob

FEATURES = {tier: f"hearank_{tier}" for tier in Tier}
NOT_RISKY = "hearank_not_risky"
# Each of hearank's features, with the tier of a node that is kept for its sake.
TIER_OF = {feature: tier for tier, feature in FEATURES.items()} | {NOT_RISKY: Tier.NORMAL}
_WEIGHT_STEPS = {Tier.SAFE: 0, Tier.NORMAL: 1, Tier.UNKNOWN: 1, Tier.RISKY: 2}
RAISES = set(_WEIGHT_STEPS.values()) - {0}
_MAX_WEIGHT = 0xFFFFFFF0


def features_of(mark: Mark, *, not_risky: bool) -> tuple[str, ...]:
    """Important jobs ask for `NOT_RISKY` too, so a node that is barred from the safe tier loses it."""
    return FEATURES[mark.tier], *[NOT_RISKY] * (not_risky and mark.tier is not Tier.RISKY and not mark.barred)


def keep_for_jobs(
    jobs: Iterable[WaitingJob], nodes: Mapping[str, Node], marks: Mapping[str, Mark], *, not_risky: bool = False
) -> tuple[dict[str, Mark], list[str]]:
    """The marks that nodes must have in place of their own so that waiting jobs can run, and the jobs past saving.

    Slurm holds a job for good once its constraint cannot be met, even if the feature comes back.
    """
    site_features = {feature for node in nodes.values() for feature in node.state.available} - TIER_OF.keys()
    needs: dict[tuple[str, tuple[str, ...], frozenset[str]], list[WaitingJob]] = {}
    for job in jobs:
        for feature in filter(job.features.__contains__, TIER_OF):
            needs.setdefault((feature, job.partitions, job.features & site_features), []).append(job)

    kept: dict[str, Mark] = {}
    # Keeping a node for one job takes it from its new tier, which another job may need, so repeat until no more stay.
    while True:
        before, stranded = len(kept), list[str]()
        for (feature, partitions, features), asking in needs.items():
            fitting = {name: node for name, node in nodes.items() if _fits(node, partitions, features)}
            had = sum(feature in node.state.available for node in fitting.values())
            marked = {name: kept.get(name, marks[name]) for name in fitting if name in marks}
            lacking = {
                name: one for name, one in marked.items() if feature not in features_of(one, not_risky=not_risky)
            }
            will_have, possible = len(marked) - len(lacking), [job for job in asking if job.nodes <= had]
            free = {name: mark for name, mark in lacking.items() if name not in kept and not mark.pinned}
            reserves = _reserves(feature, free, nodes) if not_risky or feature != NOT_RISKY else []
            # No node is kept for a job that would be stranded all the same.
            saved = [job.nodes for job in possible if job.nodes <= will_have + len(reserves)]
            staying = reserves[: max(max(saved, default=0) - will_have, 0)]
            kept |= {name: Mark(TIER_OF[feature], None, marks[name].probability) for name in staying}
            stranded += [job.id for job in possible if job.nodes > will_have + len(staying)]
        if len(kept) == before:
            return kept, sorted(set(stranded))


def _fits(node: Node, partitions: tuple[str, ...], features: frozenset[str]) -> bool:
    return features.issubset(node.state.available) and not set(partitions).isdisjoint(node.partitions)


def _reserves(feature: str, marks: Mapping[str, Mark], nodes: Mapping[str, Node]) -> list[str]:
    """Which of these nodes may have a feature for a waiting job's sake, best first.

    The safest normal nodes stand in for safe ones that are in trouble. No job may start on a barred node, so one stays
    only if Slurm has drained it. Without that, maintenance of the whole cluster would strand every job.
    """

    def suitability(name: str) -> tuple[float, str]:
        risk = marks[name].probability
        return math.inf if risk is None else -risk if TIER_OF[feature] is Tier.RISKY else risk, name

    ordered = sorted(marks, key=suitability)
    losing = [name for name in ordered if feature in nodes[name].state.available]
    sound = [name for name in losing if _is_sound(marks[name])]
    stand_ins = [
        name
        for name in (ordered if TIER_OF[feature] is Tier.SAFE else ())
        # A control has no probability, and stays unsteered.
        if marks[name].tier is Tier.NORMAL and marks[name].probability is not None and _is_sound(marks[name])
        if feature not in nodes[name].state.available
    ]
    doubtful = [name for name in losing if not _is_sound(marks[name]) and not marks[name].barred]
    drained = [name for name in losing if marks[name].barred and nodes[name].drained]
    return [*sound, *stand_ins[: len(losing) - len(sound)], *doubtful, *drained]


def _is_sound(mark: Mark) -> bool:
    return mark.trusted and not mark.on_probation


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
