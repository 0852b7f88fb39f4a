"""The fleet as a question or a task finds it."""

from datetime import datetime, timedelta

from hearank.core import DAY, InputError, NotEnoughDataError, format_time, now
from hearank.history.fleet import History
from hearank.history.loading import load_history
from hearank.settings import Settings
from hearank.store import Store


def fleet_at(store: Store, settings: Settings, as_of: datetime) -> History:
    refuse_future(as_of, DAY)  # a reader may ask for the end of today
    history = load_history(store, settings, as_of)
    check_hosts(history)
    return history


def check_hosts(history: History) -> None:
    if history.service_intervals.is_empty():
        raise NotEnoughDataError(
            f"The store knows of no host as of {format_time(history.as_of)}. "
            "Add some with `hearank import hosts FILE` or `hearank ingest --url URL`, or give a later --as-of."
        )


def refuse_future(as_of: datetime, tolerance: timedelta) -> None:
    if as_of > now() + tolerance:
        raise InputError(
            f"{format_time(as_of)} is in the future, of which nothing is known: it is now {format_time(now())}. "
            "Give an earlier --as-of, or none."
        )
