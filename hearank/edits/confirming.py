"""An operator's word that a held list, or the clock, is right. Each enters the audit record first."""

from contextlib import AbstractContextManager

from hearank.core import format_time, now
from hearank.domain.risk_list import RiskList
from hearank.settings import Settings
from hearank.store import Store, audit, clock, current, journal, lists
from hearank.tasks.ranking import publish
from hearank.tasks.runs import refresh_lock
from hearank.tasks.sync import current_user
from hearank.tasks.textfile import write_textfile


def confirm_list(store: Store, settings: Settings, reason: str, author: str | None) -> tuple[RiskList, bool]:
    """The newest list, and whether it was held. If so, it is trusted now, and so is a held daily list behind it."""
    author = author or current_user()
    verdict = f"This list was held, and {author} confirmed it."
    with store.lock(), refresh_lock(store):
        risks, daily = current.newest_list(store), next(lists.sound_lists(store, lists.list_times(store)[::-1]), None)
        was_held, refreshed = risks.held, current.read(store)
        if was_held:
            with _audited(store, author, f"list as of {format_time(risks.as_of)}", reason or risks.warning or ""):
                risks = risks.checked("confirmed", verdict)
                if daily and daily.held:
                    daily = daily.checked("confirmed", verdict)
                    lists.save_list(store, daily)
                if refreshed and refreshed.as_of == risks.as_of:
                    current.save(store, risks, "baseline")
                    current.save(store, risks)
                current.discard(store, "first-held")
        # Even if it was not, so that doing it again finishes what a kill cut short.
        if daily:
            publish(store, settings, daily)
        write_textfile(store, settings, risks, journal.task_statuses(store))
    return risks, was_held


def confirm_clock(store: Store, reason: str, author: str | None) -> None:
    with store.lock(), _audited(store, author or current_user(), "the clock", reason or "it is right"):
        clock.accept_clock(store)


def _audited(store: Store, author: str, subject: str, reason: str) -> AbstractContextManager[None]:
    return audit.audited(store, audit.Entry(now(), author, "confirm", f"{subject}: {reason}"))
