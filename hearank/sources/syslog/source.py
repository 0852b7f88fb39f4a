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
    Diagnostic,
    InputError,
    SourceError,
    Subject,
    count_of,
    floor_hour,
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
from hearank.sources.protocol import Request
from hearank.sources.syslog.gathering import Gatherer, Origin
from hearank.sources.syslog.tailing import Place, head_of, new_lines
from hearank.sources.zones import to_utc

_BYTES_CHECKED = 2**16
_PACKED = (".gz", ".bz2", ".xz", ".zst")
_PACKING_PAUSE = timedelta(minutes=1)  # a packed file that changed this lately may not be whole yet
_SKIP_IT = "To leave a file or folder out, add its name to `skip` under [syslog]."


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
    kind, unit, sees_hosts, cluster = "syslog", "line", False, None

    @property
    def name(self) -> str:
        return self.settings.key

    def read(self, request: Request) -> Iterator[Batch]:
        """One batch, of all that is new in the files whatever its time. No line is read twice, though a poll read it.

        A file that cannot be read stops no other, but leaves the span unread.
        """
        self._check_timezone()
        known = None if request.again else request.bookmark
        before = msgspec.json.decode(known, type=_Bookmark) if known else _Bookmark()
        gatherer = Gatherer(self.name, self.settings.timezone, line_filter := self.line_filter())
        places, problems = self._read_files(before.places, gatherer)
        # A host that boots with a wrong clock must not move the start of a record.
        since, until = before.began or EARLIEST, now()
        clipped = ((max(first, since), min(last, until)) for first, last in gatherer.heard())
        heard = tuple((first, last) for first, last in clipped if first <= last)
        doubts = [*_ahead_of(until, gatherer), *_not_understood(gatherer)]
        if not (began := before.began or (heard[0][0] if heard else None)):
            empty = f"The files of {self.name} hold no whole line yet. Check `folder` and `files`."
            raise SourceError(str(self._unreadable(problems)) if problems else " ".join(map(str, doubts)) or empty)
        start = request.read[-1][1] if request.read and known else began
        bookmark = msgspec.json.encode(_Bookmark(began, places)).decode()
        yield Batch(
            (request.end if problems else min(start, request.end), request.end),
            events=with_identity(gatherer.events, line_filter),
            heard=heard,
            host_hours=gatherer.host_hours((since, until), start if request.read and known else None),
            counts=astuple(gatherer.tally),
            bookmark=None if bookmark == request.bookmark else bookmark,
            diagnostics=(*doubts, *(() if before.began else self._passed_over())),
        )
        if problems:
            raise SourceError(str(self._unreadable(problems)))

    def check(self, at: datetime, watermark: datetime | None) -> Iterator[Diagnostic]:
        self._check_timezone()
        files, problems = self.files()
        problems += [
            f"Cannot read {name_of(file.path)}. Give this user the right, as by the group `adm`."
            for file in files
            if not os.access(file.path, os.R_OK)
        ]
        if problems:
            yield self._unreadable(problems)
            return
        newest = max(files, key=lambda file: file.changed)
        held = f"{self.name} has {count_of(len(files), 'log')}, last written {format_time(newest.changed)}."
        yield Diagnostic("connection.ok", "ok", Subject("source", self.name), held)
        gatherer = Gatherer(self.name, self.settings.timezone, self.line_filter())
        with explaining(name := name_of(newest.path)), xopen(newest.path, "rb", threads=0) as content:
            gatherer.add(
                content.read(_BYTES_CHECKED) + content.readline(_BYTES_CHECKED), Origin(name, "any", newest.changed)
            )
        gatherer.flush()
        yield from (replace(doubt, severity="error") for doubt in _not_understood(gatherer))

    def _check_timezone(self) -> None:
        try:
            to_utc(pl.Series(dtype=pl.Datetime("us")), self.settings.timezone, self.name)
        except InputError as error:
            raise SourceError(f"`timezone` under [syslog]: {error}") from None

    def _passed_over(self) -> Iterator[Diagnostic]:
        """A hint at the files that no pattern names, since rsyslog is often set to call each after its host."""
        patterns = [*self.settings.files, *self.settings.skip]
        others = {name for _, _, names in os.walk(self.folder) for name in names if not _is_like(name, patterns)}
        if others:
            message = (
                f"{self.name}: not read, since `files` does not name them: {printable(some_of(sorted(others), 5))}."
            )
            yield Diagnostic("log-lines.files-passed-over", "info", Subject("source", self.name), message)

    def _unreadable(self, problems: list[str]) -> Diagnostic:
        return Diagnostic("connection.unreadable", "error", Subject("source", self.name), _first_of(problems), _SKIP_IT)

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

    def _read_files(self, before: dict[str, Place], gatherer: Gatherer) -> tuple[dict[str, Place], list[str]]:
        """How far each file has now been read, and what kept some from being read."""
        (files, problems), places, known = self.files(), {}, defaultdict(set)
        for place in before.values():
            known[place.head].add(place)
        for file in files:
            try:
                unchanged = before.get(file.state)
                state, place = (file.state, unchanged) if unchanged else self._read_file(file.path, known, gatherer)
                places[state] = place
                known[place.head].add(place)  # its packed copy may lie beside it
            except InputError as error:
                is_packing = file.path.suffix in _PACKED and now() - file.changed < _PACKING_PAUSE
                if file.path.exists() and not is_packing:
                    problems.append(str(error))
        gatherer.flush()
        return places, problems

    def _read_file(self, path: Path, known: dict[str, set[Place]], gatherer: Gatherer) -> tuple[str, Place]:
        folders, name = path.relative_to(self.folder).parts[:-1], name_of(path)
        with explaining(name), path.open("rb") as raw, xopen(raw, "rb", threads=0) as content:
            file = _File.of(path, os.fstat(raw.fileno()))  # anew, since the name may have passed to another file
            origin = Origin(name, name_of(Path(folders[0])) if folders else None, file.changed)
            head = head_of(content, origin.folder or "")
            for block, place in new_lines(content, head, known[head]):
                gatherer.add(block, origin)
                reached = place
        return file.state, reached


def _not_understood(gatherer: Gatherer) -> Iterator[Diagnostic]:
    undated = sorted(gatherer.undated.items())
    if said := [f"No new line of {file} was understood, such as {text[:160]!r}." for file, text in undated]:
        remedy = f"A line must begin with its date. {_SKIP_IT}"
        yield Diagnostic("log-lines.undated", "warning", Subject("source", gatherer.name), _first_of(said), remedy)


def _ahead_of(present: datetime, gatherer: Gatherer) -> Iterator[Diagnostic]:
    """Lines with no zone are read as UTC by default, which puts those of an eastern site in the future."""
    newest_hour = max((floor_hour(last) for _, last in gatherer.heard()), default=present)
    if newest_hour > present + HOUR:
        lead = format_duration(newest_hour - present)
        message = f"{gatherer.name} has lines that are over {lead} ahead of this machine's clock."
        yield Diagnostic("log-lines.ahead", "warning", Subject("source", gatherer.name), message, "Check `timezone`.")


def _first_of(problems: list[str]) -> str:
    more = len(problems) - 1
    return problems[0] + (f" The same goes for {more:,} more." if more else "")


def _is_like(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
