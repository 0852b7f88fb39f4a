"""One server, as a source that is pulled."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from hearank.core import EARLIEST, HOUR, Finding, SourceError, Span, format_time, unread_spans
from hearank.domain.monitoring import Batch
from hearank.settings.prometheus import ServerSettings
from hearank.sources.prometheus.checks import check_server
from hearank.sources.prometheus.client import Client
from hearank.sources.prometheus.polling import read_poll
from hearank.sources.prometheus.windows import Window, find_oldest, plan_windows
from hearank.sources.protocol import Poll, Request

log = logging.getLogger(__name__)

# Samples may reach a server this late, so the end of what was read is read again.
_SETTLING = timedelta(minutes=5)


@dataclass(frozen=True)
class Prometheus:
    server: ServerSettings
    first_pull: timedelta

    @property
    def name(self) -> str:
        return self.server.key

    @property
    def cluster(self) -> str | None:
        return self.server.cluster

    @property
    def concurrency(self) -> int:
        return self.server.concurrency

    def plan(self, request: Request, read: Sequence[Span]) -> list[Window]:
        with Client(self.server) as client:
            return plan_windows(client, self._wanted(client, request, read), read)

    def poll(self, poll: Poll) -> Iterator[Batch]:
        return read_poll(self.server, poll)

    def check(self, at: datetime, watermark: datetime | None) -> Iterator[Finding]:
        return check_server(self.server.model_copy(update={"retries": 0}), at, watermark, self.first_pull)

    def _wanted(self, client: Client, request: Request, read: Sequence[Span]) -> list[Span]:
        end = _reached(client, request.end)
        start = request.start or (read[0][0] if read else max(EARLIEST, end - self.first_pull))
        if not read or start < read[0][0]:
            # Years that the server does not retain are passed over quickly.
            oldest = find_oldest(client, (start, end))
            if oldest is None and not request.start:
                raise SourceError(
                    f"{client.server.url} has no dcgm-exporter metrics before {format_time(end)}. "
                    "Check the address, the tenant and the time, and that it scrapes the exporter."
                )
            start = max(start, oldest or end - HOUR)
        settled = [(first, last - _SETTLING if last == read[-1][1] else last) for first, last in read]
        return unread_spans((start, end), [] if request.again else settled)


def _reached(client: Client, end: datetime) -> datetime:
    """If our clock is ahead, time that has not come yet must not be marked as read, or it never would be."""
    theirs = client.clock()
    if end - theirs < _SETTLING:
        return end
    log.warning("The clock of %s says %s, which is behind ours. Check both.", client.server.url, format_time(theirs))
    return theirs
