"""Stretches of time."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from hearank.core.times import EPOCH

Span = tuple[datetime, datetime]


def unread_spans(wanted: Span, read: Iterable[Span]) -> list[Span]:
    """The parts of `wanted` that lie outside all of `read`."""
    position, end = wanted
    holes = []
    for first, last in sorted(read):
        holes.append((position, min(first, end)))
        position = max(position, last)
    return [(first, last) for first, last in [*holes, (position, end)] if first < last]


def cut_span(span: Span, size: timedelta) -> Iterator[Span]:
    """Pieces that end on multiples of `size`."""
    start, end = span
    while start < end:
        stop = min(end, start + size - (start - EPOCH) % size)
        yield start, stop
        start = stop
