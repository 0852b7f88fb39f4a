"""Measuring what failures cost the site's own jobs."""

from datetime import datetime

from hearank.advice.measured import MeasuredImpact, measure_jobs
from hearank.advice.outlook import recovery_of
from hearank.core import EARLIEST, LATEST, InputError, NotEnoughDataError, format_time, track
from hearank.history.fleet import History
from hearank.history.loading import load_history
from hearank.queries.topology import located
from hearank.settings import Settings
from hearank.settings.impact import JobProfile
from hearank.store import Store, lists
from hearank.store.attempts import read_attempts


def measure_store(
    store: Store,
    settings: Settings,
    job: JobProfile,
    start: datetime | None = None,
    end: datetime | None = None,
    history: History | None = None,
) -> MeasuredImpact:
    """Of the attempts that lie wholly between `start` and `end`. Lists count as they were first published."""
    if start and end and start >= end:
        raise InputError(f"The start, {format_time(start)}, must be before the end, {format_time(end)}.")
    attempts = read_attempts(store, start or EARLIEST, end or LATEST)
    if attempts.is_empty():
        raise NotEnoughDataError(
            f"The store has no finished job{' in that time' if start or end else ''}. "
            "Add some with `hearank import jobs`, or pull them by naming a cluster under [sacct]."
        )
    first, last = attempts["start"][0], attempts["start"][-1]
    times = [time for time in lists.list_times(store) if time <= last]
    times = times[max(sum(time <= first for time in times) - 1, 0) :]
    in_force = lists.first_revisions(store, track(times[::-1], "Reading the lists that were in force") if times else [])
    located_lists = (located(store, settings, risks) for risks in in_force)
    return measure_jobs(
        attempts, history or load_history(store, settings, end or LATEST), located_lists, settings, recovery_of(job)
    )
