"""The clock that tests see. Every `now()` in hearank stands at `NOW`, in the test and in each Python that it starts.

`set_clock` moves it. A test marked `real_clock` reads the machine's, which only a real server's times can call for.
"""

import os
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from hearank.core import times

# After the stores in tests/fixtures were written, and in the past, so that no real server's clock is behind it.
NOW = times.parse_time(os.environ.get("TESTS_NOW", "2026-12-29T12:00"))


class _Clock:
    """Stands in for `datetime` in `hearank.core.times`. Its time is kept in a file, for other processes to follow."""

    fromisoformat = datetime.fromisoformat

    def __init__(self, path):
        self.path = Path(path)

    @property
    def time(self):
        """None stands for the machine's."""
        text = self.path.read_text()
        return datetime.fromisoformat(text) if text else None

    @time.setter
    def time(self, time):
        (scratch := self.path.with_suffix(".new")).write_text(time.isoformat() if time else "")
        scratch.replace(self.path)

    def now(self, zone):
        return (self.time or datetime.now(UTC)).astimezone(zone)


def set_clock(monkeypatch, time):
    """Every `now()` in hearank reads this time, until it is set again."""
    monkeypatch.setattr(times.datetime, "time", time)


def reset_clock(*, real):
    times.datetime.time = None if real else NOW


def clock_variables():
    """What a process with an environment of its own needs, to follow this clock."""
    return {name: os.environ[name] for name in ("TESTS_CLOCK", "PYTHONPATH")}


def follow_clock():
    times.datetime = _Clock(os.environ["TESTS_CLOCK"])


@contextmanager
def fixed_clock():
    """A Python that starts meanwhile finds `startup/sitecustomize.py`, which calls `follow_clock`."""
    here = Path(__file__).parent
    path = os.pathsep.join(filter(None, [str(here / "startup"), str(here.parents[1]), os.environ.get("PYTHONPATH")]))
    with TemporaryDirectory() as folder, mock.patch.dict(os.environ, TESTS_CLOCK=f"{folder}/clock", PYTHONPATH=path):
        follow_clock()
        reset_clock(real=False)
        yield
