"""The daily lists: one Parquet file each, with the list's header inside, so that one rename publishes it whole."""

import io
import json
import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import polars as pl

from hearank.core import DAY, NotEnoughDataError, StoreError, format_time, now, write_atomically
from hearank.domain.risk_list import RiskList
from hearank.store.directory import Store

log = logging.getLogger(__name__)
_NAME = "%Y%m%dT%H%M%SZ.parquet"


def list_path(store: Store, as_of: datetime) -> Path:
    return store.path / "lists" / as_of.strftime(_NAME)


def save_list(store: Store, risks: RiskList) -> None:
    content = io.BytesIO()
    risks.hosts.write_parquet(content, metadata={"hearank": json.dumps(risks.header())})
    write_atomically(list_path(store, risks.as_of), content.getvalue())


def list_times(store: Store) -> list[datetime]:
    """The as-of times of the kept lists, oldest first.

    One from the future was made while the clock was wrong. It is left out, or it would hide every later list.
    """
    paths = (store.path / "lists").glob(f"{'[0-9]' * 8}T{'[0-9]' * 6}Z.parquet")
    times, tomorrow = (datetime.fromisoformat(path.stem).astimezone(UTC) for path in paths), now() + DAY
    return sorted(time for time in times if time <= tomorrow)


def read_list(store: Store, as_of: datetime) -> RiskList:
    path = list_path(store, as_of)
    try:
        content = path.read_bytes()  # once, so that the header and the rows are of the same file
        header = json.loads(pl.read_parquet_metadata(io.BytesIO(content))["hearank"])
        hosts = pl.read_parquet(content)
        if "unobserved_source" not in hosts:  # format 1 had none
            hosts = hosts.with_columns(unobserved_source=pl.lit(None, pl.String))
        return msgspec.convert(header | {"hosts": hosts}, RiskList)  # which passes over keys that it does not know
    except (OSError, ValueError, KeyError, TypeError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise StoreError(
            f"The list {path} is damaged or unreadable. Rebuild it with `hearank rank --as-of {format_time(as_of)}`."
        ) from error


def sound_lists(store: Store, times: Iterable[datetime]) -> Iterator[RiskList]:
    """The lists of these times, read one at a time. One that is damaged is passed over, with a warning."""
    for as_of in times:
        try:
            yield read_list(store, as_of)
        except StoreError as error:
            log.warning("%s", error)


def latest_list(store: Store, at: datetime | None = None) -> RiskList:
    """The newest sound list as of `at` or earlier."""
    times = list_times(store)
    for risks in sound_lists(store, (time for time in reversed(times) if at is None or time <= at)):
        return risks
    if at is not None and times:
        raise NotEnoughDataError(
            f"There is no list as of {format_time(at)} or earlier. "
            f"Make one with `hearank rank --as-of {format_time(at)}`."
        )
    raise NotEnoughDataError("There is no list yet. Make one with `hearank run`.")


def previous_list(store: Store, risks: RiskList) -> RiskList | None:
    """The last list of an earlier day, so that a rerun hides none of the day's changes. Failing that, of this day."""
    for before in (risks.as_of.replace(hour=0, minute=0, second=0), risks.as_of):
        with suppress(NotEnoughDataError):
            return latest_list(store, before - timedelta(seconds=1))
    return None
