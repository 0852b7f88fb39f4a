"""Gathering what the report shows."""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import TypeVar

import polars as pl

from hearank.advice.measured import MeasuredImpact
from hearank.core import DAY, NotEnoughDataError, SettingsError, StoreError, now, write_atomically
from hearank.domain.actions import WorkList
from hearank.domain.changes import Selection
from hearank.domain.records import METADATA_PREFIX
from hearank.domain.risk_list import RiskList
from hearank.features.spec import choose_spec
from hearank.history.cards.ledger import blamed_incidents
from hearank.history.fleet import History
from hearank.history.loading import load_history
from hearank.queries.actions import work_list
from hearank.queries.answers import ready_answers
from hearank.queries.compare import comparable_fields
from hearank.queries.domains import riskiest_domains
from hearank.queries.gpus import card_list
from hearank.queries.job.lately import late_jobs
from hearank.queries.lists import lacked_corrections, noting
from hearank.queries.naming import scheduler_names
from hearank.queries.risks import host_risks
from hearank.queries.scorecard import score_fleet
from hearank.queries.sources import list_sources
from hearank.queries.topology import located
from hearank.queries.week import Week, recent_impact, week_of
from hearank.report.content import Grouping, Report
from hearank.report.page import render
from hearank.settings import Settings
from hearank.store import Store, current, journal, lists
from hearank.store.corrections import read_corrections, read_undoings
from hearank.store.lists import previous_list
from hearank.store.overrides import read_override_changes, read_overrides

_TREND_LISTS = 16
_Part = TypeVar("_Part")


def write_report(store: Store, settings: Settings, out: Path, as_of: datetime | None = None) -> RiskList:
    """Write the report of the list in service, or of the one that stood at `as_of`."""
    risks = current.newest_list(store, as_of)
    risks = risks if as_of else noting(risks, lacked_corrections(store, risks))
    write_atomically(out, report_page(store, settings, risks, at=as_of))
    return risks


def report_page(
    store: Store,
    settings: Settings,
    risks: RiskList,
    history: History | None = None,
    at: datetime | None = None,
    follow_every: timedelta | None = None,
    work: WorkList | None = None,
) -> str:
    """The report as HTML. With `at`, it is a view of that past moment. It only reads the store.

    Each part is as its command would give it at the same moment. A caller who has the history's `work` spares its cost.
    """
    moment, risks = at or max(now(), risks.as_of), located(store, settings, risks)
    history = history.until(moment) if history else load_history(store, settings, moment)
    stale = risks.is_stale(moment)
    runs = () if at else (journal.last_run(store, task) for task in journal.TASKS)
    # Once the list has expired, `gpus` and `actions` answer as of its time.
    then = history.until(risks.as_of) if stale and not at else history
    blamed = blamed_incidents(history, gpus := settings.fleet.gpus_per_host)
    cards, due = _cards_and_work(
        store, settings, then, blamed if then is history else blamed_incidents(then, gpus), work
    )
    measured = _or_why_not(lambda: recent_impact(store, settings, history))
    work_now = (
        due if then is history else _or_why_not(lambda: work_list(host_risks(store, settings, history), settings))
    )
    jobs, comparable = late_jobs(store, settings, history, risks), comparable_fields(history)
    report = Report(
        risks=risks,
        previous=previous_list(store, risks),
        earlier=_earlier_lists(store, risks, settings.report.days),
        history=history,
        scorecard=_or_why_not(lambda: score_fleet(store, settings, history)),
        work=due,
        cards=cards,
        groupings=list(_groupings(risks, history, settings)),
        blamed=blamed,
        measured=measured,
        week=_week(store, settings, history, risks, work_now, measured),
        jobs=jobs,
        comparable=comparable,
        answers=[] if follow_every else ready_answers(store, settings, history, risks, jobs, comparable),
        sources=list_sources(store, settings, history),
        failed_tasks={run.task: run.message for run in runs if run and not run.ok},
        overrides={} if at else read_overrides(store, moment),
        pins=read_override_changes(store, moment),
        corrections=read_corrections(store).filter(pl.col("start") <= moment),
        undoings=read_undoings(store).filter(pl.col("undone") <= moment),
        slurm_names=scheduler_names(store, settings.fleet.aliases, risks.hosts, risks.hosts["host"].to_list(), "slurm"),
        stale=stale,
        of_the_past=at is not None,
    )
    return render(report, settings, follow_every=follow_every)


def _or_why_not(part: Callable[[], _Part]) -> _Part | str:
    try:
        return part()
    except (NotEnoughDataError, SettingsError, StoreError) as error:
        return str(error)


def _cards_and_work(
    store: Store, settings: Settings, history: History, blamed: pl.DataFrame, work: WorkList | None
) -> tuple[pl.DataFrame | None, WorkList | str]:
    """What `gpus` and `actions` give."""
    if history.service_intervals.is_empty():
        return None, "The store knows of no host. Add them with `hearank import hosts` or `hearank ingest`."
    if isinstance(risks := _or_why_not(lambda: host_risks(store, settings, history)), str):
        return None, risks
    return card_list(risks, blamed, settings).cards, work or _or_why_not(lambda: work_list(risks, settings))


def _week(
    store: Store,
    settings: Settings,
    history: History,
    risks: RiskList,
    work: WorkList | str,
    jobs: MeasuredImpact | str,
) -> Week | str:
    if isinstance(work, str):
        return work
    return _or_why_not(lambda: week_of(store, settings, history, risks, work, None if isinstance(jobs, str) else jobs))


def _groupings(risks: RiskList, history: History, settings: Settings) -> Iterator[Grouping]:
    """By the network's levels, and by the fields that a model would read."""
    places = [*risks.topology, settings.impact.rack_field]
    for field in dict.fromkeys([*places, *choose_spec(history, ()).fields]):
        if METADATA_PREFIX + field in risks.hosts:
            found = riskiest_domains(risks, field, Selection(100), settings.impact.rack_field)
            wider = risks.topology[risks.topology.index(field) + 1 :] if field in risks.topology else ()
            yield Grouping(field, found.domains, found.members["domain"], found.is_place, wider)


def _earlier_lists(store: Store, risks: RiskList, days: int) -> Iterator[RiskList]:
    """Lists spread evenly over the last `days`, oldest first, read one at a time."""
    recent = [time for time in lists.list_times(store) if risks.as_of - days * DAY <= time < risks.as_of]
    spread = {recent[step * (len(recent) - 1) // (_TREND_LISTS - 1)] for step in range(_TREND_LISTS) if recent}
    return lists.sound_lists(store, sorted(spread))
