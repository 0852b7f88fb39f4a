"""The daily lists, which are the record. Another list of the same time is a revision, and the newest is in force."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from hearank.core import NotEnoughDataError, StoreError
from hearank.domain.manifest import Entry
from hearank.domain.risk_list import RiskList
from hearank.store.current import newest_list
from hearank.store.damage import read_sound
from hearank.store.directory import Store, UnreadableError
from hearank.store.list_files import DAILY, entry_for, named, names_in, read_file
from hearank.store.manifest import admit, changing_lists, present, read_manifest


def list_files(store: Store) -> dict[datetime, list[Entry]]:
    """Every time that has a list, oldest first, with its revisions in the order made."""
    files = defaultdict(list)
    for entry in read_manifest(store).of_kind(daily=True).entries:
        files[entry.as_of].append(entry)
    return dict(files)


def list_times(store: Store) -> list[datetime]:
    """The as-of times of the kept lists, oldest first."""
    times = sorted({entry.as_of for entry in map(named, names_in(store, DAILY)) if entry})
    limit = present(store, times)
    return [time for time in times if time <= limit]


def list_path(store: Store, as_of: datetime) -> Path:
    """The file of the revision in force."""
    return store.path / _revisions(list_files(store), as_of)[-1].file


def save_list(store: Store, risks: RiskList) -> int:
    """Keep a list as the next revision of its time, in place of any damaged last one. Returns how many there are."""
    with changing_lists(store):
        revisions = list_files(store).get(risks.as_of, [])
        damaged = revisions.pop() if revisions and not _is_sound(store, revisions[-1]) else None
        if admit(store, risks, daily=True) != damaged and damaged:  # if it was missing, its name is ours now
            (store.path / damaged.file).unlink(missing_ok=True)
        return len(revisions) + 1


def read_list(store: Store, as_of: datetime) -> RiskList:
    return read_file(store, _revisions(list_files(store), as_of)[-1])


def sound_lists(store: Store, times: Iterable[datetime]) -> Iterator[RiskList]:
    """The lists of these times, read one at a time. One that is damaged is passed over, with a warning."""
    files = list_files(store)
    return read_sound(partial(read_file, store), (_revisions(files, as_of)[-1] for as_of in times))


def first_revisions(store: Store, times: Iterable[datetime]) -> Iterator[RiskList]:
    """The lists of these times as they were first published, which hindsight has not touched."""
    files = list_files(store)
    return read_sound(partial(read_file, store), (_revisions(files, as_of)[0] for as_of in times))


def latest_list(store: Store, at: datetime | None = None) -> RiskList:
    """The newest sound daily list as of `at` or earlier."""
    return newest_list(store, at, daily=True)


def past_list(store: Store, at: datetime) -> RiskList:
    """The same, to look back on. It stands in for no list in service, so damage is told of as the store's."""
    times = [time for time in reversed(list_times(store)) if time <= at]
    return next(sound_lists(store, times), None) or latest_list(store, at)  # which says why there is none


def previous_list(store: Store, risks: RiskList) -> RiskList | None:
    """The last list of an earlier day, so that a rerun hides none of the day's changes. Failing that, of this day."""
    for before in (risks.as_of.replace(hour=0, minute=0, second=0), risks.as_of):
        with suppress(NotEnoughDataError, UnreadableError):
            return past_list(store, before - timedelta(seconds=1))
    return None


def _revisions(files: dict[datetime, list[Entry]], as_of: datetime) -> list[Entry]:
    """A time with no list gets the entry that its first would have."""
    return files.get(as_of) or [entry_for(as_of, 1, daily=True)]


def _is_sound(store: Store, entry: Entry) -> bool:
    """A file that we may not read is not known to be damaged, so that is an error."""
    try:
        read_file(store, entry)
    except UnreadableError:
        raise
    except StoreError:
        return False
    return True
