"""Following errors up: which of them left a fault standing, and when each fault ended.

Only the hosts that have had an error are asked about, so a fleet with no fault costs the server nothing.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from hearank.core import DAY, Span, floor_hour
from hearank.core.spans import cut_span
from hearank.domain.faults import FROZEN, REMAP_FAILED, Fault
from hearank.sources.prometheus import fault_samples, vitals
from hearank.sources.prometheus.catalogue import REMAP_FAILURE
from hearank.sources.prometheus.client import Client
from hearank.sources.prometheus.vitals import CONTEXT, WATCH, Look

_SECOND = timedelta(seconds=1)
_GROWTH = 6


@dataclass(frozen=True)
class Follower:
    client: Client
    span: Span  # in which ends are sought. Whatever stood at its start is known to have stood until then
    losses: Collection[int]  # the Xids that mean a lost GPU
    is_poll: bool = False

    def follow(self, errors: Iterable[Fault], known: Sequence[Fault]) -> list[Fault]:
        """The faults that these errors left, and those of the `known` that have ended."""
        standing = [one for one in known if not one.end and one.time < self.span[1]]
        news = [one for one in self._with_ends(standing, self.span[0]) if one.end]
        history = defaultdict(list)
        for one in (*(one for one in known if one.end or one.key not in {new.key for new in news}), *news):
            history[one.key].append(one)

        def is_new(fault: Fault) -> bool:
            return not any(one.stood_at(fault.time) for one in history.get(fault.key, ()))

        cleared = [one for one in (*known, *news) if one.end and one.end >= self.span[0] - WATCH]
        begun = self._begun(filter(is_new, [*errors, *_relapses(cleared)]))
        # Whether an error is part of an earlier fault depends on that one's end, so they are taken in turn.
        while begun := sorted(filter(is_new, begun), key=lambda one: (one.time, not one.dated), reverse=True):
            firsts = self._with_ends(list({one.key: one for one in begun}.values()))
            for one in firsts:
                history[one.key].append(one)
            news += firsts
            begun += self._begun(_relapses(firsts))
        return news

    def _begun(self, errors: Iterable[Fault]) -> list[Fault]:
        by_hour, found = defaultdict(list), []
        for error in errors:
            by_hour[floor_hour(error.time)].append(error)
        for some in by_hour.values():
            times = [one.time for one in some]
            span = min(times) - WATCH, min(max(times) + WATCH, self.span[1]) + _SECOND
            samples = fault_samples.read(self.client, some, span)
            found += [fault for error in some for fault in self._left_by(error, samples)]
        return found

    def _left_by(self, error: Fault, samples: fault_samples.Samples) -> Iterator[Fault]:
        if error.signal == FROZEN:
            yield from (in_words(replace(error, index=one.slot)) for one in samples.around(error).own[:1])
            return
        if error.is_flag:
            if first := vitals.set_at(error, samples.around(error)):
                yield in_words(replace(error, host=first.host, time=max(error.time, first.time), index=first.slot))
            return
        # A log names a GPU by its address. Where the exporter does not, any of the host's may be the one.
        gpus, is_named = samples.meant_by(error)
        is_lost = is_named and error.xid in self.losses
        for gpu in gpus:
            look = samples.around(fault := replace(error, gpu=gpu))
            if look.own and (known := (vitals.lost_at if is_lost else vitals.stopped_at)(fault, look)):
                yield in_words(replace(fault, time=known, index=look.own[0].slot), is_lost=error.xid in self.losses)

    def _with_ends(self, faults: Sequence[Fault], start: datetime | None = None) -> list[Fault]:
        """Each is followed from its own time, or from `start` if that is later."""
        if not (standing := list(faults)):
            return []
        ended: list[Fault] = []
        first = min(one.time for one in standing)
        for piece in cut_span((max(first, start or first), self.span[1] + _SECOND), DAY):
            if due := [one for one in standing if one.time < piece[1]]:
                piece = max(piece[0], min(one.time for one in due)), piece[1]
                samples = fault_samples.read(self.client, due, (piece[0] - CONTEXT, piece[1]))
                over = {one: end for one in due if (end := self._ended(one, samples.around(one), piece))}
                standing = [one for one in standing if one not in over]
                ended += over.values()
        return [*ended, *standing]

    def _ended(self, fault: Fault, look: Look, piece: Span) -> Fault | None:
        if fault.is_sites:
            return replace(fault, end=end) if (end := vitals.fell_at(fault, look, piece[1])) else None
        # A host that is back from a silence is compared with its last samples before that silence.
        start, reach, heard = piece[0] - CONTEXT, CONTEXT, look.heard()
        while heard and start > fault.time - CONTEXT and not _has_context(heard, piece[0]):
            reach *= _GROWTH
            earlier = max(start - reach, fault.time - CONTEXT), start
            look = fault_samples.read(self.client, [fault], earlier).around(fault).followed_by(look)
            start, heard = earlier[0], look.heard()
        if not (end := vitals.ended_at(fault, look, self._siblings(fault, look, piece[0]))):
            return None
        return replace(fault, end=end, lasted_until=vitals.lasted_until(fault, look, end))

    def _siblings(self, fault: Fault, look: Look, start: datetime) -> set[str]:
        """The GPUs that were beside it as its fault began. If the server has lost that time, those before `start`."""
        holders = {one.gpu for one in vitals.in_its_place(fault, look)}
        earlier = {one.gpu for one in look.others if one.time < start}
        # A poll asks only about a newcomer. One that came in a gap between polls is left to the next ingest.
        if not holders or (self.is_poll and holders <= earlier):
            return earlier
        then = fault_samples.read(self.client, [fault], (fault.time - CONTEXT, fault.time + _SECOND)).around(fault)
        return {one.gpu for one in then.others} if then.heard() else earlier


def _has_context(heard: Sequence[datetime], start: datetime) -> bool:
    before = [time for time in heard if time < start]
    return len(before) == len(heard) or (bool(before) and before[-1] - before[0] >= vitals.OVERDUE)


def _relapses(faults: Iterable[Fault]) -> list[Fault]:
    """A flag that is set again soon after it fell is no new error, so no change shows it."""
    return [
        replace(one, time=one.end, dated=False, end=None, lasted_until=None)
        for one in faults
        if one.end and one.is_flag
    ]


def in_words(fault: Fault, *, is_lost: bool = False) -> Fault:
    """With the `detail` that says why its host is down."""
    gpu = fault.gpu if fault.index is None else f"GPU {fault.index}"
    if fault.xid:
        said = f"{gpu} is lost (Xid {fault.xid})" if is_lost else f"{gpu} has no live readings since Xid {fault.xid}"
    elif fault.signal == FROZEN:
        said = f"{gpu} has frozen readings"
    else:
        what = f"{REMAP_FAILURE.about}: 1" if fault.signal == REMAP_FAILED else fault.check
        said = f"{gpu}, {what}" if gpu else what
    return replace(fault, detail=said)
