"""A host's usual pace in a log, by which its silence is told from a quiet spell.

A fleet's lines are far too many to keep, so a host's hours are folded into one run for as long as it keeps its pace.
Hours are numbered from 1970.
"""

import math
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple, Self

import polars as pl

from hearank.core.times import from_micros
from hearank.domain.records import TIME

# The hours, from `first` to `last`, in each of which a host had a line that is no error.
HOST_HOURS = pl.Schema({"host": pl.String(), "first": pl.Int64(), "last": pl.Int64()})

_HOUR_MICROS = 3600 * 10**6
# A host is overdue after this many of its longest pauses, and after more while few of them have been seen.
_PAUSES, _DOUBT = 3, 100
_LEAST_HOURS, _LEAST_RECORD = 5, 24  # a boot's burst of lines is no pace
_HALF_LIFE = 500  # of a pause, in hours with lines, so that a slow host's pace is remembered for longer
_LONGEST_PAUSE = 31 * 24


class Run(NamedTuple):
    first: int
    last: int
    pause: float = 1  # the longest step from one hour with lines to the next, fading
    hours: int = 0  # with lines, in this run and those before. 0 for hours that have not been folded in yet
    paced: int | None = None  # the hour by which the host had shown a pace

    @property
    def due(self) -> int | None:
        """The first hour in which a line comes too late to belong to this run."""
        return None if self.paced is None else self.last + math.ceil(self.pause * (_PAUSES + _DOUBT / self.hours)) + 1

    def through(self, last: int) -> Self:
        """With lines in each further hour up to `last`."""
        more, paced = max(last - self.last, 0), self.paced
        lacking = max(_LEAST_HOURS, math.ceil(_LEAST_RECORD / self.pause)) - self.hours
        if paced is None and lacking <= more:
            paced = self.last + max(lacking, 0)
        pause = max(1, self.pause * 0.5 ** (more / _HALF_LIFE))
        return type(self)(self.first, self.last + more, pause, self.hours + more, paced)


def folded(runs: Iterable[Run], hours: Iterable[tuple[int, int]]) -> list[Run]:
    """One host's runs, with further hours. Those that a run spans already change nothing, so they may come twice."""
    done: list[Run] = []
    for run in sorted([*runs, *(Run(*span) for span in hours)], key=lambda run: (run.first, not run.hours)):
        if not done:
            done.append(run if run.hours else Run(run.first, run.first, hours=1).through(run.last))
        elif run.last > done[-1].last:
            done[-1:] = _followed(done[-1], run)
    return done


def _followed(run: Run, later: Run) -> list[Run]:
    resumed, due = max(later.first, run.last + 1), run.due
    is_late = due is not None and resumed >= due
    # A silence teaches only as much as would have been borne, so a host that has slowed down is soon left alone.
    pause = max(run.pause, min(resumed - run.last, _LONGEST_PAUSE, (due or resumed) - run.last))
    if not later.hours:
        later = Run(resumed, resumed, pause, run.hours + 1, run.paced).through(later.last)
    elif not is_late:  # late lines have filled the time between two runs
        paced = later.paced if run.paced is None else run.paced
        later = later._replace(pause=max(pause, later.pause), hours=max(run.hours, later.hours), paced=paced)
    return [run, later] if is_late else [later._replace(first=run.first)]


def hour_number(time: datetime) -> int:
    return int(time.timestamp() // 3600)


def hour_start(number: int) -> datetime:
    return from_micros(number * _HOUR_MICROS)


def hour_starts(numbers: pl.Expr) -> pl.Expr:
    return (numbers * _HOUR_MICROS).cast(pl.Int64).cast(TIME)
