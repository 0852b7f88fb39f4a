"""Which list is in service, which one a hold keeps in its place, and which one the next is compared with.

Lists never change. Each enters the manifest once, with its verdict, and a confirmation enters as a copy with another.
Every role follows from the entries' order, and dropping an entry that has no role changes none. So the files that are
left give the same roles as the manifest did.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from operator import attrgetter
from typing import Self

from hearank.domain.risk_list import Check

_NEWEST_KEPT = 2  # the list in service, and one to fall back on


@dataclass(frozen=True, order=True)
class Entry:
    as_of: datetime
    revision: int  # counts the lists of one time, of both kinds, so that the last made is in service
    file: str  # within the store
    daily: bool  # or else a refresh made it
    check: Check | None = field(compare=False)  # None while its file cannot tell
    checksum: int | None = field(default=None, compare=False)

    @property
    def held(self) -> bool:
        return self.check == "held"


@dataclass(frozen=True)
class Manifest:
    entries: tuple[Entry, ...] = ()  # oldest first

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> Self:
        return cls(tuple(sorted(entries, key=attrgetter("as_of", "revision", "file"))))

    def until(self, at: datetime | None) -> Self:
        return self.of(entry for entry in self.entries if at is None or entry.as_of <= at)

    def without(self, unwanted: Entry) -> Self:
        return self.of(entry for entry in self.entries if entry != unwanted)

    def of_kind(self, *, daily: bool) -> Self:
        return self.of(entry for entry in self.entries if entry.daily == daily)

    def next_revision(self, as_of: datetime) -> int:
        return 1 + max((entry.revision for entry in self.entries if entry.as_of == as_of), default=0)

    @property
    def newest(self) -> Entry | None:
        """The list in service."""
        return self.entries[-1] if self.entries else None

    @property
    def last_unheld(self) -> Entry | None:
        """The list whose order stands during a hold."""
        return next((entry for entry in reversed(self.entries) if entry.check and not entry.held), None)

    @property
    def trusted(self) -> Entry | None:
        """The list that the next is compared with.

        A refreshed one that merely passed does only while there is no other, or a fault could creep in by the minute.
        """
        accepted = [entry for entry in self.entries if entry.check in ("passed", "confirmed")]
        vouched_for = [entry for entry in accepted if entry.daily or entry.check == "confirmed"]
        return vouched_for[-1] if vouched_for else next(iter(accepted), None)

    @property
    def first_held(self) -> Entry | None:
        """The list that began the hold. A refresh that passes ends the hold of refreshes, but not a daily list's."""
        trusted, unheld = self.trusted, self.last_unheld
        held = (entry for entry in self.entries if entry.held)
        return next((entry for entry in held if not (end := trusted if entry.daily else unheld) or entry > end), None)

    def is_behind_a_hold(self, as_of: datetime) -> bool:
        """Whether a list of this time would be older than a held one in service, and revise none that is held."""
        revised = (entry for entry in self.entries if entry.as_of == as_of)
        is_older = bool(self.newest and self.newest.held and as_of < self.newest.as_of)
        return is_older and not any(entry.held for entry in revised)


def advance(manifest: Manifest, entry: Entry, present: datetime) -> Manifest:
    """The manifest after a new list, without the refreshed lists that have no role any more.

    A backdated refresh changes nothing. Lists after `present` were dated by a wrong clock, and have no role.
    """
    known = Manifest.of([*manifest.entries, entry])
    standing = known.until(max(present, entry.as_of))
    if not entry.daily and entry != standing.newest:
        return manifest
    needed = {*standing.entries[-_NEWEST_KEPT:], standing.last_unheld, standing.trusted, standing.first_held}
    return Manifest.of(one for one in known.entries if one.daily or one in needed)
