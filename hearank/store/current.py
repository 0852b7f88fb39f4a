"""The current list, which each refresh replaces with one rename, and the few refreshed lists that outlast their turn.

Readers want the newest of the current and the daily lists. Of two with the same time, that is the current one.
"""

from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Literal, get_args

from hearank.core import NotEnoughDataError, StoreError
from hearank.domain.risk_list import RiskList
from hearank.store import lists
from hearank.store.damage import damage_in, read_sound
from hearank.store.directory import Store, files_in

# `trusted` is the last before a hold, `first-held` the one that began it, and `baseline` one to check later ones by.
Role = Literal["list", "trusted", "first-held", "baseline"]


def path_of(store: Store, role: Role = "list") -> Path:
    return store.path / "current" / f"{role}.parquet"


def save(store: Store, risks: RiskList, role: Role = "list") -> None:
    lists.write_file(path_of(store, role), risks)


def discard(store: Store, role: Role = "list") -> None:
    path_of(store, role).unlink(missing_ok=True)


def read(store: Store, role: Role = "list", at: datetime | None = None) -> RiskList | None:
    """None if there is none, or it is damaged, later than `at`, or from a future that a wrong clock made."""
    with suppress(StoreError):  # `newest_list` warns of it, and so does `doctor`
        return _if_in_force(store, lists.read_file(path_of(store, role)), at)
    return None


def read_time(store: Store) -> datetime | None:
    """The current list's time, without reading its hosts. It raises if the file is damaged."""
    if path_of(store) not in _files(store):
        return None
    as_of = lists.read_time(path_of(store))
    return as_of if lists.in_force(store, [as_of]) else None


def newest_list(store: Store, at: datetime | None = None) -> RiskList:
    """The newest sound list as of `at` or earlier. Before the current list's time, that is a daily one."""
    found = read_sound(lambda path: lists.read_file(path) if path in _files(store) else None, [path_of(store)])
    if not (risks := _if_in_force(store, next(found, None), at)):
        return lists.latest_list(store, at)
    if any(risks.as_of < time <= (at or time) for time in lists.list_times(store)):
        with suppress(NotEnoughDataError):
            return newest_of(risks, lists.latest_list(store, at)) or risks
    return risks


def last_trusted(store: Store, at: datetime) -> RiskList | None:
    """The newest list of either kind that is not held."""
    refreshed = read(store, at=at)
    if not refreshed or refreshed.held:
        refreshed = read(store, "trusted", at)
    return newest_of(refreshed, lists.last_trusted(store, at))


def newest_of(refreshed: RiskList | None, daily: RiskList | None) -> RiskList | None:
    return refreshed if refreshed and not (daily and daily.as_of > refreshed.as_of) else daily


def damaged_lists(store: Store) -> list[str]:
    kept = {path_of(store, role) for role in get_args(Role)}
    return damage_in(lists.read_file, sorted(kept.intersection(_files(store))))


def _files(store: Store) -> list[Path]:
    return files_in(path_of(store).parent)


def _if_in_force(store: Store, risks: RiskList | None, at: datetime | None) -> RiskList | None:
    return risks if risks and risks.as_of <= (at or risks.as_of) and lists.in_force(store, [risks.as_of]) else None
