"""The daily lists: one Parquet file each, with the list's header inside, so that one rename publishes it whole.

A sound file is never written again. Another list of the same time is its next revision, and the newest is in force.
"""

import io
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import polars as pl

from hearank.core import NotEnoughDataError, StoreError, format_time, now, write_atomically
from hearank.domain.risk_list import ADDED_COLUMNS, LISTED_HOSTS, RiskList
from hearank.store import clock, parquet
from hearank.store.damage import damage_in, read_sound
from hearank.store.directory import Store, UnreadableError, files_in

_NAME = re.compile(r"([0-9]{8}T[0-9]{6}Z)(?:\.r([0-9]+))?\.parquet")


def list_files(store: Store) -> dict[datetime, list[Path]]:
    """Every time that has a list, oldest first, with its revisions in the order made."""
    files = defaultdict(list)
    for path in files_in(store.path / "lists"):
        with suppress(ValueError):  # a name of that shape which is no date is not ours
            if name := _NAME.fullmatch(path.name):
                files[datetime.fromisoformat(name[1])].append(path)
    return {time: sorted(paths, key=revision_of) for time, paths in files.items()}


def revision_of(path: Path) -> int:
    return int(path.stem.partition(".r")[2] or 1)


def list_path(store: Store, as_of: datetime) -> Path:
    """The file of the revision in force."""
    return _revisions(store, as_of)[-1]


def save_list(store: Store, risks: RiskList) -> int:
    """Keep a list as the next revision of its time, or in place of a damaged one. Returns its revision."""
    path = list_path(store, risks.as_of)
    if path.exists() and _is_sound(path):
        path = _path(store, risks.as_of, revision_of(path) + 1)
    write_file(path, risks)
    return revision_of(path)


def write_file(path: Path, risks: RiskList) -> None:
    content = io.BytesIO()
    header, rows = risks.stored()
    rows.write_parquet(content, metadata={"hearank": json.dumps(header)})
    write_atomically(path, content.getvalue())


def list_times(store: Store) -> list[datetime]:
    """The as-of times of the kept lists, oldest first."""
    return in_force(store, list(list_files(store)))


def in_force(store: Store, times: list[datetime]) -> list[datetime]:
    """Without those that a wrong clock dated in the future, which would hide every later list."""
    limit = now() + clock.SKEW
    if times and times[-1] > limit:
        with suppress(StoreError):  # lists can be read without the database
            if clock.compare_clock(store).behind:
                return times
    return [time for time in times if time <= limit]


def read_list(store: Store, as_of: datetime) -> RiskList:
    return read_file(list_path(store, as_of))


def read_file(path: Path) -> RiskList:
    with _naming_damage(path):
        content = path.read_bytes()  # once, so that the header and the rows are of the same file
        header = json.loads(pl.read_parquet_metadata(io.BytesIO(content))["hearank"])
        hosts = pl.read_parquet(content)
        hosts = hosts.with_columns(
            pl.lit(None, LISTED_HOSTS[name]).alias(name) for name in ADDED_COLUMNS if name not in hosts
        )
        return RiskList.from_stored(header, hosts)


def read_time(path: Path) -> datetime:
    """A list's time, from its header alone."""
    with _naming_damage(path), path.open("rb") as file:
        return datetime.fromisoformat(json.loads(pl.read_parquet_metadata(file)["hearank"])["as_of"])


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        raise UnreadableError.of(path, error) from error
    except (ValueError, KeyError, TypeError, *parquet.READ_ERRORS) as error:
        remedy = "Delete it, and run `hearank refresh`."
        if name := _NAME.fullmatch(path.name):
            remedy = (
                f"Rebuild it with `hearank rank --as-of {format_time(datetime.fromisoformat(name[1]))}`, "
                "or, if it has a later revision, restore or delete it."
            )
        raise StoreError(f"The list {path} is damaged or unreadable. {remedy}") from error


def sound_lists(store: Store, times: Iterable[datetime]) -> Iterator[RiskList]:
    """The lists of these times, read one at a time. One that is damaged is passed over, with a warning."""
    return read_sound(partial(read_list, store), times)


def first_revisions(store: Store, times: Iterable[datetime]) -> Iterator[RiskList]:
    """The lists of these times as they were first published, which hindsight has not touched."""
    return read_sound(read_file, (_revisions(store, as_of)[0] for as_of in times))


def revisions_until(store: Store, at: datetime) -> Iterator[RiskList]:
    """Every sound revision as of `at` or earlier, newest first, read one at a time."""
    paths = [path for time, revisions in list_files(store).items() if time <= at for path in revisions]
    for path in reversed(paths):
        with suppress(StoreError):  # whoever shows that list warns of it, and so does `doctor`
            yield read_file(path)


def last_trusted(store: Store, at: datetime) -> RiskList | None:
    return next((risks for risks in revisions_until(store, at) if not risks.held), None)


def latest_list(store: Store, at: datetime | None = None) -> RiskList:
    """The newest sound list as of `at` or earlier."""
    times = list_times(store)
    wanted = [time for time in reversed(times) if at is None or time <= at]
    for risks in sound_lists(store, wanted):
        return risks
    if wanted:
        _is_sound(list_path(store, wanted[0]))  # which raises if permissions, and not damage, are the cause
    if at is not None and times:
        raise NotEnoughDataError(
            f"There is no list as of {format_time(at)} or earlier. "
            f"Make one with `hearank rank --as-of {format_time(at)}`."
        )
    raise NotEnoughDataError("There is no list yet. Make a daily one with `hearank run`.")


def previous_list(store: Store, risks: RiskList) -> RiskList | None:
    """The last list of an earlier day, so that a rerun hides none of the day's changes. Failing that, of this day."""
    for before in (risks.as_of.replace(hour=0, minute=0, second=0), risks.as_of):
        with suppress(NotEnoughDataError, UnreadableError):
            return latest_list(store, before - timedelta(seconds=1))
    return None


def damaged_lists(store: Store) -> list[str]:
    return damage_in(read_file, (path for revisions in list_files(store).values() for path in revisions))


def _path(store: Store, as_of: datetime, revision: int) -> Path:
    suffix = f".r{revision}" if revision > 1 else ""
    return store.path / "lists" / f"{as_of:%Y%m%dT%H%M%SZ}{suffix}.parquet"


def _revisions(store: Store, as_of: datetime) -> list[Path]:
    """A time with no list gets the file that its first would have."""
    first = _path(store, as_of, 1)
    kept = [path for path in files_in(first.parent, f"{first.stem}*") if _NAME.fullmatch(path.name)]
    return sorted(kept, key=revision_of) or [first]


def _is_sound(path: Path) -> bool:
    """A file that we may not read is not known to be damaged, so that is an error."""
    try:
        read_file(path)
    except UnreadableError:
        raise
    except StoreError:
        return False
    return True
