"""The week in review."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

import polars as pl

from hearank.advice.actions import repairs_due
from hearank.advice.actions.rules import load_rules
from hearank.advice.measured import MeasuredImpact
from hearank.advice.week import Review
from hearank.advice.week.failures import WEEK, own_failures, periods, recent_incidents, what_failed
from hearank.advice.week.flagged import Flagged, count_flagged
from hearank.advice.week.work import jobs_losses, slow_parts, work_done
from hearank.core import DAY, Diagnostic, NotEnoughDataError, now
from hearank.core.tables import Tabular, as_frame
from hearank.domain.actions import Action, WorkList
from hearank.domain.risk_list import RiskList
from hearank.features.index import Index
from hearank.history.fleet import History
from hearank.history.names.known import KnownHosts
from hearank.history.observation.gaps import covered_until
from hearank.queries.actions import work_list
from hearank.queries.fleet import fleet_at, refuse_future
from hearank.queries.measuring import measure_store
from hearank.queries.risks import host_risks
from hearank.queries.slow import unjudged
from hearank.queries.suspects import inspect_killers
from hearank.report.week import as_markdown
from hearank.settings import Settings
from hearank.store import Store, current, lists, moves

_WEEKS_BEFORE = 4


@dataclass(frozen=True)
class Week(Review, Tabular):
    @property
    def text(self) -> Annotated[str, "It all in short, as Markdown for a chat or a ticket."]:
        return as_markdown(self)

    def to_polars(self) -> pl.DataFrame:
        """The totals of this week and of the four before."""
        return as_frame([self.week, *self.earlier])

    def _repr_markdown_(self) -> str:
        return self.text


def review_week(store: Store, settings: Settings, as_of: datetime | None = None) -> Week:
    """The seven days before `as_of`, or before now."""
    refuse_future(as_of or now(), DAY)  # a reader may ask for the end of today, of which only a part has been
    history, measured = fleet_at(store, settings, min(as_of or now(), now())), None
    with suppress(NotEnoughDataError):
        measured = recent_impact(store, settings, history)
    work = work_list(host_risks(store, settings, history), settings)
    return week_of(store, settings, history, _list_at(store, history.as_of), work, measured)


def recent_impact(store: Store, settings: Settings, history: History) -> MeasuredImpact:
    since = history.as_of - max(settings.report.days * DAY, WEEK)
    return measure_store(store, settings, settings.impact.job(), since, history.as_of, history)


def week_of(
    store: Store,
    settings: Settings,
    history: History,
    risks: RiskList | None,
    work: WorkList,
    measured: MeasuredImpact | None,
) -> Week:
    """For a caller who has the list, the work list and the `recent_impact` as of this history already."""
    start = history.as_of - WEEK
    starts = [start - weeks * WEEK for weeks in range(_WEEKS_BEFORE + 1)]
    incidents = recent_incidents(history, starts[-1])
    week, *earlier = periods(history, incidents, starts)
    due_before = _due_at(store, settings, history.until(start))
    known = KnownHosts.of(history, settings.fleet.aliases)
    return Week(
        start=start,
        end=history.as_of,
        simulated=history.simulated,
        hosts=history.serving["host"].n_unique(),
        data_until=covered_until(history),
        week=week,
        earlier=earlier,
        failures=what_failed(incidents, start),
        flagged=_flagged(store, history, own_failures(incidents, start)),
        slow=slow_parts(history, start),
        actions=work_done(history, start, due_before, work.actions, load_rules(settings.actions.rules)),
        jobs=jobs_losses(measured, start, settings.impact.gpu_hour_price) if measured else None,
        diagnostics=(*_rollouts(risks, start), *unjudged(store, history, start, known)),
    )


def _flagged(store: Store, history: History, incidents: pl.DataFrame) -> Flagged:
    """Each failure is judged at its first evidence, which may be earlier than the time that its incident is given."""
    firsts = history.failures.filter("opens_incident").select("host", "start", first="start")
    failures = incidents.select("host", "start").join_asof(firsts, on="start", by="host", check_sortedness=False)
    failures = failures.select("host", start=pl.coalesce("first", "start"))
    start, end = history.as_of - WEEK, history.as_of
    times = [time for time in lists.list_times(store) if time < end]
    # Of those from before the week, only the last few can still have stood in it.
    recent = times[max(sum(time <= start for time in times) - 3, 0) :]
    moved = moves.read_moves(store, start - DAY, end, failures["host"].to_list())
    return count_flagged(failures, lists.first_revisions(store, recent[::-1]), moved, end)


def _due_at(store: Store, settings: Settings, history: History) -> list[Action]:
    """Without the burn-ins, for which every host would have to be ranked anew."""
    if history.service_intervals.is_empty():
        return []
    risks = _list_at(store, history.as_of)
    killers = inspect_killers(store, settings, history, risks.hosts, risks.horizon_days) if risks else []
    return repairs_due(Index.of(history), settings, killers)


def _list_at(store: Store, at: datetime) -> RiskList | None:
    return current.ListReader(store).serving(at).risks


def _rollouts(risks: RiskList | None, start: datetime) -> Iterator[Diagnostic]:
    if risks and risks.as_of > start:
        yield from (one for one in risks.diagnostics if one.code.startswith("rollout."))
