"""Advice for a job on the hosts that it has."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from hearank.advice.placement.swaps import Swap, SwapPlan, plan_swaps
from hearank.advice.reliability import measure_fleet
from hearank.core import (
    Diagnostic,
    Subject,
    now,
)
from hearank.core.diagnostics import report
from hearank.domain.hazard import LONGEST_HORIZON, SHORTEST_HORIZON
from hearank.domain.liveness import ANSWERS
from hearank.domain.status import Status, has_status, is_planned, lacks_only_gpus
from hearank.history.fleet import History
from hearank.queries.job.finding import held_names
from hearank.queries.job.fleet import IS_BARRED, STATUS_IN_WORDS, Fleet
from hearank.queries.job.shapes import Question
from hearank.settings.impact import JobProfile
from hearank.store.overrides import read_overrides

_HOST, _CAUSE = pl.col("host"), pl.col("status_cause")


def advise(
    fleet: Fleet, profile: JobProfile, question: Question, attempt: Mapping[str, Any], blamed: Mapping[str, str]
) -> tuple[SwapPlan | None, list[Swap]]:
    """`blamed` are the suspects of its last death that are to be avoided, and why."""
    store, settings, history = fleet.store, fleet.settings, fleet.history
    hosts = fleet.hosts_of(attempt)
    if not history.serving["host"].is_in(hosts).any():
        return None, []
    left = attempt["deadline"] and min(max(attempt["deadline"] - history.as_of, SHORTEST_HORIZON), LONGEST_HORIZON)
    risks = fleet.risks(hosts).over(left if question.horizon is None else question.horizon)
    report(*risks.diagnostics)
    held = held_names(store, settings, question.as_of)
    is_free = ~_HOST.is_in([*hosts, *blamed, *fleet.named(held or ()).values()])
    if question.candidates is not None:
        fleet.require_any(question.candidates)
        is_free &= _HOST.is_in(list(fleet.named(question.candidates).values()))
    ailing = _ailments(risks.comparable_hosts.filter(_HOST.is_in(hosts)), history, blamed if question.at else {})
    repair = measure_fleet(history, settings).mean_repair() if profile.wait_for_repair else 0
    plan, swaps = plan_swaps(risks, settings, profile, repair, ailing, is_free, read_overrides(store, now()))
    if swaps and held is None and question.candidates is None:
        message = "Another job may hold these spares."
        remedy = "Set up [sacct] or kube-state-metrics, or name the free hosts with `hearank job ID --candidates LIST`."
        report(Diagnostic("job.spares-unchecked", "info", Subject("scheduler"), message, remedy))
    return plan, swaps


def _ailments(hosts: pl.DataFrame, history: History, blamed: Mapping[str, str]) -> pl.DataFrame:
    """A fault or a silence makes a host unfit. One that is drained, or has lost just its exporter, may work on."""
    answering = history.absences.filter(pl.col("end").is_null(), detail=ANSWERS)["host"].to_list()
    is_gone = has_status(Status.SILENT) & ~_HOST.is_in(answering) & ~lacks_only_gpus(_CAUSE)
    suspected = _HOST.replace_strict({host: f"a suspect: {why}" for host, why in blamed.items()}, default=None)
    return hosts.select(
        "host",
        ailment=pl.coalesce(pl.when(IS_BARRED).then(STATUS_IN_WORDS), suspected.cast(pl.String)),
        unfit=((has_status(Status.DOWN) | is_gone) & ~is_planned(_CAUSE)) | _HOST.is_in(list(blamed)),
    )
