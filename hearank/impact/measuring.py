"""Where a real job's time went, from its record: a list of phases, or a series of throughput or steps."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from hearank.core import InputError
from hearank.core.arrays import Floats
from hearank.impact._checks import LARGEST, require_between, require_positive, require_zero_or_more
from hearank.impact.tor import LOSSES, TimeSpent

_PAUSE = 2.5  # a wait this many times the usual one between readings is a pause
_FULL_SPEED = 0.9  # the quantile of a job's speeds that stands for its ideal, unless that is given
_JITTER = 0.03  # speeds this close are the same speed, read at unlucky times
_TOO_FAST = 1.05  # a job that averages this many times its ideal was given the wrong ideal


def from_phases(phases: Iterable[tuple[str, float, float]]) -> TimeSpent:
    """A phase is its kind (`healthy`, or a loss of `TimeSpent`), its seconds, and its speed from 0 to 1."""
    spent: dict[str, float] = defaultdict(float)
    for kind, seconds, speed in phases:
        if kind not in ("healthy", *LOSSES):
            raise InputError(f"{kind!r} is no kind of phase. Use healthy, {', '.join(LOSSES)}.")
        require_zero_or_more(duration_of_a_phase=seconds)
        require_between(0, 1, speed_of_a_phase=speed)
        spent["useful"] += seconds * speed
        spent["degraded" if kind == "healthy" else kind] += seconds * (1 - speed)
    return TimeSpent(**spent)


def from_throughput(times: ArrayLike, readings: ArrayLike, ideal: float | None = None) -> tuple[TimeSpent, float]:
    """The time spent, and the ideal throughput that it was measured against.

    A reading holds until the next, but not across a gap. Throughput cannot show that work was rolled back.
    """
    seconds, rates = _series(times, readings)
    waits, rates = np.diff(seconds), rates[:-1]
    usual = np.median(waits)
    running = np.where(waits > _PAUSE * usual, usual, waits) * (rates > 0)
    if not running.any():
        return TimeSpent(stalled=float(waits.sum())), ideal or 0
    if ideal is None:
        ideal = float(np.quantile(rates, _FULL_SPEED, weights=running, method="inverted_cdf"))
    else:
        _check_ideal(ideal, float(np.average(rates, weights=running)))
    useful = min(float(running @ rates) / ideal, float(running.sum()))
    return TimeSpent(useful, degraded=float(running.sum()) - useful, stalled=float((waits - running).sum())), ideal


def from_steps(times: ArrayLike, readings: ArrayLike, ideal: float | None = None) -> tuple[TimeSpent, float]:
    """The time spent, and the ideal steps a second that it was measured against.

    Where the counter falls back, the steps above it were rolled back, and the wait around the fall is a repair.
    """
    seconds, steps = _changes(*_series(times, readings))
    waits, changes = np.diff(seconds), np.diff(steps)
    rising, fell = changes > 0, changes < 0
    if not rising.any():
        return TimeSpent(stalled=float(waits.sum())), ideal or 0
    paused = ~rising | (waits > _PAUSE * np.quantile(waits[rising], 0.5, method="lower"))
    if ideal is None:
        ideal = _sustained_rate(changes[~paused], waits[~paused])
    else:
        _check_ideal(ideal, changes[rising].sum() / waits[rising].sum())

    working = np.maximum(changes, 0) / ideal
    idle = np.maximum(waits - working, 0) * paused
    repairing = fell | np.append(False, fell[:-1])
    # Summed before it is clipped, so that jitter in the times of readings cancels out.
    busy = float(waits.sum() - idle.sum())
    worked = min(float(working.sum()), busy)
    kept = min(float((steps[-1] - steps.min()) / changes[rising].sum()), 1)
    spent = TimeSpent(
        useful=worked * kept,
        rolled_back=worked * (1 - kept),
        degraded=busy - worked,
        repair=float(idle[repairing].sum()),
        stalled=float(idle[~repairing].sum()),
    )
    return spent, ideal


def _series(times: ArrayLike, readings: ArrayLike) -> tuple[Floats, Floats]:
    seconds, values = np.asarray(times, dtype=np.float64), np.asarray(readings, dtype=np.float64)
    if len(seconds) < 2 or len(seconds) != len(values):
        raise InputError("A series needs at least two readings, each with a time.")
    if not (np.abs(seconds) <= LARGEST).all() or not (np.diff(seconds) >= 1 / LARGEST).all():
        raise InputError("The times of a series must rise.")
    require_zero_or_more(lowest_reading=values.min(), highest_reading=values.max())
    return seconds, np.where(values < 1 / LARGEST, 0, values)


def _changes(seconds: Floats, steps: Floats) -> tuple[Floats, Floats]:
    """The first and last readings, and those at which the counter moved."""
    # A restarting job often reports 0 until it has loaded its checkpoint, which is no fall to the beginning.
    real = (steps > 0) | (np.arange(len(steps)) == 0)
    steps = steps[np.maximum.accumulate(np.where(real, np.arange(len(steps)), 0))]
    moved = np.concatenate([[True], np.diff(steps)[:-1] != 0, [True]])
    return seconds[moved], steps[moved]


def _sustained_rate(steps: Floats, waits: Floats) -> float:
    """The rate of the faster runs of readings. Single readings are too coarse if steps are slow."""
    run = np.ones(min(10, max(1, len(steps) // 4)))
    rates = np.convolve(steps, run, "valid") / np.convolve(waits, run, "valid")
    fast = np.quantile(rates, _FULL_SPEED, method="higher")
    return float(rates[np.abs(rates / fast - 1) <= _JITTER].mean())


def _check_ideal(ideal: float, mean: float) -> None:
    require_positive(ideal_rate=ideal)
    if mean > ideal * _TOO_FAST:
        raise InputError(
            f"The job averaged {mean:.6g} while it ran, which is above the ideal of {ideal:.6g}. Check the unit."
        )
