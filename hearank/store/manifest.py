"""The manifest on disk, and the one way in which a list enters the store.

A list is written first, then the manifest, and then what has no role any more is deleted. Whoever reads the manifest
adds the files that it lacks, so a kill between two of those steps, or the loss of the manifest, changes no role.
It spares readers the lists' headers, and knows the verdict and the checksum of a list that has since been damaged.
"""

import zlib
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from datetime import datetime

import msgspec

from hearank.core import StoreError, now, write_atomically
from hearank.domain.manifest import Entry, Manifest, advance
from hearank.domain.risk_list import RiskList
from hearank.store import clock
from hearank.store.damage import damage_in
from hearank.store.directory import Store, UnreadableError
from hearank.store.list_files import DAILY, REFRESHED, described, entry_for, named, names_in, read_file, write_file
from hearank.store.migrations.lists import role_entries

MANIFEST = "lists.json"
_WAIT_SECONDS = 60


@dataclass(frozen=True)
class _Stored:
    entries: tuple[Entry, ...]
    checksum: int

    @classmethod
    def of(cls, entries: tuple[Entry, ...]) -> "_Stored":
        return cls(entries, zlib.crc32(msgspec.json.encode(entries)))


def read_manifest(store: Store) -> Manifest:
    """Every list in the store. The newest stays if its file has gone, so that no older one passes for it unremarked."""
    stored = _stored_or_empty(store)
    found = _with_files(store, stored)
    whole = Manifest.of([*found.entries, *(one for one in stored.entries[-1:] if one not in found.entries)])
    # A newer file may have come that a full disk or a kill kept out of the manifest.
    return found if whole.entries[-1:] == found.entries[-1:] else whole


def changing_lists(store: Store) -> AbstractContextManager[None]:
    """Hold this from reading the lists that a verdict rests on until that verdict is saved. Readers need no lock."""
    return store.lock("lists", _WAIT_SECONDS)


def admit(store: Store, risks: RiskList, *, daily: bool) -> Entry | None:
    """Keep a list, with its verdict. A refreshed one is not kept if a newer list is in service."""
    with changing_lists(store):
        stored = _stored_or_empty(store)
        before = _with_files(store, stored)
        entry = replace(entry_for(risks.as_of, before.next_revision(risks.as_of), daily=daily), check=risks.check)
        after = advance(before, entry, present(store, [one.as_of for one in before.entries]))
        if after == before:
            return None
        if entry in stored.entries:  # a deleted list had this name, and a kill must not leave us its verdict
            _write(store, before)
        entry = write_file(store, entry, risks)
        _write(store, Manifest.of([*after.without(entry).entries, entry]))
        for unneeded in [one for one in before.entries if not one.daily and one not in after.entries]:
            with suppress(OSError):  # the next list tries again
                (store.path / unneeded.file).unlink()
        return entry


def present(store: Store, times: list[datetime]) -> datetime:
    """The latest time that counts. A list that a wrong clock dated in the future would hide every later one."""
    limit = now() + clock.SKEW
    if times and times[-1] > limit:
        with suppress(StoreError):  # lists can be read without the database
            if clock.compare_clock(store).behind:
                return times[-1]
    return limit


def damaged_lists(store: Store) -> list[str]:
    return damage_in(_read, [store]) + damage_in(lambda entry: read_file(store, entry), read_manifest(store).entries)


def _with_files(store: Store, stored: Manifest) -> Manifest:
    known = {entry.file: entry for entry in stored.entries}
    files = names_in(store, REFRESHED) + names_in(store, DAILY)
    entries = [entry for file in files if (entry := known.get(file) or named(file))]
    entries += [entry for entry in role_entries(files, entries) if entry.file not in known]
    if stored.first_held and stored.trusted and stored.trusted not in entries:
        entries.append(stored.trusted)  # or deleting it would let an older list, which may be more lenient, judge
    return Manifest.of(entry if entry.check else described(store, entry) for entry in entries)


def _stored_or_empty(store: Store) -> Manifest:
    with suppress(StoreError):  # `doctor` tells of it
        return _read(store)
    return Manifest()


def _read(store: Store) -> Manifest:
    path = store.path / MANIFEST
    try:
        stored = msgspec.json.decode(path.read_bytes(), type=_Stored)
        if stored.checksum != _Stored.of(stored.entries).checksum:
            raise ValueError("another checksum")
    except (FileNotFoundError, NotADirectoryError):
        return Manifest()
    except PermissionError as error:
        raise UnreadableError.of(path, error) from error
    except (OSError, ValueError) as error:
        raise StoreError(f"{path} is damaged. No list is lost, and the next one writes it anew.") from error
    return Manifest(stored.entries)


def _write(store: Store, manifest: Manifest) -> None:
    write_atomically(store.path / MANIFEST, msgspec.json.encode(_Stored.of(manifest.entries)))
