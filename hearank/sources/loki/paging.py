"""Reading a span of Loki's lines in queries that it will answer, so that no line is doubled, or lost unsaid.

Loki has no cursor, and only a full page hints that there is more. So a full page is trusted up to its last instant,
and the next begins at that instant. An instant that fills a page by itself is read in parts, by filters that split it.

A query that is over a limit of size or time is halved. What Loki refuses even in the smallest is passed over.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import NamedTuple, Self

import msgspec

from hearank.core import SourceError, Span, now
from hearank.settings.logs import LokiSettings
from hearank.sources.connection import TooLargeError, TooSlowError
from hearank.sources.loki.client import Client, Entry, LongSpanError, to_nanoseconds
from hearank.sources.loki.splitting import opposite_filters
from hearank.sources.stalls import first_readable

_MILLISECOND, _SECOND = 10**6, 10**9
# The shortest span that is tried. A refusal comes at once, but each time-out takes a minute or two.
_SHORTEST_REFUSED, _SHORTEST_TIMED_OUT = _MILLISECOND, 60 * _SECOND
_FEWEST_LINES = 2  # with which paging goes forward
_GROW_AFTER = 8  # answers that the limits cut short
_MOST_SPLITS = 40  # one within another. Each about halves an instant's lines


class UnreadableError(SourceError):
    """Loki answers, but gave no line of some span and refused a part of it."""


class Page(NamedTuple):
    """With those before it, it has every line up to `end`, unless it has a `refusal` of the time from `start`."""

    start: int
    end: int
    entries: list[Entry]
    is_full: bool = False
    refusal: str = ""


class _Limits(msgspec.Struct):
    """Of one query."""

    lines: int
    nanoseconds: int
    cut_short: int = 0  # answers, since they last changed
    were_in_vain: bool = False  # they say nothing of what is read next


class Pager:
    def __init__(self, server: LokiSettings, bookmark: str | None = None, *, is_patient: bool = True) -> None:
        """Unless it `is_patient`, a time-out is an error."""
        self._is_patient = is_patient
        self._most = _Limits(server.page_size, int(server.window.total_seconds()) * _SECOND)
        self._limits = msgspec.json.decode(bookmark or msgspec.json.encode(self._most), type=_Limits)
        self._clients = ExitStack()
        self.client = self._clients.enter_context(Client(server))
        self._once = self._clients.enter_context(Client(server.with_values(retries=0)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._clients.close()

    @property
    def bookmark(self) -> str:
        """What it has learned of the server's limits, for the next to begin with."""
        return msgspec.json.encode(self._limits).decode()

    def sample(self, query: str, span: Span, count: int = 1, *, backward: bool = False) -> list[Entry]:
        """Up to `count` of the span's first lines or, going `backward`, of its last. They come oldest first."""
        (start, end), refusal = map(to_nanoseconds, span), ""
        while start < end:
            if (page := self._page(query, start, end, count, backward=backward)).entries:
                return page.entries
            refusal = refusal or page.refusal
            start, end = (start, page.start) if backward else (page.end, end)
        if refusal:
            raise UnreadableError(refusal)
        return []

    def pages(self, query: str, span: Span) -> Iterator[Page]:
        """Every line of the span once, oldest first."""
        start, end = map(to_nanoseconds, span)
        while start < end:
            page = self._page(query, start, end, self._most.lines)
            if not page.is_full:
                yield page
                start = page.end
            elif page.entries[0].nanoseconds < (last := page.entries[-1].nanoseconds):
                yield Page(start, last, [entry for entry in page.entries if entry.nanoseconds < last])
                start = last
            else:
                yield from self._crowded(query, page.entries, _MOST_SPLITS)
                yield Page(last, start := last + 1, [])

    def _crowded(self, query: str, entries: list[Entry], splits_left: int) -> Iterator[Page]:
        """The lines of the one instant with which `query` filled a page. None of these pages `end`s after it."""
        instant, filters = entries[0].nanoseconds, opposite_filters(entries)
        if not (filters and splits_left):
            refusal = (
                f"{self.client.server.url} has over {len(entries):,} lines of one instant that no filter tells apart. "
                "Raise `page_size`, and the server's max_entries_limit_per_query."
            )
            self._limits.were_in_vain = True
            yield Page(instant, instant + 1, entries, refusal=refusal)
            return
        for part in (f"{query} {stage}" for stage in filters):
            page = self._page(part, instant, instant + 1, self._most.lines)
            if page.is_full:
                yield from self._crowded(part, page.entries, splits_left - 1)
            else:
                yield page if page.refusal else page._replace(end=instant)

    def _page(self, query: str, start: int, end: int, most: int, *, backward: bool = False) -> Page:
        """Of as much of the time as Loki will answer for, from its start or else from its end."""

        def part(length: int) -> tuple[int, int]:
            return (max(start, end - length), end) if backward else (start, min(end, start + length))

        is_up = False
        while True:
            lines, (first, last) = min(self._limits.lines, most), part(self._limits.nanoseconds)
            try:
                entries = self._ask(query, first, last, lines, "backward" if backward else "forward")
            except (TooLargeError, TooSlowError) as error:
                if isinstance(error, TooSlowError):
                    if not self._is_patient:
                        raise
                    is_up = is_up or self._answers(query)
                if not self._shrink(error, lines, last - first) and (is_up or self._answers(query)):
                    self._limits.were_in_vain = True
                    length = self._unreadable_length(query, start, end, last - first, backward=backward)
                    return Page(*part(length), [], refusal=_explained(error))
            else:
                self._grow(lines=len(entries) >= lines and lines < most, span=last - first < end - start)
                return Page(first, last, entries, is_full=len(entries) >= lines)

    def _unreadable_length(self, query: str, start: int, end: int, step: int, *, backward: bool) -> int:
        """Of the time that Loki refuses from one end of a span on, where it has just refused the first `step`."""

        def is_readable(number: int) -> bool:
            first = end - (number + 1) * step if backward else start + number * step
            try:
                self._ask(query, max(start, first), min(end, first + step), _FEWEST_LINES, "forward")
            except (TooLargeError, TooSlowError):
                return False
            return True

        steps = first_readable(is_readable, -((start - end) // step))
        if steps > 1:
            self._answers(query)  # it may have gone down meanwhile
        return steps * step

    def _ask(self, query: str, start: int, end: int, lines: int, direction: str) -> list[Entry]:
        """Retries go by the status alone, and would send a query that is too much again and again."""
        try:
            return self._once.lines(query, start, end, lines, direction)
        except SourceError as error:
            if isinstance(error, TooLargeError | TooSlowError) or not self.client.server.retries:
                raise
        return self.client.lines(query, start, end, lines, direction)

    def _answers(self, query: str) -> bool:
        """Raises if even the least query fails, since then it is not the time that is at fault."""
        present = to_nanoseconds(now())
        self.client.lines(query, present - _MILLISECOND, present, 1)
        return True

    def _shrink(self, error: SourceError, lines: int, length: int) -> bool:
        """False if asking for less cannot help."""
        is_slow, self._limits.cut_short = isinstance(error, TooSlowError), 0
        shortest = _SHORTEST_TIMED_OUT if is_slow else _SHORTEST_REFUSED
        by_lines = lines > _FEWEST_LINES and not isinstance(error, LongSpanError)
        by_span = length > shortest and (is_slow or not by_lines)
        if by_lines:
            self._limits.lines = max(_FEWEST_LINES, lines // (16 if is_slow and not by_span else 2))
        if by_span:
            self._limits.nanoseconds = max(shortest, length // 2)
        return by_lines or by_span

    def _grow(self, *, lines: bool, span: bool) -> None:
        """After an answer, which either limit may have cut short. A flood passes, so they are not lowered for good."""
        limits = self._limits
        limits.cut_short += lines or span
        if limits.were_in_vain:
            self._limits = msgspec.structs.replace(self._most)
        elif limits.cut_short >= _GROW_AFTER:
            self._limits = _Limits(limits.lines * (1 + lines), limits.nanoseconds * (1 + (span and not lines)))


def _explained(error: SourceError) -> str:
    return (
        f"{error} The server's own limit on time is query_timeout." if isinstance(error, TooSlowError) else str(error)
    )
