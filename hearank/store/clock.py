"""This machine's clock against the journal's times, which are all that can show that it is, or was, wrong."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

from hearank.core import DAY, format_time, now
from hearank.core.times import from_micros, to_micros
from hearank.store.directory import Store
from hearank.store.journal import read_fact, write_fact

# Machines that share a store may differ by this much.
SKEW = timedelta(minutes=5)
# A store in use is never idle for so long, so a step of this length is likelier the clock's.
LEAP = timedelta(days=31)
# The journal's entries up to this id are not held against the clock.
_EXCUSED = "clock_excused"


@dataclass(frozen=True)
class Clock:
    latest: datetime | None = None  # the journal's latest time, if that has not come yet
    was_ahead: bool = False  # the journal leapt there, so the fault was then and not now

    @property
    def behind(self) -> bool:
        return self.latest is not None and not self.was_ahead

    def complaint(self) -> str:
        if self.latest is None:
            return ""
        found = f"This machine's clock says {format_time(now())}, but a task ran at {format_time(self.latest)}"
        if self.was_ahead:
            return f"{found}, so the clock was ahead then. Lists from the future are kept, but not used."
        return (
            f"{found}. If the clock is behind, set it right: until then, new lists count as backdated. "
            "If it is right now, run `hearank confirm --clock`."
        )


def compare_clock(store: Store) -> Clock:
    present, excused = now(), read_fact(store, _EXCUSED) or 0
    with store.reading() as connection:
        future = "SELECT min(id), max(finished) FROM runs WHERE id > ? AND finished > ?"
        first, latest = connection.execute(future, [excused, to_micros(present + SKEW)]).fetchone()
        if first is None:
            return Clock()
        # The step by which the journal passed the present. Only an import can come before its first entry.
        before, after = connection.execute(
            "SELECT coalesce((SELECT finished FROM runs WHERE id < :id ORDER BY id DESC),"
            " (SELECT min(imported) FROM imports), finished), finished FROM runs WHERE id = :id",
            {"id": first},
        ).fetchone()
    return Clock(from_micros(latest), from_micros(before) <= present + SKEW and from_micros(after) > present + LEAP)


def accept_clock(store: Store) -> None:
    """Take the clock to be right now, whatever the journal says."""
    with store.reading() as connection:
        (last,) = connection.execute("SELECT max(id) FROM runs").fetchone()
    write_fact(store, _EXCUSED, last)


def idle_for(store: Store) -> timedelta:
    """How long ago a task last ended."""
    times = _job_times(store)
    return times[-1] - times[-2] if len(times) > 1 else timedelta()


def time_in_use_ago(store: Store, age: timedelta) -> datetime:
    """The time `age` ago, where a long pause between tasks counts as one day, since it may be the clock's leap."""
    longest_pause = min(max(age / 2, 2 * DAY), 8 * DAY)  # a weekly task's pauses count in full, if `age` allows
    times = _job_times(store)
    then = times[-1] - age
    for end, start in pairwise(reversed(times)):
        if end > then and end - start > longest_pause:
            then -= end - start - DAY
    return then


def _job_times(store: Store) -> list[datetime]:
    """When each past task ended, in order of time, and then the present."""
    present = now()
    with store.reading() as connection:
        rows = connection.execute("SELECT finished FROM runs WHERE finished <= ? ORDER BY 1", [to_micros(present)])
        return [*(from_micros(finished) for (finished,) in rows), present]
