"""Small frames of events, with times given in seconds after one noon."""

from datetime import UTC, datetime, timedelta

import polars as pl

from hearank.domain.records import EVENTS

NOON = datetime(2026, 3, 4, 12, tzinfo=UTC)


def at(seconds):
    return None if seconds is None else NOON + timedelta(seconds=seconds)


def event(start=0, end=None, **fields):
    defaults = {"host": "a", "open": False, "source": "log", "signal": "xid", "dated": True}
    return dict.fromkeys(EVENTS) | defaults | {"start": at(start), "end": at(end)} | fields


def events(*rows):
    return pl.DataFrame(list(rows), schema=EVENTS)
