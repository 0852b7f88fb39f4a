"""The contract that every source keeps if it is pulled. To support another, implement it and name it in `registry`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Protocol

from hearank.core import EARLIEST, Finding, Span, floor_hour, unread_spans
from hearank.domain.monitoring import Batch


@dataclass(frozen=True)
class Request:
    start: datetime | None  # None: from where the record began, or from the oldest that the source has
    end: datetime
    again: bool = False  # also read what has been read before
    bookmark: str | None = None  # of this source's last batch that had one


@dataclass(frozen=True)
class Poll:
    """What a refresh asks for."""

    span: Span  # mostly a few minutes
    signals: frozenset[str]  # those that can be failures. A source need give no others
    bookmark: str | None


class Window(Protocol):
    """A piece of time to read. It may be read twice, out of order or on another machine, so it needs no store."""

    @property
    def span(self) -> Span: ...

    def read(self) -> Batch:
        """All of the span or nothing: a partial answer raises `SourceError`, and the span stays unread."""


class Source(Protocol):
    @property
    def name(self) -> str:
        """Its watermark and its sightings are kept under this, and users see it. It holds no secret."""

    @property
    def cluster(self) -> str | None:
        """Sources of one cluster are replicas, so it is enough that one of them can be read."""

    @property
    def concurrency(self) -> int:
        """How many windows may be read at once."""

    def plan(self, request: Request, read: Sequence[Span]) -> Sequence[Window]:
        """The windows that are wanted, oldest first, given the spans that have been read.

        Hours that were lately found empty are left out of `read`, so that they are asked for again.
        """

    def poll(self, poll: Poll) -> Iterator[Batch]:
        """The span's failures, as cheaply as can be, and each exactly as a window would give it. Oldest first."""

    def check(self, at: datetime, watermark: datetime | None) -> Iterator[Finding]:
        """What `doctor` says of it. This changes nothing."""


def wanted_spans(request: Request, read: Sequence[Span], late: timedelta) -> list[Span]:
    """What a request lacks, and the end of what was read, since evidence may arrive this `late`."""
    settled = floor_hour(min(read[-1][1], request.end) - late) if read and not request.again else EARLIEST
    final = [(first, min(last, settled)) for first, last in read if first < settled]
    return unread_spans((request.start or EARLIEST, request.end), final)
