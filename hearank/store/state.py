"""The saved fleet state. It is only a cache, so a file that is missing or damaged is as good as none.

Each file is a ZIP archive of a header and Parquet frames, replaced whole. ZIP gives every frame a checksum, and lets
a reader take only those that it needs.
"""

import zipfile
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Generic, Literal, TypeVar

import msgspec
import polars as pl

from hearank.core import StoreError, Subject, atomic_path, warn
from hearank.store.directory import Store

FOLDER = "state"
Name = Literal["fleet", "survey"]
Header = TypeVar("Header")

_HEADER = "header.json"
_HOST = pl.col("host")
_ROW_GROUP = 5_000  # small enough that a search for a few hosts or days passes most rows over
# A damaged archive's offsets, flags and methods may be anything.
_DAMAGE = (OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile, msgspec.DecodeError)


class DamagedStateError(StoreError):
    """Whoever meets this builds the state anew."""


@dataclass(frozen=True)
class Saved(Generic[Header]):
    """An open file, which stays as it is when a newer one takes its name."""

    header: Header
    _archive: zipfile.ZipFile
    _frames: dict[str, pl.DataFrame] = field(default_factory=dict)
    _scans: dict[str, pl.LazyFrame] = field(default_factory=dict)
    _unpacked: dict[str, tuple[Set[str], pl.DataFrame]] = field(default_factory=dict)

    def frame(self, name: str) -> pl.DataFrame:
        if name not in self._frames:
            self._frames[name] = pl.read_parquet(self._content(name)).rechunk()
        return self._frames[name]

    def scan(self, name: str) -> pl.LazyFrame:
        """For a large frame of which little is needed. It stays packed in memory."""
        if name not in self._scans:
            self._scans[name] = pl.scan_parquet(self._content(name))
        return self._scans[name]

    def of_hosts(self, name: str, hosts: Set[str]) -> pl.DataFrame:
        """Some rows of such a frame. Each refresh asks for the hosts of the last and a few more, so those are kept."""
        had, rows = self._unpacked.get(name) or (frozenset(), self.scan(name).clear().collect())
        if hosts != had:
            more = [self.scan(name).filter(_HOST.is_in(list(new))).collect()] if (new := hosts - had) else []
            rows = pl.concat([rows.filter(_HOST.is_in(list(hosts))), *more]).sort("host", maintain_order=True)
        self._unpacked[name] = frozenset(hosts), rows
        return rows

    def _content(self, name: str) -> bytes:
        try:
            return self._archive.read(f"{name}.parquet")
        except _DAMAGE as error:
            raise DamagedStateError(f"{self._archive.filename} is damaged: {error}") from error


def open_state(store: Store, name: Name, kind: type[Header]) -> Saved[Header] | None:
    try:
        archive = zipfile.ZipFile(path_of(store, name))
        return Saved(msgspec.json.decode(archive.read(_HEADER), type=kind), archive)
    except _DAMAGE:
        return None


def save_state(store: Store, name: Name, header: object, frames: Mapping[str, pl.DataFrame]) -> None:
    """A state that cannot be saved costs only time, so that is no error."""
    try:
        with atomic_path(path_of(store, name)) as scratch, zipfile.ZipFile(scratch, "w") as archive:
            archive.writestr(_HEADER, msgspec.json.encode(header))
            for member, rows in frames.items():
                rows.write_parquet(content := BytesIO(), compression="lz4", row_group_size=_ROW_GROUP)
                archive.writestr(f"{member}.parquet", content.getbuffer())
    except StoreError as error:
        warn("store.state-unsaved", Subject("store"), f"The fleet's state was not saved, so reads are slower. {error}")


def path_of(store: Store, name: Name) -> Path:
    return store.path / FOLDER / f"{name}.zip"
