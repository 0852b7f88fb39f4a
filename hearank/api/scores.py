"""Questions to the list."""

from typing import Unpack

import polars as pl

from hearank.advice.placement import Placement
from hearank.api.base import (
    Base,
    Duration,
    File,
    Hosts,
    JobValues,
    Time,
    as_duration,
    as_hostlist,
    as_names,
    as_path,
    as_time,
    check_range,
    refuse,
)
from hearank.domain.actions import Actions
from hearank.domain.changes import Changes, Selection
from hearank.domain.pools import Where, as_selector
from hearank.domain.risk_list import RiskList
from hearank.domain.tiers import Scheduler
from hearank.queries.actions import list_actions
from hearank.queries.card import CardExplanation
from hearank.queries.changes import top_changes
from hearank.queries.domains import riskiest_domains
from hearank.queries.explain import Explanation, Explanations, explain
from hearank.queries.gpus import list_cards
from hearank.queries.lists import list_at
from hearank.queries.naming import slurm_hostlist
from hearank.queries.placing import place
from hearank.queries.top import riskiest_hosts, select
from hearank.store import current


class Scores(Base):
    def risk_list(self, as_of: Time | None = None, *, horizon: Duration | None = None) -> RiskList:
        """The list that stood at `as_of`, or the newest, by default for the model's horizon. Ask if it `is_stale`."""
        return list_at(self._store, self._settings, as_time(as_of), as_duration(horizon))

    def top(
        self,
        percent: float = 5,
        as_of: Time | None = None,
        *,
        horizon: Duration | None = None,
        count: int | None = None,
        where: Where | None = None,
        pool: str | None = None,
    ) -> pl.DataFrame:
        """`count` takes the place of `percent`. `where` maps a field to a value, or to several."""
        risks = self.risk_list(as_of, horizon=horizon)
        return riskiest_hosts(risks, self._select(risks, percent, count, where, pool)).hosts

    def troubles(
        self, as_of: Time | None = None, *, where: Where | None = None, pool: str | None = None
    ) -> pl.DataFrame:
        """What `top` leads with: a row for each group or lone host that is not up."""
        risks = self.risk_list(as_of)
        return riskiest_hosts(risks, self._select(risks, 100, None, where, pool)).troubles

    def hostlist(
        self,
        percent: float = 5,
        as_of: Time | None = None,
        *,
        horizon: Duration | None = None,
        count: int | None = None,
        where: Where | None = None,
        pool: str | None = None,
    ) -> str:
        """As `top --format hostlist`: the hosts to keep a job off, for Slurm's `--exclude`."""
        risks = self.risk_list(as_of, horizon=horizon)
        hosts = riskiest_hosts(risks, self._select(risks, percent, count, where, pool)).exclude
        return slurm_hostlist(self._store, self._settings.fleet.aliases, risks.hosts, hosts)

    def changes(
        self,
        percent: float = 5,
        as_of: Time | None = None,
        *,
        since: Time | None = None,
        horizon: Duration | None = None,
        count: int | None = None,
        where: Where | None = None,
        pool: str | None = None,
    ) -> Changes | None:
        """As `top --changes`. None for the first list."""
        at, over = as_time(as_of), as_duration(horizon)
        risks = list_at(self._store, self._settings, at, over, daily=True)
        selection = self._select(risks, percent, count, where, pool)
        return top_changes(self._store, risks, self.risk_list(as_of), selection, at, as_time(since), over).changes

    def domains(
        self,
        by: str,
        as_of: Time | None = None,
        *,
        horizon: Duration | None = None,
        where: Where | None = None,
        pool: str | None = None,
    ) -> pl.DataFrame:
        """As `top --by`, with every domain."""
        risks = self.risk_list(as_of, horizon=horizon)
        selection = self._select(risks, 100, None, where, pool)
        return riskiest_domains(risks, by, selection, self._settings.impact.rack_field).domains

    def explain(
        self, host: Hosts, as_of: Time | None = None, *, horizon: Duration | None = None
    ) -> Explanation | Explanations | CardExplanation:
        """`host` may also be names, a host list, or a card's UUID or serial."""
        return explain(self._store, self._settings, as_hostlist(host) or "", as_time(as_of), as_duration(horizon))

    def gpus(self, as_of: Time | None = None, *, host: Hosts | None = None) -> pl.DataFrame:
        return list_cards(self._store, self._settings, as_time(as_of), as_hostlist(host)).cards

    def actions(self, as_of: Time | None = None, *, budget: int | None = None) -> Actions:
        """`budget` is in host-hours of burn-in."""
        check_range(0, 1e12, budget=budget)
        return Actions(list_actions(self._store, self._settings, as_time(as_of), budget and int(budget)).actions)

    def place(
        self,
        gpus: int,
        as_of: Time | None = None,
        *,
        candidates: Hosts | None = None,
        free_from: Scheduler | None = None,
        partition: str | None = None,
        slurm_conf: File | None = None,
        kubeconfig: File | None = None,
        horizon: Duration | None = None,
        where: Where | None = None,
        mixed: bool = False,
        anywhere: bool = False,
        extra_domains: int = 0,
        max_racks: int | None = None,
        groups: int | None = None,
        redundancy: int = 2,
        **values: Unpack[JobValues],
    ) -> Placement:
        """`candidates` are names, or one Slurm host list. `free_from` asks a scheduler which nodes are free."""
        check_range(1, 1e9, gpus=gpus, max_racks=max_racks)
        check_range(0, 1e6, extra_domains=extra_domains)
        check_range(3, 5000, groups=groups)
        check_range(2, 64, redundancy=redundancy)
        if free_from != "slurm":
            refuse("without --free-from slurm", {"partition": partition})
        settings, job = self._with_job(values)
        return place(
            self._store,
            settings.with_clusters(as_path(slurm_conf), as_path(kubeconfig)),
            job,
            gpus,
            free_from=free_from,
            partition=partition,
            as_of=as_time(as_of),
            horizon=as_duration(horizon),
            candidates=as_names(candidates),
            where=where,
            mixed=mixed,
            anywhere=anywhere,
            extra_domains=extra_domains,
            max_racks=max_racks,
            groups=groups,
            redundancy=redundancy,
        ).placement

    def report(self, as_of: Time | None = None) -> str:
        """The page, as HTML that works offline."""
        from hearank.queries.report import report_page

        at = as_time(as_of)
        return report_page(self._store, self._settings, current.newest_list(self._store, at), at=at)

    def _select(
        self, risks: RiskList, percent: float, count: int | None, where: Where | None, pool: str | None
    ) -> Selection:
        return select(risks, percent, count, as_selector(where), pool, self._settings)
