"""One server, as a source that is pulled."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial

from hearank.core import HOUR, Diagnostic, SourceError, Span, Subject, format_time, now, unread_spans, warn
from hearank.domain.liveness import Memory
from hearank.domain.monitoring import Batch
from hearank.settings.prometheus import ServerSettings
from hearank.sources.connection import TooSlowError
from hearank.sources.prometheus.checks import check_server
from hearank.sources.prometheus.client import Client
from hearank.sources.prometheus.degradation.reading import Watch, with_degradation
from hearank.sources.prometheus.jobs.reading import with_jobs
from hearank.sources.prometheus.liveness.darkness import read_unheard
from hearank.sources.prometheus.liveness.pulse import newest_samples
from hearank.sources.prometheus.liveness.reading import take_roster, with_liveness
from hearank.sources.prometheus.polling import polled_watch, read_failures
from hearank.sources.prometheus.scope import Scope
from hearank.sources.prometheus.unread import passed_over, split_at_readable
from hearank.sources.prometheus.windows import Window, find_oldest, plan_windows, read_window, smaller
from hearank.sources.protocol import Request, read_each

# Samples may reach a server this late, so the end of what was read is read again.
_SETTLING = timedelta(minutes=5)


@dataclass(frozen=True)
class Prometheus:
    server: ServerSettings
    first_pull: timedelta
    kind, unit, sees_hosts = "prometheus", "GPU hour", True

    @property
    def name(self) -> str:
        return self.server.key

    @property
    def cluster(self) -> str | None:
        return self.server.cluster

    def read(self, request: Request) -> Iterator[Batch]:
        if request.is_poll:
            yield from read_failures(self.server, request)
            return
        is_present = now() - request.end < HOUR
        with Client(self.server) as client:
            windows = plan_windows(client, self._wanted(client, request), request.read)
        if windows:
            yield from self._batches(windows, request)
            if is_present:
                yield from _unheard_now(self.server, windows[-1].span[1], request.memory)

    def check(self, at: datetime, watermark: datetime | None) -> Iterator[Diagnostic]:
        return check_server(self.server.model_copy(update={"retries": 0}), at, watermark, self.first_pull)

    def _batches(self, windows: list[Window], request: Request) -> Iterator[Batch]:
        """A window that times out would do so at every ingest, so it is made smaller, and at last passed over."""
        title = f"{self.name} from {format_time(windows[0].span[0])} to {format_time(windows[-1].span[1])}"
        watch, left = polled_watch(request), deque(windows)
        while left:
            try:
                for batch in read_each(read_window, list(left), title, self.server.concurrency, request.dask):
                    whole = _carried_on(batch, left[0], request.memory, watch, is_last=len(left) == 1)
                    yield with_jobs(whole, left[0], request.memory)
                    left.popleft()
            except TooSlowError as error:
                with Client(self.server) as client:
                    client.clock()  # one that answers nothing fails here
                if not (rest := smaller(left)):
                    unread, rest = split_at_readable(left, partial(_is_readable, memory=request.memory))
                    if not rest:
                        raise
                    yield passed_over(unread, error)
                left = deque(rest)

    def _wanted(self, client: Client, request: Request) -> list[Span]:
        read, end = request.read, _reached(client, request.end)
        start = replace(request, end=end).start_or(self.first_pull)
        if not read or start < read[0][0]:
            # Years that the server does not retain are passed over quickly.
            oldest = find_oldest(client, (start, end))
            if oldest is None and not request.start:
                raise SourceError(
                    f"{client.server.url} has no GPU metrics before {format_time(end)}. "
                    "Check the address, the tenant and the time, and that it scrapes the exporter."
                )
            start = max(start, oldest or end - HOUR)
        settled = [(first, last - _SETTLING if last == read[-1][1] else last) for first, last in read]
        return unread_spans((start, end), [] if request.again else settled)


def _carried_on(batch: Batch, window: Window, memory: Memory, watch: Watch | None, *, is_last: bool) -> Batch:
    """Unlike the rest of a window, liveness and degradation rest on what the windows before it gave."""
    if batch.is_empty:
        return batch
    with Client(window.server) as client:
        scope = Scope(client, (window.span[0] - HOUR, window.span[1]))
        roster = take_roster(scope, window.span, memory)
        batch = with_liveness(batch, scope, roster, memory, is_first=window.begins_record, is_last=is_last)
        return with_degradation(batch, scope, roster, memory, watch)


def _is_readable(window: Window, memory: Memory) -> bool:
    try:
        _carried_on(read_window(window), window, memory, None, is_last=False)
    except TooSlowError:
        return False
    return True


def _unheard_now(server: ServerSettings, at: datetime, memory: Memory) -> Iterator[Batch]:
    """As a poll would find them. This rests on the sightings of every window, so it comes after the last is saved."""
    with Client(server) as client:
        scope = Scope(client, (at - HOUR, at))
        roster = take_roster(scope, (at, at), memory)
        newest = newest_samples(scope, roster.heartbeats, at)
        unheard = read_unheard(scope, roster, newest, at, memory, after_a_pause=True)
    if unheard is not None:
        yield Batch((at, at), unheard=unheard)


def _reached(client: Client, end: datetime) -> datetime:
    """If our clock is ahead, time that has not come yet must not be marked as read, or it never would be."""
    theirs = client.clock()
    if end - theirs < _SETTLING:
        return end
    message = f"The clock of {client.server.url} says {format_time(theirs)}, which is behind ours."
    warn("clock.source-behind", Subject("source", client.server.key), message, "Check both.")
    return theirs
