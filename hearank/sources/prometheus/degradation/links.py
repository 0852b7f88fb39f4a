"""Links that flap, make errors or run below their peers' rate. The server says where to look, and this decides.

Most are found by the next look. What is searched seldom, or begins on several hosts at once, takes half an hour more,
and a port that was never seen to fall waits for the full hour. Ports that are recabled to a lower rate are found too.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache
from itertools import takewhile
from typing import Any, NamedTuple

import polars as pl

from hearank.core import HOUR, Span, count_of
from hearank.core.spans import cut_span
from hearank.domain.degradation import PART, PORT_DOWN, READINGS, STEP, Cause
from hearank.sources.prometheus.degradation.fabrics import (
    CONTEXT,
    LOOK,
    MOST_ODD,
    RATE,
    TALLIES,
    Fabric,
    InfiniBand,
    NVLink,
    Rates,
)
from hearank.sources.prometheus.exporters import Signal
from hearank.sources.prometheus.liveness.pulse import MINUTE, floor_to
from hearank.sources.prometheus.liveness.roster import Roster
from hearank.sources.prometheus.scope import Scope

_CROWD = 3  # hosts whose links go bad alike at one time share a switch, which may only be restarting
_OUTLASTS_A_RESTART = timedelta(minutes=30)
_FEWEST = 3  # drops, or minutes with errors, that make a finding
_AGREED = 0.8  # the share of a port's peers that must have one rate, if the port was never seen to have it
_RARE = 0.005  # the share of them that may then have the port's own. More were cabled so
_PIECE = 6 * HOUR
_GIGABITS = 8e-9

Part = tuple[str, ...]
Row = dict[str, Any]
AskRates = Callable[[datetime, str], Rates]


@dataclass
class _Link:
    name: str
    slot: str = ""
    kind: str = ""
    rates: dict[datetime, float] = field(default_factory=dict)
    rises: dict[Signal, dict[datetime, float]] = field(default_factory=lambda: defaultdict(dict))

    def settled(self, look: datetime) -> list[datetime]:
        """The steps that a verdict rests on, newest first. One that follows a gap, as at a reboot, is left out."""
        return [time for time in _context(look) if time in self.rates and time - STEP in self.rates]

    def best(self, look: datetime) -> float:
        return max(self.rates.get(time, 0) for time in (*_context(look), look - CONTEXT))


class _Finding(NamedTuple):
    cause: Cause
    since: datetime
    until: datetime
    detail: str
    speed: float | None = None


def watch_links(
    scope: Scope, steps: Span, degraded: pl.DataFrame, roster: Roster, pending: list[Part] | None = None
) -> tuple[pl.DataFrame, list[Part]]:
    """The `READINGS` from one step to another, given the last of each part that was `degraded` before them.

    What a look suspects but does not find is judged again a step later. Those are returned, to be given as `pending`
    with the steps that follow, which otherwise repeat that look.
    """
    found, left = list[Row](), list[Part]()
    scope.naming.prefer(degraded["host"])
    looks = floor_to(steps[0], LOOK), floor_to(steps[1], LOOK)
    is_known = pending is not None and looks[0] < steps[0]
    for fabric in InfiniBand(scope, roster), NVLink(scope):
        if not fabric.is_exported:
            continue
        standing = {_part(row): row for row in degraded.iter_rows(named=True) if fabric.owns(row["link"])}
        suspects = defaultdict[datetime, set[Part]](set)
        suspects[looks[0]].update(part for part in pending or () if is_known and fabric.owns(part[-1]))
        for row in fabric.suspects((looks[0] + is_known * LOOK, looks[1])).iter_rows(named=True):
            suspects[row["time"]].add(_part(row))
        found += _readings(fabric, steps, suspects, standing)
        left += sorted(suspects[looks[1]].difference(standing)) if looks[1] == steps[1] else []
    return pl.DataFrame(found, READINGS), left


def _readings(
    fabric: Fabric, steps: Span, suspects: dict[datetime, set[Part]], standing: dict[Part, Row]
) -> Iterator[Row]:
    def due(step: datetime) -> set[Part]:
        look = floor_to(step, LOOK)
        return suspects[look].union(standing) if look == step else suspects[look].difference(standing)

    rates = cache(fabric.rates)
    for start, end in cut_span((steps[0], steps[1] + STEP), _PIECE):
        times = [start + number * STEP for number in range((end - start) // STEP)]
        if not (hosts := {host for time in times for host, *_ in due(time)}):
            continue
        links = _by_host(fabric.steps(hosts, (start - CONTEXT, times[-1])))
        for look in times:
            judged = {part: links[part[0]][part] for part in sorted(due(look)) if part in links[part[0]]}
            judged = {part: link for part, link in judged.items() if look in link.settled(look)}
            findings = {
                part: finding
                for part, link in judged.items()
                if (finding := _judge(link, list(links[part[0]].values()), look, standing.get(part), rates))
            }
            for part, link in judged.items():
                if reading := _news(part, link, look, findings, standing):
                    yield reading


def _by_host(steps: pl.DataFrame) -> dict[str, dict[Part, _Link]]:
    links = defaultdict[str, dict[Part, _Link]](dict)
    for row in steps.filter(pl.col("value").is_finite()).sort("time", "value").iter_rows(named=True):
        link = links[row["host"]].setdefault(_part(row), _Link(row["link"]))
        if row["statistic"] == RATE:
            link.slot, link.kind, link.rates[row["time"]] = row["slot"], row["kind"], row["value"]
        else:
            link.rises[Signal(row["statistic"])][row["time"]] = row["value"]
    return links


def _news(
    part: Part, link: _Link, look: datetime, findings: dict[Part, _Finding], standing: dict[Part, Row]
) -> Row | None:
    """The reading that is kept, if any. This keeps `standing` up to date."""
    row: Row = dict(zip(PART, part, strict=True)) | {"time": look, "slot": link.slot}
    if finding := findings.get(part):
        if finding.until <= standing[part]["time"] if part in standing else _may_be_a_restart(finding, findings):
            return None
        peers = "fleet" if finding.cause is Cause.LINK_RATE else None
        standing[part] = row | finding._asdict() | {"cause": finding.cause.value, "peers": peers}
        return standing[part]
    if part not in standing:
        return None
    sound = link.settled(look)
    if standing[part]["cause"] == Cause.LINK_RATE:
        sound = list(takewhile(lambda time: link.rates[time] >= link.rates[look], sound))
    if not link.rates[look] or len(sound) * STEP < (
        LOOK if standing[part]["cause"] == Cause.LINK_RATE else CONTEXT / 2
    ):
        return None
    del standing[part]
    return row | {"since": sound[-1] - STEP}


def _may_be_a_restart(finding: _Finding, findings: dict[Part, _Finding]) -> bool:
    if finding.until - finding.since >= _OUTLASTS_A_RESTART:
        return False
    alike = (
        part for part, one in findings.items() if one.cause is finding.cause and abs(one.since - finding.since) <= STEP
    )
    return len({host for host, *_ in alike}) >= _CROWD


def _judge(link: _Link, hosts_links: list[_Link], look: datetime, last: Row | None, rates: AskRates) -> _Finding | None:
    if low := _low_rate(link, hosts_links, look, last, rates):
        return low
    if not (last or 0 < _fastest(hosts_links, look) <= link.best(look)):
        return None
    counted = filter(None, (_counted(link, signal, look, last) for signal in TALLIES))
    return max(counted, key=lambda one: one.until > look - LOOK, default=None)


def _counted(link: _Link, signal: Signal, look: datetime, last: Row | None) -> _Finding | None:
    """Once found, a link stays so until it has gone the whole context without a rise that counts."""
    tally, settled = TALLIES[signal], link.settled(look)
    if not (rises := {time: rise for time, rise in link.rises[signal].items() if _step_of(time) in settled}):
        return None
    since, until, total = _step_of(min(rises)) - STEP, _step_of(max(rises)), round(sum(rises.values()))
    if tally.cause is Cause.LINK_FLAPS:
        has_lasted = total >= _FEWEST and until - since > STEP
    else:
        # A burst may straddle two steps, and a trickle beside it must not make it last.
        minutes = [time for time, rise in rises.items() if rise >= tally.least / (STEP // MINUTE)]
        has_lasted = len(minutes) >= _FEWEST and max(minutes) - min(minutes) >= STEP
    if has_lasted or (last and last["cause"] == tally.cause):
        return _Finding(tally.cause, since, until, f"{count_of(total, tally.noun)} within an hour")
    return None


def _low_rate(
    link: _Link, hosts_links: list[_Link], look: datetime, last: Row | None, rates: AskRates
) -> _Finding | None:
    """Peers are the ports of the same name on the same kind of adapter. They are asked after only if there is news."""
    rate, steps = link.rates[look], link.settled(look)
    is_unchanged = last and rate == link.rates.get(last["time"]) == link.rates.get(look - STEP)
    last = last if last and last["cause"] == Cause.LINK_RATE else None
    if is_unchanged and last and look.minute:
        return _Finding(Cause.LINK_RATE, last["since"], look, last["detail"], last["speed"])
    if not (last or rate < link.best(look) or (look.minute == 0 and not is_unchanged)):
        return None
    ports = rates(look, link.name).get(link.kind, Counter())
    is_rare = ports[rate] <= min(MOST_ODD, max(2, _RARE * ports.total()))
    if last:
        # The rate that it had, unless it has gone part of the way back.
        former = (one for one in ports if one and (not rate or math.isclose(rate / one, last["speed"] or 0)))
        usual = max(former, default=_commonest(link, look, rates)[0])
    elif rate < (best := link.best(look)) and ports[best] >= 2:
        usual = best
    else:
        usual, share = _commonest(link, look, rates)
        if not (rate < usual and share >= _AGREED and is_rare):
            return None
        odd = [one for one in hosts_links if look in one.rates and one.rates[look] < _commonest(one, look, rates)[0]]
        if len(odd) > max(1, (len(hosts_links) - 1) // 2):
            return None
    if rate >= usual or not (last or usual >= _fastest(hosts_links, look)):
        return None
    since = min(takewhile(lambda time: link.rates[time] < usual, steps)) - STEP
    # What many share may be meant. Its readings stay dated from its start, so that a recorded repair ends it for good.
    since = last["since"] if last and not is_rare else since
    if not rate:
        return _Finding(Cause.LINK_RATE, since, look, PORT_DOWN)
    return _Finding(Cause.LINK_RATE, since, look, f"{rate * _GIGABITS:g} of {usual * _GIGABITS:g} Gb/s", rate / usual)


def _commonest(link: _Link, look: datetime, rates: AskRates) -> tuple[float, float]:
    """The rate that most of a port's peers have, and their share. 0 unless at least two have it."""
    others = rates(look, link.name).get(link.kind, Counter()) - Counter({link.rates[look]: 1})
    rate, count = max(others.items(), key=lambda item: item[::-1], default=(0, 0))
    return (rate, count / others.total()) if count >= 2 else (0, 0)


def _fastest(hosts_links: list[_Link], look: datetime) -> float:
    """A port that should be slower is for management or storage, and one that is never up is unused."""
    return max(one.best(look) for one in hosts_links)


def _context(look: datetime) -> list[datetime]:
    return [look - number * STEP for number in range(CONTEXT // STEP)]


def _step_of(minute: datetime) -> datetime:
    return floor_to(minute - MINUTE, STEP) + STEP


def _part(row: Row) -> Part:
    return tuple(row[key] for key in PART)
