"""Placing a job with all that the store and the scheduler know: the topology, pins, free nodes and their names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, Any

from hearank.advice.outlook import recovery_of
from hearank.advice.placement import Placement, place_job
from hearank.core import InputError, now
from hearank.core.results import HIDDEN, INLINE
from hearank.domain.risk_list import RiskList
from hearank.domain.tiers import Override, Scheduler
from hearank.history.names.matching import match_listed
from hearank.queries.impact import mean_repair
from hearank.queries.lists import list_at
from hearank.queries.naming import scheduler_names
from hearank.queries.top import FromList
from hearank.settings import Settings
from hearank.settings.impact import JobProfile
from hearank.store import Store
from hearank.store.overrides import read_overrides


@dataclass(frozen=True)
class Placed(FromList):
    risks: Annotated[RiskList, HIDDEN]
    placement: Annotated[Placement, INLINE]
    offered: Annotated[Sequence[str], HIDDEN]  # the candidates, as they were named

    def nodes(self, store: Store, settings: Settings, hosts: Sequence[str], scheduler: Scheduler) -> list[str]:
        return scheduler_names(store, settings.fleet.aliases, self.risks.hosts, hosts, scheduler, self.offered)


def place(
    store: Store,
    settings: Settings,
    job: JobProfile,
    gpus: int,
    *,
    as_of: datetime | None = None,
    horizon: timedelta | None = None,
    candidates: Sequence[str] | None = None,
    free_from: Scheduler | None = None,
    partition: str | None = None,
    **wishes: Any,
) -> Placed:
    """`wishes` are those of `place_job`."""
    risks = list_at(store, settings, as_of, horizon)
    if free_from:
        candidates = _free_among(_free_nodes(settings, free_from, partition), candidates, risks, settings)
    repair_seconds = mean_repair(store, settings, as_of) if job.wait_for_repair else 0
    overrides = read_overrides(store, now())
    return place_on(risks, settings, job, gpus, overrides, repair_seconds, as_of, candidates=candidates, **wishes)


def place_on(
    risks: RiskList,
    settings: Settings,
    job: JobProfile,
    gpus: int,
    overrides: Mapping[str, Override],
    repair_seconds: float,
    at: datetime | None,
    **wishes: Any,
) -> Placed:
    """The same, for whoever holds what it takes from the store. `repair_seconds` is how long the job waits for one."""
    recovery = recovery_of(job, repair_seconds)
    placement = place_job(
        risks, settings, gpus, pool=job.pool, recovery=recovery, repair=job.repair, overrides=overrides, **wishes
    )
    return Placed(risks, at or now(), placement, wishes["candidates"] or ())


def _free_nodes(settings: Settings, scheduler: Scheduler, partition: str | None) -> list[str]:
    from hearank.schedulers.kubernetes.api import NodeApi
    from hearank.schedulers.kubernetes.placing import free_nodes
    from hearank.schedulers.slurm.cli import SlurmCli

    if scheduler == "slurm":
        return SlurmCli(settings.sync.slurm.conf).idle_nodes(partition)
    return free_nodes(NodeApi(settings.sync.kubernetes))


def _free_among(free: list[str], candidates: Sequence[str] | None, risks: RiskList, settings: Settings) -> list[str]:
    """A scheduler's other nodes, such as those with no GPU, are no mistake of the user's."""
    hosts = match_listed(free, risks.hosts, settings.fleet.aliases)
    if not hosts:
        raise InputError(
            f"None of the {len(free):,} nodes that are free now is in the list. "
            "Wait for some, or if the names differ, map them in fleet.aliases."
        )
    if candidates is None:
        return list(hosts)
    wanted = set(match_listed(candidates, risks.hosts, settings.fleet.aliases).values())
    return [node for node, host in hosts.items() if host in wanted]
