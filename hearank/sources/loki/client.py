"""Loki's range queries, paged so that no line is lost or doubled.

Loki has no cursor, and only a full page hints that there is more. So a full page is trusted up to its last instant,
and the next begins at that instant. An instant that fills a page by itself is read in parts, by filters that split it.
"""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import requests

from hearank.core import SourceError, Span, format_time
from hearank.core.times import from_micros, to_micros
from hearank.domain.pace import hour_start
from hearank.settings.logs import LokiSettings
from hearank.sources.connection import Connection, Envelope, TooLargeError

_NEW_ENGINE = "new experimental query engine"
_MOST_SPLITS = 40  # one within another. Each about halves an instant's lines
_LONGEST_REPEAT = 1000  # that RE2 allows


class Entry(NamedTuple):
    nanoseconds: int
    labels: dict[str, str]
    text: str


class Client(Connection):
    server: LokiSettings
    narrow_with = "selector"
    max_bytes = 32 * 2**20

    def __init__(self, server: LokiSettings) -> None:
        super().__init__(server)
        self._page_size = server.page_size

    def accept(self, answer: Envelope) -> None:
        """Loki's new engine signs whole answers with a warning."""
        if doubts := [str(warning) for warning in answer.warnings or () if _NEW_ENGINE not in str(warning)]:
            raise self.partial("; ".join(doubts))

    def refusal(self, response: requests.Response, stated: object) -> SourceError:
        """A page of long lines can outgrow the messages between Loki's own parts, which it calls a fault of its own."""
        if "larger than" in response.text:
            return TooLargeError(f"{self.server.url} answered: {self.quote(response.text)}. Lower `page_size`.")
        return super().refusal(response, stated)

    def sample(self, query: str, span: Span, count: int = 1, direction: str = "forward") -> list[Entry]:
        """The first lines of the span or, going `backward`, the last. They come oldest first."""
        return self._query(query, to_nanoseconds(span[0]), to_nanoseconds(span[1]), count, direction)

    def pages(self, query: str, span: Span) -> Iterator[list[Entry]]:
        """Every line of the span once, oldest first."""
        start, end = map(to_nanoseconds, span)
        while start < end:
            page = self._page(query, start, end)
            if len(page) < self._page_size:
                yield page
                return
            start = page[-1].nanoseconds
            if page[0].nanoseconds < start:
                yield [entry for entry in page if entry.nanoseconds < start]
            else:
                yield from self._crowded(query, page, _MOST_SPLITS)
                start += 1

    def names(self, route: str, selector: str, span: Span) -> set[str]:
        """The `labels` of a selector's streams, or one `label/NAME/values`. The index may name a few too many."""
        parameters = {"query": selector, "start": to_nanoseconds(span[0]), "end": to_nanoseconds(span[1])}
        return self.ask(lambda: set(map(str, self._get(route, parameters).get("data") or [])))

    def hours_with(self, query: str, label: str, first: int, last: int) -> list[tuple[str, int]]:
        """Each value of a label, with each of these numbered hours in which it has any of the query's lines."""
        start, end = (to_nanoseconds(hour_start(hour + 1)) for hour in (first, last))  # a count is of the hour before
        counts = f"sum by ({label}) (count_over_time({query} [1h]))"
        parameters = {"query": counts, "start": start, "end": end, "step": 3600}
        return self.ask(
            lambda: [
                (series["metric"][label], hour)
                for series in self._get("query_range", parameters)["data"]["result"] or []
                for time, _ in series["values"]
                if first <= (hour := round(time / 3600) - 1) <= last
            ]
        )

    def _crowded(self, query: str, page: list[Entry], splits_left: int) -> Iterator[list[Entry]]:
        """All the lines of the one instant with which `query` filled `page`."""
        instant, filters = page[0].nanoseconds, _opposite_filters(page)
        if not (filters and splits_left):
            raise SourceError(
                f"{self.server.url} has over {len(page):,} lines at {format_time(from_nanoseconds(instant))} that no "
                "filter tells apart. Raise `page_size`, and the server's max_entries_limit_per_query."
            )
        for part in (f"{query} {stage}" for stage in filters):
            page = self._page(part, instant, instant + 1)
            yield from [page] if len(page) < self._page_size else self._crowded(part, page, splits_left - 1)

    def _page(self, query: str, start: int, end: int) -> list[Entry]:
        while True:
            try:
                return self._query(query, start, end, self._page_size, "forward")
            except TooLargeError:
                if self._page_size < 4:
                    raise
                self._page_size //= 2

    def _query(self, query: str, start: int, end: int, limit: int, direction: str) -> list[Entry]:
        parameters = {"query": query, "start": str(start), "end": str(end), "limit": str(limit), "direction": direction}
        entries = self.ask(lambda: _entries(self._get("query_range", parameters)))
        if entries and not start <= entries[0].nanoseconds <= entries[-1].nanoseconds < end:
            # Or paging might never end.
            raise SourceError(
                f"{self.server.url} gave lines of a time that was not asked for. Check any cache before it."
            )
        return entries

    def _get(self, route: str, parameters: dict[str, Any]) -> Any:
        address, timeout = f"{self.server.url}/loki/api/v1/{route}", self.server.timeout.total_seconds()
        # Unless `verify` is given here, REQUESTS_CA_BUNDLE takes the place of `ca_file`.
        return self.session.get(address, params=parameters, timeout=timeout, verify=self.session.verify).json()


def needles_query(needles: Sequence[str]) -> str:
    """The stage of a query that keeps the lines with any of these texts."""
    return f"|~ {any_of(needles)}"


def any_of(texts: Sequence[str]) -> str:
    """A quoted pattern."""
    return _quoted("|".join(map(_escaped, texts)))


def to_nanoseconds(time: datetime) -> int:
    return to_micros(time) * 1000


def from_nanoseconds(nanoseconds: int) -> datetime:
    return from_micros(nanoseconds // 1000)


def _entries(document: dict[str, Any]) -> list[Entry]:
    """Raises `KeyError` or `TypeError` for an answer of another shape, which the connection explains."""
    try:
        entries = [
            Entry(int(value[0]), stream["stream"], value[1])
            for stream in document["data"]["result"] or []
            for value in stream["values"]
        ]
    except (ValueError, IndexError) as error:
        raise TypeError from error
    return sorted(entries, key=lambda entry: entry.nanoseconds)  # Loki's order holds only within a stream


def _opposite_filters(page: list[Entry]) -> tuple[str, str] | None:
    """Two stages, of which any line passes exactly one, and which share out this page as evenly as can be."""
    choices = []
    for name in sorted({name for entry in page for name in entry.labels}):
        fewer, pattern = _best_split([entry.labels.get(name, "") for entry in page])
        choices.append((fewer, (f"| {name}=~{pattern}", f"| {name}!~{pattern}")))
    fewer, pattern = _best_split([entry.text for entry in page])
    fewer, filters = max([*choices, (fewer, (f"|~ {pattern}", f"!~ {pattern}"))])
    return filters if fewer else None


def _best_split(texts: list[str]) -> tuple[int, str]:
    """A pattern for the texts that have certain characters at one place, and the size of the smaller side."""
    best: tuple[int, int, list[str]] = 0, 0, []
    for place in range(max(map(len, texts))):
        taken, characters = 0, []
        for character, count in Counter(text[place] for text in texts if len(text) > place).most_common():
            if taken and 2 * (taken + count) > len(texts):
                continue
            taken += count
            characters.append(character)
        best = max(best, (min(taken, len(texts) - taken), -place, characters))
        if 3 * best[0] >= len(texts):
            break
    whole, rest = divmod(-best[1], _LONGEST_REPEAT)
    skipped = f".{{{_LONGEST_REPEAT}}}" * whole + f".{{{rest}}}"
    return best[0], _quoted(f"(?s)^{skipped}(?:{'|'.join(map(_escaped, best[2]))}).*$")


def _escaped(text: str) -> str:
    """`re.escape` also escapes blanks, which not every engine allows."""
    return "".join(f"\\{character}" if character in r"\.+*?()|[]{}^$" else character for character in text)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # LogQL's strings are Go's, which has these escapes too
