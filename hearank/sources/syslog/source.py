"""A folder of rotating log files, as a source that is pulled."""

import os
import stat
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import msgspec
import polars as pl
from xopen import xopen

from hearank.core import (
    EARLIEST,
    HOUR,
    Finding,
    InputError,
    SourceError,
    Span,
    count_of,
    format_duration,
    format_time,
    now,
    printable,
    some_of,
)
from hearank.domain.monitoring import Batch
from hearank.domain.pulled import with_identity
from hearank.settings.logs import SyslogSettings
from hearank.sources.inputs import explaining, name_of
from hearank.sources.logs import LineFilter
from hearank.sources.protocol import Poll, Request
from hearank.sources.syslog.gathering import Gatherer, Origin
from hearank.sources.syslog.tailing import Place, head_of, new_lines
from hearank.sources.zones import to_utc

_BYTES_CHECKED = 2**16
_PACKED = (".gz", ".bz2", ".xz", ".zst")
_PACKING_PAUSE = timedelta(minutes=1)  # a packed file that changed this lately may not be whole yet


class _Bookmark(msgspec.Struct):
    began: datetime | None = None  # the hour of the oldest line
    places: dict[str, Place] = {}  # by `_File.state`


class _File(NamedTuple):
    path: Path
    state: str  # stays the same for as long as its content does, even if it is renamed
    changed: datetime

    @classmethod
    def of(cls, path: Path, status: os.stat_result) -> "_File":
        state = f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"
        return cls(path, state, datetime.fromtimestamp(status.st_mtime, UTC))


@dataclass(frozen=True)
class SyslogFolder:
    folder: Path
    settings: SyslogSettings
    line_filter: Callable[[], LineFilter]
    cluster = None
    concurrency = 1

    @property
    def name(self) -> str:
        return self.settings.key

    def plan(self, request: Request, read: Sequence[Span]) -> list["Window"]:
        """One window, for all that is new in the files whatever its time."""
        self._check_timezone()
        fresh = request.again or not request.bookmark
        bookmark = _Bookmark() if fresh else msgspec.json.decode(request.bookmark or "", type=_Bookmark)
        start = min(read[-1][1], request.end) if read and not fresh else None
        return [Window(self, start, request.end, bookmark, self.line_filter())]

    def poll(self, poll: Poll) -> Iterator[Batch]:
        """The bookmark moves on, so an ingest does not read these lines again."""
        start, end = poll.span
        for window in self.plan(Request(None, end, bookmark=poll.bookmark), [(start, start)]):
            batch = window.read()
            yield replace(batch, bookmark=None) if batch.bookmark == poll.bookmark else batch

    def check(self, at: datetime, watermark: datetime | None) -> Iterator[Finding]:
        self._check_timezone()
        files, problems = self.files()
        problems += [
            f"Cannot read {name_of(file.path)}. Give this user the right, as by the group `adm`."
            for file in files
            if not os.access(file.path, os.R_OK)
        ]
        if problems:
            yield Finding("connection", "error", _first_of(problems))
            return
        newest = max(files, key=lambda file: file.changed)
        held = f"{self.name} has {count_of(len(files), 'log')}, last written {format_time(newest.changed)}."
        yield Finding("connection", "ok", held)
        gatherer = Gatherer(self.name, self.settings.timezone, self.line_filter())
        with explaining(name := name_of(newest.path)), xopen(newest.path, "rb", threads=0) as content:
            gatherer.add(
                content.read(_BYTES_CHECKED) + content.readline(_BYTES_CHECKED), Origin(name, "any", newest.changed)
            )
        gatherer.flush()
        yield from (Finding("log lines", "error", message) for message in _not_understood(gatherer))

    def _check_timezone(self) -> None:
        try:
            to_utc(pl.Series(dtype=pl.Datetime("us")), self.settings.timezone, self.name)
        except InputError as error:
            raise SourceError(f"`timezone` under [syslog]: {error}") from None

    def passed_over(self) -> tuple[str, ...]:
        """A hint at the files that no pattern names, since rsyslog is often set to call each after its host."""
        patterns = [*self.settings.files, *self.settings.skip]
        others = {name for _, _, names in os.walk(self.folder) for name in names if not _is_like(name, patterns)}
        named = printable(some_of(sorted(others), 5))
        return (f"{self.name}: not read, since `files` does not name them: {named}.",) if others else ()

    def files(self) -> tuple[list[_File], list[str]]:
        """The logs, and what kept others from being listed."""
        files, errors = [], list[OSError]()
        for folder, inner, names in os.walk(self.folder, onerror=errors.append):
            inner[:] = [name for name in inner if not _is_like(name, self.settings.skip)]
            for name in names:
                if _is_like(name, self.settings.files) and not _is_like(name, self.settings.skip):
                    try:
                        if stat.S_ISREG((status := Path(folder, name).stat()).st_mode):
                            files.append(_File.of(Path(folder, name), status))
                    except FileNotFoundError:  # rotated meanwhile
                        continue
                    except OSError as error:
                        errors.append(error)
        problems = [f"Cannot read {name_of(Path(error.filename))}: {error.strerror}." for error in errors]
        if not files:
            none = f"{name_of(self.folder)} has no file named like {' or '.join(self.settings.files)}."
            raise SourceError(f"{problems[0] if problems else none} Check `folder` and `files` under [syslog].")
        return sorted(files), problems


@dataclass(frozen=True)
class Window:
    source: SyslogFolder
    start: datetime | None  # None: from the oldest line
    end: datetime
    bookmark: _Bookmark
    line_filter: LineFilter

    @property
    def span(self) -> Span:
        return self.start or self.end, self.end

    def read(self) -> Batch:
        """A file that cannot be read stops no other, but leaves the span unread."""
        name, (files, problems), places, known = self.source.name, self.source.files(), {}, defaultdict(set)
        gatherer = Gatherer(name, self.source.settings.timezone, self.line_filter)
        for place in self.bookmark.places.values():
            known[place.head].add(place)
        for file in files:
            try:
                unchanged = self.bookmark.places.get(file.state)
                state, place = (file.state, unchanged) if unchanged else self._read_file(file.path, known, gatherer)
                places[state] = place
                known[place.head].add(place)  # its packed copy may lie beside it
            except InputError as error:
                is_packing = file.path.suffix in _PACKED and now() - file.changed < _PACKING_PAUSE
                if file.path.exists() and not is_packing:
                    problems.append(str(error))
        gatherer.flush()
        # A host that boots with a wrong clock must not move the start of a record.
        since, until = self.bookmark.began or EARLIEST, now()
        heard = tuple((max(first, since), last) for first, last in gatherer.heard() if since < last and first <= until)
        began = self.bookmark.began or (heard[0][0] if heard else None)
        notes = _not_understood(gatherer)
        remarks = [*_ahead_of(until, gatherer), *([_first_of(notes)] if notes else [])]
        if not began:
            empty = f"The files of {name} hold no whole line yet. Check `folder` and `files`."
            raise SourceError(_first_of(problems + notes) if problems else " ".join(remarks) or empty)
        return Batch(
            (self.end if problems else min(self.start or began, self.end), self.end),
            events=with_identity(gatherer.events, self.line_filter),
            heard=heard,
            counts=astuple(gatherer.tally),
            bookmark=msgspec.json.encode(_Bookmark(began, places)).decode(),
            notes=tuple(remarks),
            hints=() if self.bookmark.began else self.source.passed_over(),
            failure=_first_of(problems) if problems else None,
        )

    def _read_file(self, path: Path, known: dict[str, set[Place]], gatherer: Gatherer) -> tuple[str, Place]:
        folders, name = path.relative_to(self.source.folder).parts[:-1], name_of(path)
        with explaining(name), path.open("rb") as raw, xopen(raw, "rb", threads=0) as content:
            file = _File.of(path, os.fstat(raw.fileno()))  # anew, since the name may have passed to another file
            origin = Origin(name, name_of(Path(folders[0])) if folders else None, file.changed)
            head = head_of(content, origin.folder or "")
            for block, place in new_lines(content, head, known[head]):
                gatherer.add(block, origin)
                reached = place
        return file.state, reached


def _not_understood(gatherer: Gatherer) -> list[str]:
    return [
        f"No new line of {file} was understood, such as {text[:160]!r}. A line must begin with its date."
        for file, text in sorted(gatherer.undated.items())
    ]


def _ahead_of(present: datetime, gatherer: Gatherer) -> Iterator[str]:
    """Lines with no zone are read as UTC by default, which puts those of an eastern site in the future."""
    newest_hour = max((last - HOUR for _, last in gatherer.heard()), default=present)
    if newest_hour > present + HOUR:
        lead = format_duration(newest_hour - present)
        yield f"{gatherer.name} has lines that are over {lead} ahead of this machine's clock. Check `timezone`."


def _first_of(problems: list[str]) -> str:
    more = len(problems) - 1
    others = f" The same goes for {more:,} more." if more else ""
    return f"{problems[0]}{others} To leave a file or folder out, add its name to `skip` under [syslog]."


def _is_like(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
