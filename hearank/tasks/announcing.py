"""Telling people of a new list: the work list, the report and the webhook."""

from hearank.core import write_atomically
from hearank.domain.actions import Action
from hearank.domain.changes import Selection, compare_lists
from hearank.domain.risk_list import RiskList
from hearank.history.fleet import History
from hearank.publish import webhook
from hearank.queries.actions import work_list
from hearank.queries.report import report_page
from hearank.queries.risks import host_risks
from hearank.settings import Settings
from hearank.store import Store, lists
from hearank.store.journal import read_fact, write_fact
from hearank.store.lists import previous_list
from hearank.tasks.ranking import REPORT_FILE, published_directory
from hearank.tasks.runs import Steps
from hearank.tasks.work_list import publish_work_list

_POSTED, _TOLD = "webhook_posted", "webhook_actions"


def after_list(store: Store, settings: Settings, risks: RiskList, history: History) -> None:
    """Write the work list and the report beside the published lists, and post the changes.

    No one's failure stops another. A list that a newer one has already replaced is no news, so it gets none of them.
    """
    if any(time > risks.as_of for time in lists.list_times(store)):
        return
    with Steps() as steps:
        work = None
        with steps.attempt("The work list was not made: "):
            work = work_list(host_risks(store, settings, history), settings)
            publish_work_list(store, settings, work)
        if settings.report.after_run:
            with steps.attempt("The report was not written: "):
                page = report_page(store, settings, risks, history, work=work)
                write_atomically(published_directory(store, settings) / REPORT_FILE, page)
        if settings.report.webhook.configured:
            with steps.attempt():
                _post_changes(store, settings, risks, work.actions if work else [])


def _post_changes(store: Store, settings: Settings, risks: RiskList, actions: list[Action]) -> None:
    """A rerun on the same day posts again only if the top has other hosts, or there is a new action."""
    percent = settings.lists.percent
    news = [str(risks.as_of.date()), *risks.top(percent)["host"].sort()]
    if read_fact(store, _POSTED) == news and {action.id for action in actions} <= set(read_fact(store, _TOLD) or ()):
        return
    previous = previous_list(store, risks)
    changes = compare_lists(risks, previous, Selection(percent)) if previous else None
    webhook.post(settings.report.webhook, webhook.changes_message(risks, changes, percent, actions))
    write_fact(store, _TOLD, [action.id for action in actions])
    write_fact(store, _POSTED, news)
