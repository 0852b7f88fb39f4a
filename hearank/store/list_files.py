"""A list on disk: one Parquet file with the header inside, so that one rename publishes it whole. It never changes."""

import io
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import polars as pl

from hearank.core import StoreError, format_time, write_atomically
from hearank.domain.manifest import Entry
from hearank.domain.risk_list import LISTED_HOSTS, RiskList
from hearank.store import parquet
from hearank.store.directory import Store, UnreadableError, file_names
from hearank.store.migrations.lists import upgrade_list

DAILY, REFRESHED = "lists", "current"
_NAME = re.compile(r"([0-9]{8}T[0-9]{6}Z)(?:\.r([0-9]+))?\.parquet")


def entry_for(as_of: datetime, revision: int, *, daily: bool) -> Entry:
    suffix = f".r{revision}" if revision > 1 else ""
    name = f"{as_of:%Y%m%dT%H%M%SZ}{suffix}.parquet"
    return Entry(as_of, revision, f"{DAILY if daily else REFRESHED}/{name}", daily, None)


def names_in(store: Store, folder: str) -> list[str]:
    """The files of a folder, as entries name them."""
    return [f"{folder}/{name}" for name in file_names(store.path / folder)]


def named(file: str) -> Entry | None:
    """What a file's name says, if it is a list's."""
    folder, _, name = file.partition("/")
    with suppress(ValueError):  # a name of that shape which is no date is not ours
        if parts := _NAME.fullmatch(name):
            return Entry(datetime.fromisoformat(parts[1]), int(parts[2] or 1), file, folder == DAILY, None)
    return None


def write_file(store: Store, entry: Entry, risks: RiskList) -> Entry:
    """The entry, with the checksum of what was written. A refreshed list lasts a minute, so it is not compressed."""
    (header, rows), content = risks.stored(), io.BytesIO()
    metadata = {"hearank": json.dumps(header)}
    rows.write_parquet(
        content, compression="zstd" if entry.daily else "uncompressed", statistics=False, metadata=metadata
    )
    write_atomically(store.path / entry.file, written := content.getvalue())
    return replace(entry, checksum=zlib.crc32(written))


def read_file(store: Store, entry: Entry) -> RiskList:
    with _naming_damage(store, entry) as path:
        content = path.read_bytes()
        if entry.checksum not in (None, zlib.crc32(content)):
            raise ValueError("another checksum")
        header = json.loads(pl.read_parquet_metadata(io.BytesIO(content))["hearank"])
        risks = upgrade_list(header, pl.read_parquet(content))
        if LISTED_HOSTS.keys() - risks.hosts.columns:
            raise ValueError("too few columns")
        return risks


def described(store: Store, entry: Entry) -> Entry:
    """The entry with the time and the verdict that its file's header has, if that can be read."""
    with suppress(StoreError), _naming_damage(store, entry) as path, path.open("rb") as file:
        header = json.loads(pl.read_parquet_metadata(file)["hearank"])
        return replace(entry, as_of=datetime.fromisoformat(header["as_of"]), check=header.get("check", "none"))
    return entry


@contextmanager
def _naming_damage(store: Store, entry: Entry) -> Iterator[Path]:
    path = store.path / entry.file
    remedy = "Delete it, and run `hearank refresh`."
    if entry.daily:
        remedy = (
            f"Rebuild it with `hearank rank --as-of {format_time(entry.as_of)}`, "
            "or, if it has a later revision, restore or delete it."
        )
    try:
        yield path
    except PermissionError as error:
        raise UnreadableError.of(path, error) from error
    except FileNotFoundError as error:
        task = "rank" if entry.daily else "refresh"
        raise StoreError(f"The list {path} is missing. Restore it, or run `hearank {task}`.") from error
    except (ValueError, KeyError, TypeError, *parquet.READ_ERRORS) as error:
        raise StoreError(f"The list {path} is damaged or unreadable. {remedy}") from error
