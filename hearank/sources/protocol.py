"""The contract that every source keeps if it is pulled. To support another, implement it and name it in `registry`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Protocol, TypeVar

from hearank.core import EARLIEST, Diagnostic, Span, floor_hour, track, unread_spans
from hearank.core.executors import open_executor
from hearank.domain.liveness import Memory
from hearank.domain.monitoring import Batch

Piece = TypeVar("Piece")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Request:
    """What the hour's ingest asks of a source, or the minute's poll."""

    start: datetime | None  # None: from where the record began, or from the oldest that the source has
    end: datetime
    again: bool = False  # also read what has been read before
    # Set in a poll, to those that cannot wait an hour. A source need then give nothing else, and should be quick.
    signals: frozenset[str] | None = None
    dask: str | None = None  # a cluster, for a source whose work can be done elsewhere

    # What the store holds of this source. Hours that were lately found empty are left out, to be asked for again.
    read: Sequence[Span] = ()
    memory: Memory = field(default_factory=Memory)
    bookmark: str | None = None  # of its last batch that had one
    overdue: frozenset[str] = frozenset()  # in a poll of a log: the hosts whose next line is news

    @property
    def is_poll(self) -> bool:
        return self.signals is not None

    @property
    def span(self) -> Span:
        return self.start or EARLIEST, self.end

    def start_or(self, first_pull: timedelta) -> datetime:
        """Where to begin: as asked, or where the record does, or this far back if there is none."""
        return self.start or (self.read[0][0] if self.read else self.end - min(first_pull, self.end - EARLIEST))

    def wanted(self, start: datetime, late: timedelta) -> list[Span]:
        """What the store lacks from `start` on, and the end of what was read, since evidence may arrive this `late`."""
        settled = floor_hour(min(self.read[-1][1], self.end) - late) if self.read and not self.again else EARLIEST
        final = [(first, min(last, settled)) for first, last in self.read if first < settled]
        return unread_spans((start, self.end), final)


class Source(Protocol):
    @property
    def name(self) -> str:
        """All that it gives is kept under this, and users see it. It holds no secret."""

    @property
    def kind(self) -> str:
        """The name of its section of the settings."""

    @property
    def unit(self) -> str:
        """What the `counts` of its batches are of."""

    @property
    def sees_hosts(self) -> bool:
        """Whether it tells which hosts report. If not it is a log: it gives events, and when it `heard` anything."""

    @property
    def cluster(self) -> str | None:
        """Sources of one cluster are replicas, so it is enough that one of them can be read."""

    def read(self, request: Request) -> Iterator[Batch]:
        """Oldest first. A batch has all that its span holds, and a poll gives each failure just as an ingest does.

        Raises `SourceError` when it can go no further. The batches before that stand.
        """

    def check(self, at: datetime, watermark: datetime | None) -> Iterator[Diagnostic]:
        """What `doctor` says of it. This changes nothing."""


def read_each(
    read: Callable[[Piece], Result], pieces: Sequence[Piece], title: str, threads: int = 1, dask: str | None = None
) -> Iterator[Result]:
    """In order, with progress shown. A piece may be read twice or on another machine, so it needs no store."""
    if pieces:
        with open_executor(dask, threads) as executor:
            yield from track(executor.map(read, pieces), f"Reading {title}", len(pieces))
