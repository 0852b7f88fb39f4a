"""What a sync needs from a scheduler. To support another one, implement `Cluster`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from hearank.advice.tiering import Mark
from hearank.core import Diagnostic
from hearank.domain.risk_list import RiskList
from hearank.domain.tiers import Tier
from hearank.store.audit import NodeChange


@dataclass(frozen=True)
class Plan:
    changes: list[NodeChange]
    apply: Callable[[], None]  # safe to kill: the next plan starts from whatever the cluster then holds
    refreshed: int = 0  # further nodes on which only the figures change
    files: list[str] = field(default_factory=list)  # that it rewrites
    diagnostics: list[Diagnostic] = field(default_factory=list)
    objection: str | None = None  # why applying this needs --force


class Cluster(Protocol):
    """The nodes of one cluster, as they were read a moment ago."""

    name: str
    tiers: dict[str, Tier | None]  # every node, with the tier that it is marked with
    gpu_nodes: set[str]

    def plan(self, marks: Mapping[str, Mark], risks: RiskList | None) -> Plan:
        """How to give nodes these marks and take them off all others. An undo has no marks and no list."""
