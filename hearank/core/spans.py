"""Stretches of time."""

from collections.abc import Iterable
from datetime import datetime

Span = tuple[datetime, datetime]


def unread_spans(wanted: Span, read: Iterable[Span]) -> list[Span]:
    """The parts of `wanted` that lie outside all of `read`."""
    position, end = wanted
    holes = []
    for first, last in sorted(read):
        holes.append((position, min(first, end)))
        position = max(position, last)
    return [(first, last) for first, last in [*holes, (position, end)] if first < last]
