"""Hours that time out while later ones do not. They are not marked as read, so every ingest asks for them again."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from hearank.core import HOUR, Diagnostic, SourceError, Subject, count_of, floor_hour, format_time
from hearank.domain.monitoring import Batch
from hearank.sources.prometheus.windows import Window, cut_windows
from hearank.sources.stalls import first_readable


def split_at_readable(
    windows: Sequence[Window], is_readable: Callable[[Window], bool]
) -> tuple[list[Window], list[Window]]:
    """The hours that time out as the first has, and the rest.

    There is no rest if the newest whole hour times out too, since then the server is at fault and not the time.
    """
    hours = cut_windows(windows, 1)
    end = floor_hour(hours[-1].span[1])
    newest = replace(hours[-1], span=(end - HOUR, end), begins_record=False)
    if newest.span[0] <= hours[0].span[0] or not is_readable(newest):
        return hours, []
    older = sum(hour.span[0] < newest.span[0] for hour in hours)
    count = first_readable(lambda number: is_readable(hours[number]), older)
    return hours[:count], [replace(hours[count], follows_gap=True), *hours[count + 1 :]]


def passed_over(hours: Sequence[Window], error: SourceError) -> Batch:
    name, start, end = hours[0].server.key, hours[0].span[0], hours[-1].span[1]
    message = (
        f"{count_of(len(hours), 'hour')} from {format_time(start)} to {format_time(end)} could not be read from "
        f"{name}, though later ones could. That time is unobserved until an ingest has read it."
    )
    remedy = f"{error} Then run `hearank ingest --from {start:%Y-%m-%dT%H:%MZ}`."
    return Batch(
        (start, start), diagnostics=(Diagnostic("source.unread", "warning", Subject("source", name), message, remedy),)
    )
