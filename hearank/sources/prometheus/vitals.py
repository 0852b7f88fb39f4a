"""Whether a fault stands, and until when, from the raw samples around it. Nothing here talks to a server.

DCGM repeats a lost GPU's last readings, or leaves them out. An idle GPU's readings can hold one value for most of a
day too, so that alone proves nothing. What does is the energy counter, which rises for as long as a GPU answers.
No answer rests on a sample later than itself.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from hearank.core import HOUR
from hearank.domain.faults import CHECK_FAILED, RESTART, Fault

TEMPERATURE, POWER, ENERGY, GAUGE, FLAG = "temperature", "power", "energy", "gauge", "flag"
_READINGS = TEMPERATURE, POWER, ENERGY

CONTEXT = timedelta(minutes=20)  # that must be read before the time in which an end is sought
WATCH = HOUR  # that must be read on either side of an error
OVERDUE = timedelta(minutes=5)  # a series that is absent this long from a host that reports was not merely missed
STILL = timedelta(minutes=30)  # for which readings must hold, where nothing else shows a GPU to be lost
_SETTLING = timedelta(minutes=2)  # DCGM collects each field at its own moment, so some still change after an error
_MINUTE = timedelta(minutes=1)


class Sample(NamedTuple):
    time: datetime
    host: str
    gpu: str
    slot: int | None
    kind: str
    name: str  # of the metric, or of a health check
    value: float


@dataclass(frozen=True)
class Look:
    """The samples that bear on one fault, oldest first."""

    own: list[Sample]  # of its GPU, on whichever host
    others: list[Sample]  # of its host's other GPUs

    def heard(self) -> list[datetime]:
        return sorted({one.time for one in (*self.own, *self.others)})

    def times(self, *kinds: str) -> set[datetime]:
        return {one.time for one in self.own if one.kind in kinds}

    def moves(self, *kinds: str) -> Iterator[tuple[Sample, Sample]]:
        """Each sample that differs from the one before it, with that one."""
        last: dict[str, Sample] = {}
        for one in self.own:
            if one.kind in kinds:
                if (before := last.get(one.name)) and before.value != one.value:
                    yield before, one
                last[one.name] = one

    def followed_by(self, later: "Look") -> "Look":
        return Look(self.own + later.own, self.others + later.others)

    def between(self, start: datetime, end: datetime) -> "Look":
        return Look(*([one for one in some if start <= one.time <= end] for some in (self.own, self.others)))


def lost_at(error: Fault, look: Look) -> datetime | None:
    """After an Xid that means a lost GPU. That is believed at once, if the GPU has readings that could refute it."""
    before = look.between(error.time - WATCH, error.time)
    if error.dated:
        return error.time if before.times(POWER, ENERGY) or any(before.moves(TEMPERATURE)) else stopped_at(error, look)
    # The gauge may be left over from a fault that is past, so the readings must prove it.
    look = look.between(error.time - WATCH, error.time + WATCH)
    if before.times(TEMPERATURE) and not before.times(POWER, ENERGY):
        return None
    if not (before.times(*_READINGS) or any(one.kind == TEMPERATURE for one in before.others)):
        return None
    shows_code = {one.time for one in look.own if one.kind == GAUGE and one.value == error.xid}
    frozen = _lapses({one.time for _, one in look.moves(*_READINGS)}, look.heard(), STILL)
    return next((max(time, error.time) for time in frozen if time in shows_code and time >= error.time - CONTEXT), None)


def stopped_at(error: Fault, look: Look) -> datetime | None:
    """When it was plain that a GPU's energy counter had stopped after an error, or else all of its readings."""
    look = look.between(error.time - CONTEXT, error.time + STILL)
    counted = {one.time for _, one in look.moves(ENERGY)}
    for pulses in (counted, look.times(*_READINGS)):
        if pulses and min(pulses) <= error.time:
            heard = (time for time in look.heard() if time >= min(pulses))
            return next((time for time in _lapses(pulses, heard) if time >= error.time), None)
    return None


def frozen_at(look: Look) -> datetime | None:
    """With no error to go by: when no reading had moved for long, though the energy counter had been rising."""
    if (counted := next(look.moves(ENERGY), None)) is None:
        return None
    heard = sorted(time for time in look.times(TEMPERATURE, POWER) if time >= counted[1].time)
    return next(_lapses({one.time for _, one in look.moves(*_READINGS)}, heard, STILL), None)


def set_at(flag: Fault, look: Look) -> Sample | None:
    """The sample that shows a flag to be set at its time, or else the first within the watch."""
    since = flag.time if flag.is_sites else flag.time - CONTEXT
    samples = [one for one in look.between(since, flag.time + WATCH).own if one.kind == FLAG]
    latest = max((one.time for one in samples if one.time <= flag.time), default=flag.time)
    return next((one for one in samples if one.time >= latest and _is_set(flag, one)), None)


def in_its_place(fault: Fault, look: Look) -> list[Sample]:
    return [one for one in look.others if fault.index is not None and one.slot == fault.index]


def ended_at(fault: Fault, look: Look, siblings: Collection[str]) -> datetime | None:
    """The first sample that shows a GPU's fault to be over.

    A host that boots without a GPU numbers the rest anew, so one of its `siblings` in its place is no new card.
    """
    replaced = (one.time for one in in_its_place(fault, look) if one.gpu not in siblings)
    signs = [*(_clears if fault.is_flag else _lives)(fault, look), *replaced]
    return min((time for time in signs if time > fault.time), default=None)


def lasted_until(fault: Fault, look: Look, end: datetime) -> datetime | None:
    """Its host's last sample, if it was mended in a long silence. Its own time, if its readings never did stop."""
    heard = [time for time in look.heard() if time < end]
    if end - (last := max([fault.time, *heard])) > RESTART:
        return last
    if fault.is_flag or end - fault.time > CONTEXT:
        return None
    scrape = min((later - time for time, later in pairwise([*heard, end])), default=_SETTLING)
    moved = sorted({fault.time, end, *(one.time for _, one in look.moves(*_READINGS) if fault.time < one.time < end)})
    return fault.time if all(later - time <= max(scrape, _SETTLING) for time, later in pairwise(moved)) else None


def fell_at(flag: Fault, look: Look, until: datetime) -> datetime | None:
    """For a site's series, of which there is a sample only at each minute when it was set."""
    minutes = {one.time for one in look.own if one.kind == FLAG and _is_set(flag, one)}
    # Without any, it fell in time that the server no longer has. But a server that lacks the host cannot say so.
    signs = [time + _MINUTE for time in minutes if time + _MINUTE not in minutes] if minutes else look.heard()
    return min((time for time in signs if flag.time < time < until), default=None)


def _lives(fault: Fault, look: Look) -> Iterator[datetime]:
    for before, one in look.moves(*_READINGS):
        if before.time >= fault.time + _SETTLING or one.time - before.time > CONTEXT:
            yield one.time
    # Only a restart of DCGM takes the gauge back to 0, and it then leaves out a GPU that is still lost.
    yield from (one.time for _, one in look.moves(GAUGE) if one.value == 0)
    heard, read = look.heard(), look.times(*_READINGS)
    missing = set(_lapses(read, heard))
    yield from (time for before, time in pairwise(heard) if before in missing and time in read)


def _clears(flag: Fault, look: Look) -> Iterator[datetime]:
    last_set = flag.time
    for one in sorted((one for one in look.own if one.kind == FLAG), key=lambda one: (one.time, -_is_set(flag, one))):
        if one.host.lower() == flag.host.lower() and _is_set(flag, one):
            last_set = max(last_set, one.time)
        elif one.time - last_set >= _MINUTE:  # so that a second exporter which disagrees ends nothing
            yield one.time
    # A failed remap is stored on the card, so its absence says only that it cannot be read.
    if flag.signal == CHECK_FAILED:
        yield from _lapses(look.times(FLAG), sorted(look.times(TEMPERATURE, FLAG)))


def _is_set(flag: Fault, one: Sample) -> bool:
    return one.name == flag.check and one.value > 0


def _lapses(pulses: Collection[datetime], heard: Iterable[datetime], length: timedelta = OVERDUE) -> Iterator[datetime]:
    """The scrapes by which a host has reported for this long without a pulse."""
    first = None
    for time in heard:
        first = None if time in pulses else first or time
        if first and time - first >= length:
            yield time
