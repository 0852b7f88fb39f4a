"""The list in service. Every reader gets it from `ListReader.serving`, which passes over lists that cannot be read."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from operator import attrgetter

from hearank.core import Diagnostic, NotEnoughDataError, StoreError, Subject, format_time, report
from hearank.domain.holding import status_over_order
from hearank.domain.manifest import Entry, Manifest
from hearank.domain.risk_list import RiskList
from hearank.store.directory import Store, UnreadableError
from hearank.store.list_files import read_file
from hearank.store.manifest import present, read_manifest

_Role = Callable[[Manifest], Entry | None]
_REMEMBERED = 2  # as many as one question needs


@dataclass(frozen=True)
class Found:
    """The list that has a role, or failing that, the one that would have it next."""

    entry: Entry | None = None
    risks: RiskList | None = field(default=None, compare=False)
    passed_over: tuple[StoreError, ...] = ()  # why each list with a better claim could not be read


@dataclass(frozen=True)
class Serving:
    newest: Found
    frozen: Found | None = None  # while the newest is held: the last that was not, whose order stands

    @property
    def passed_over(self) -> tuple[Diagnostic, ...]:
        about, newest = Subject("list"), _in_brief(self.newest.passed_over)
        frozen = _in_brief(self.frozen.passed_over if self.frozen else ())
        return (
            *(Diagnostic("list.damaged", "warning", about, f"A newer list was passed over. {why}") for why in newest),
            *(Diagnostic("list.order-lost", "warning", about, f"The hold lost its order. {why}") for why in frozen),
        )

    @property
    def risks(self) -> RiskList | None:
        """The newest sound list, in the order that stands. It says what was passed over, so all who show it do."""
        risks = self.newest.risks
        if risks and self.frozen:
            risks = status_over_order(risks, self.frozen.risks)
        return risks and replace(risks, diagnostics=(*self.passed_over, *risks.diagnostics))


def _in_brief(errors: tuple[StoreError, ...]) -> list[str]:
    """One text for all of them, if there are any."""
    more = f" `hearank doctor` names {len(errors) - 1:,} more that cannot be read." if errors[1:] else ""
    return [f"{first}{more}" for first in errors[:1]]


@dataclass
class ListReader:
    """A process that stays keeps one, and reads no list again that it has just read."""

    store: Store
    _remembered: dict[Entry, tuple[object, RiskList]] = field(default_factory=dict, init=False)

    def serving(self, at: datetime | None = None, *, daily: bool | None = None) -> Serving:
        """As of `at` or earlier. With `daily`, among the lists of that kind alone."""
        manifest = self.manifest(at, daily=daily)
        while True:
            newest = self._find(manifest, attrgetter("newest"))
            is_held = newest.risks and newest.risks.held and daily is None
            serving = Serving(newest, self._find(manifest, attrgetter("last_unheld")) if is_held else None)
            # A refresh may have deleted a list between our reading the manifest and the list.
            if not serving.passed_over or manifest == (manifest := self.manifest(at, daily=daily)):
                return serving

    def trusted(self, manifest: Manifest) -> Found:
        """The list that the next is compared with."""
        return self._find(manifest, attrgetter("trusted"))

    def manifest(self, at: datetime | None = None, *, daily: bool | None = None) -> Manifest:
        manifest = read_manifest(self.store)
        manifest = manifest.until(present(self.store, [entry.as_of for entry in manifest.entries])).until(at)
        return manifest if daily is None else manifest.of_kind(daily=daily)

    def _find(self, manifest: Manifest, role: _Role) -> Found:
        passed_over: list[StoreError] = []
        while entry := role(manifest):
            try:
                return Found(entry, self._read(entry), tuple(passed_over))
            except StoreError as error:
                passed_over.append(error)
                manifest = manifest.without(entry)
        return Found(passed_over=tuple(passed_over))

    def _read(self, entry: Entry) -> RiskList:
        """A file that is touched at all has been damaged or restored, and is read again."""
        try:
            status = (self.store.path / entry.file).stat()
        except OSError:
            return read_file(self.store, entry)  # which says why
        version = status.st_ino, status.st_ctime_ns, status.st_size
        known = self._remembered.pop(entry, None)
        risks = known[1] if known and known[0] == version else read_file(self.store, entry)
        self._remembered = dict([*self._remembered.items(), (entry, (version, risks))][-_REMEMBERED:])
        return risks


def newest_list(store: Store, at: datetime | None = None, *, daily: bool | None = None) -> RiskList:
    """The list in service, for a reader that cannot do without one. What was passed over is logged too."""
    reader = ListReader(store)
    serving = reader.serving(at, daily=daily)
    if risks := serving.risks:
        report(*serving.passed_over)
        return risks
    for why in serving.newest.passed_over[:1]:
        raise why if isinstance(why, UnreadableError) else NotEnoughDataError(f"No list can be used. {why}")
    if at is not None and reader.manifest().entries:
        raise NotEnoughDataError(
            f"There is no list as of {format_time(at)} or earlier. "
            f"Make one with `hearank rank --as-of {format_time(at)}`."
        )
    raise NotEnoughDataError("There is no list yet. Make a daily one with `hearank run`.")


def read(store: Store, at: datetime | None = None) -> RiskList | None:
    """The newest refreshed list, if one is kept."""
    return ListReader(store).serving(at, daily=False).risks
