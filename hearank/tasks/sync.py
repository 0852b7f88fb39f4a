"""Marking a cluster's nodes from a list, within the guard rails."""

import getpass
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import datetime

from hearank.core import DAY, InputError, count_of, diagnostics, format_time
from hearank.domain.risk_list import RiskList
from hearank.domain.tasks import TaskStatus
from hearank.domain.tiers import Scheduler
from hearank.queries.topology import located
from hearank.schedulers.kubernetes.marks import KubernetesCluster
from hearank.schedulers.planning import SyncReport, plan_sync
from hearank.schedulers.protocol import Cluster
from hearank.schedulers.slurm.marks import SlurmCluster
from hearank.settings import Settings
from hearank.store import Store, audit, journal
from hearank.store.overrides import read_overrides
from hearank.tasks.runs import Steps
from hearank.tasks.textfile import write_textfile

log = logging.getLogger(__name__)
SCHEDULERS: tuple[Scheduler, ...] = ("kubernetes", "slurm")
_WAIT_FOR_SYNC_SECONDS = 300


def sync(
    store: Store, settings: Settings, scheduler: Scheduler, risks: RiskList, now: datetime, *, apply: bool = False
) -> SyncReport:
    """Work out how the cluster's marks should change. Without `apply`, nothing is written anywhere."""
    if not apply:
        return plan_for(store, settings, connect(store, settings, scheduler), risks, now)
    with syncing(store, scheduler, _wait_for_refresh(settings, scheduler)):
        risks = risks.judged_at(now)
        report = plan_for(store, settings, connect(store, settings, scheduler), risks, now)
        if risks.doubt:
            if apply_list(store, report, risks, now, only_if_changed=True):
                log.info("Moved %s for their status or probation.", count_of(len(report.plan.changes), "node"))
            raise InputError(f"The list as of {format_time(risks.as_of)} was not applied. {risks.doubt}")
        apply_list(store, report, risks, now)
        return report


@contextmanager
def syncing(store: Store, scheduler: Scheduler, wait_seconds: float = 0) -> Iterator[None]:
    with store.lock(f"sync-{scheduler}", wait_seconds), journal.journalled(store, f"sync_{scheduler}"):
        yield


def apply_list(
    store: Store, report: SyncReport, risks: RiskList, now: datetime, *, only_if_changed: bool = False
) -> bool:
    """Whether it was applied, and so entered the audit record."""
    if len(report.hosts_without_node) == risks.hosts.height and not risks.doubt:
        raise InputError(
            f"No node of {report.cluster} is named like a host in the list, so nothing was changed. "
            "Check that it is the right cluster, or map the names in fleet.aliases."
        )
    if only_if_changed and not (report.plan.changes or report.plan.files):
        return False
    _apply(store, report, "sync", f"list as of {format_time(risks.as_of)}, model {risks.model}", now)
    return True


def tell_of(report: SyncReport) -> None:
    log.info("Changed %s in %s", count_of(len(report.plan.changes), "node"), report.cluster)
    diagnostics.report(*report.diagnostics())


def undo(
    store: Store, settings: Settings, scheduler: Scheduler, now: datetime, *, apply: bool = False, force: bool = False
) -> SyncReport:
    """Take all of hearank's marks off a cluster. It needs no list."""
    with store.lock(f"sync-{scheduler}", _wait_for_refresh(settings, scheduler)) if apply else nullcontext():
        cluster = connect(store, settings, scheduler)
        report = SyncReport(cluster.name, cluster.plan({}, None))
        if apply:
            if report.plan.objection and not force:
                raise InputError(f"{report.plan.objection} Nothing was changed. Let them start, or pass --force.")
            _apply(store, report, "undo", "all marks", now)
        return report


def after_run(store: Store, settings: Settings, risks: RiskList, now: datetime) -> None:
    """The nightly run's last step: each sync that is configured, then the textfile. One's failure stops no other."""
    with Steps() as steps:
        for scheduler in due_syncs(settings):
            with steps.attempt(f"The sync to {scheduler} failed: "):
                tell_of(sync(store, settings, scheduler, risks, now, apply=True))
        if settings.sync.textfile:
            # The run that called us is not in the journal yet.
            statuses = journal.task_statuses(store)
            earlier = statuses["run"].last_success if "run" in statuses else None
            statuses["run"] = TaskStatus(earlier if steps.failures else now, bool(steps.failures))
            with steps.attempt():
                write_textfile(store, settings, risks, statuses)


def due_syncs(settings: Settings) -> list[Scheduler]:
    return [name for name in SCHEDULERS if getattr(settings.sync, name).after_run or name in live_syncs(settings)]


def live_syncs(settings: Settings) -> list[Scheduler]:
    return [name for name in SCHEDULERS if getattr(settings.sync, name).after_refresh]


def current_user() -> str:
    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"


def connect(store: Store, settings: Settings, scheduler: Scheduler, *, tiers_only: bool = False) -> Cluster:
    if scheduler == "kubernetes":
        return KubernetesCluster(settings.sync.kubernetes, tiers_only=tiers_only)
    return SlurmCluster(settings.sync.slurm, store)


def plan_for(store: Store, settings: Settings, cluster: Cluster, risks: RiskList, now: datetime) -> SyncReport:
    newly_risky = audit.marked_risky_since(store, cluster.name, now - DAY)
    return plan_sync(cluster, located(store, settings, risks), settings, read_overrides(store, now), newly_risky)


def _wait_for_refresh(settings: Settings, scheduler: Scheduler) -> float:
    """Where refreshes sync too, their turns with the lock must not make another sync fail."""
    return _WAIT_FOR_SYNC_SECONDS if scheduler in live_syncs(settings) else 0


def _apply(store: Store, report: SyncReport, action: str, subject: str, now: datetime) -> None:
    plan = report.plan
    detail = f"{subject}: {len(plan.changes)} changed, {plan.refreshed} refreshed, {len(report.held_back)} held back"
    with audit.audited(store, audit.Entry(now, current_user(), action, detail, report.cluster), plan.changes):
        plan.apply()
