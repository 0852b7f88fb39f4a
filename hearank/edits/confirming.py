"""An operator's word that a held list, or the clock, is right. Each enters the audit record first."""

from contextlib import AbstractContextManager

from hearank.core import StoreError, format_time, now
from hearank.domain.risk_list import RiskList
from hearank.edits.signing import signed
from hearank.settings import Settings
from hearank.store import Store, audit, clock, current, journal
from hearank.store.current import ListReader
from hearank.store.manifest import admit, changing_lists
from hearank.tasks.ranking import publish
from hearank.tasks.textfile import write_textfile


def confirm_list(store: Store, settings: Settings, reason: str, author: str | None) -> tuple[RiskList, bool]:
    """The newest list, and whether it was held. If so, it is trusted now, and so is a held daily list behind it."""
    with store.lock():
        reader = ListReader(store)
        with changing_lists(store):
            was_held = _confirm(reader, signed(author), reason)
        risks = current.newest_list(store)
        # Even if it was not, so that doing it again finishes what a kill cut short.
        if published := reader.serving(daily=True).newest.risks:
            publish(store, settings, published)
        write_textfile(store, settings, risks, journal.task_statuses(store))
    return risks, was_held


def _confirm(reader: ListReader, author: str, reason: str) -> bool:
    newest, daily = reader.serving().newest, reader.serving(daily=True).newest
    if not (newest.risks and newest.risks.held):
        return False
    if newest.passed_over:
        raise StoreError(f"Nothing was confirmed. {newest.passed_over[0]}")
    subject = f"list as of {format_time(newest.risks.as_of)}"
    with _audited(reader.store, author, subject, reason or newest.risks.warning or ""):
        # The list in service goes last, so that after a kill there is still one to confirm.
        for entry, risks in {daily.entry: daily.risks, newest.entry: newest.risks}.items():
            if entry and risks and risks.held:
                confirmed = risks.checked("confirmed", f"This list was held, and {author} confirmed it.")
                admit(reader.store, confirmed, daily=entry.daily)
    return True


def confirm_clock(store: Store, reason: str, author: str | None) -> None:
    with store.lock(), _audited(store, signed(author), "the clock", reason or "it is right"):
        clock.accept_clock(store)


def _audited(store: Store, author: str, subject: str, reason: str) -> AbstractContextManager[None]:
    return audit.audited(store, audit.Entry(now(), author, "confirm", f"{subject}: {reason}"))
