"""A clock that a test sets."""

from datetime import datetime
from types import SimpleNamespace

from hearank.core import times


def set_clock(monkeypatch, time):
    """Every `now()` in hearank reads this time, until it is set again."""
    monkeypatch.setattr(times, "datetime", SimpleNamespace(now=time.astimezone, fromisoformat=datetime.fromisoformat))
