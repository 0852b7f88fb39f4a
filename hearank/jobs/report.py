"""Gathering what the report shows, and telling people of a new list."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from hearank.core import DAY, NotEnoughDataError, now, write_atomically
from hearank.domain.changes import Selection, compare_lists
from hearank.domain.risk_list import RiskList
from hearank.history.fleet import History
from hearank.history.loading import load_history
from hearank.jobs.ranking import published_directory
from hearank.jobs.runs import Steps
from hearank.jobs.scorecard import score_fleet
from hearank.publish import webhook
from hearank.report import Report, render
from hearank.settings import Settings
from hearank.store import Store, lists
from hearank.store.actions import read_work_list
from hearank.store.journal import read_fact, write_fact
from hearank.store.lists import previous_list

REPORT_FILE = "report.html"
# These bound the report's cost, however many lists are kept and however large they are.
_JUDGED_ROWS = 2_000_000
_TREND_LISTS = 16
_POSTED, _TOLD = "webhook_posted", "webhook_actions"


def write_report(store: Store, settings: Settings, out: Path, as_of: datetime | None = None) -> RiskList:
    """Write the report of the newest list, or of the one that stood at `as_of`."""
    risks = lists.latest_list(store, as_of)
    write_atomically(out, report_page(store, settings, risks, at=as_of))
    return risks


def report_page(
    store: Store, settings: Settings, risks: RiskList, history: History | None = None, at: datetime | None = None
) -> str:
    """The report as HTML. With `at`, it is a view of that past moment. It only reads the store."""
    history = history.until(risks.as_of) if history else load_history(store, settings, risks.as_of)
    max_lists = max(_JUDGED_ROWS // max(risks.hosts.height, 1), 1)
    try:
        card, why_no_card = score_fleet(store, settings, history, max_lists=max_lists), ""
    except NotEnoughDataError as error:
        card, why_no_card = None, str(error)
    report = Report(
        risks=risks,
        previous=previous_list(store, risks),
        earlier=_earlier_lists(store, risks, settings.report.days),
        history=history,
        scorecard=card,
        why_no_scorecard=why_no_card,
        stale=risks.is_stale(at or now()),
        of_the_past=at is not None,
    )
    return render(report, settings)


def after_list(store: Store, settings: Settings, risks: RiskList, history: History) -> None:
    """Write the report beside the published lists, and post the changes. Neither one's failure stops the other.

    A list that a newer one has already replaced is no news, so it gets neither.
    """
    if any(time > risks.as_of for time in lists.list_times(store)):
        return
    with Steps() as steps:
        if settings.report.after_run:
            with steps.attempt("The report was not written: "):
                page = report_page(store, settings, risks, history)
                write_atomically(published_directory(store, settings) / REPORT_FILE, page)
        if settings.report.webhook.configured:
            with steps.attempt():
                _post_changes(store, settings, risks)


def _post_changes(store: Store, settings: Settings, risks: RiskList) -> None:
    """A rerun on the same day posts again only if the top has other hosts, or there is a new action."""
    percent = settings.lists.percent
    actions = work.actions if (work := read_work_list(store)) and work.as_of == risks.as_of else []
    news = [str(risks.as_of.date()), *risks.top(percent)["host"].sort()]
    if read_fact(store, _POSTED) == news and {action.id for action in actions} <= set(read_fact(store, _TOLD) or ()):
        return
    previous = previous_list(store, risks)
    changes = compare_lists(risks, previous, Selection(percent)) if previous else None
    webhook.post(settings.report.webhook, webhook.changes_message(risks, changes, percent, actions))
    write_fact(store, _TOLD, [action.id for action in actions])
    write_fact(store, _POSTED, news)


def _earlier_lists(store: Store, risks: RiskList, days: int) -> Iterator[RiskList]:
    """Lists spread evenly over the last `days`, oldest first, read one at a time."""
    recent = [time for time in lists.list_times(store) if risks.as_of - days * DAY <= time < risks.as_of]
    spread = {recent[step * (len(recent) - 1) // (_TREND_LISTS - 1)] for step in range(_TREND_LISTS) if recent}
    return lists.sound_lists(store, sorted(spread))
