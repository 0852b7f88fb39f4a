"""What a server is asked about InfiniBand and NVLink: which links are suspect, and then all that the rule needs.

Nearly all of a server's work is in selecting series. So each metric of the fleet is selected about once a look, or less
often, and the rest is asked of named hosts.
"""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

import polars as pl

from hearank.core import HOUR, Span
from hearank.domain.degradation import PART, READINGS, STEP, Cause
from hearank.sources.prometheus.client import Series, label_frame, point_frame
from hearank.sources.prometheus.exporters import DCGM, INFINIBAND, Signal
from hearank.sources.prometheus.liveness.catalogue import BOOT_TIME
from hearank.sources.prometheus.liveness.pulse import floor_to
from hearank.sources.prometheus.liveness.roster import Roster, exporter_labels, grouping, machines, own_name
from hearank.sources.prometheus.scope import FILTER, Scope, ranged

LOOK = 2 * STEP  # how often links are judged
CONTEXT = HOUR  # of steps that a verdict rests on
NVLINK = "nvlink"
FEWEST = 3  # a counter's rises that make a finding, each of its `least`
MOST_ODD = 20  # ports of one kind that can be found at a low rate which they were never seen to fall to
_ABOVE_PEERS = 10  # times the usual link's count
_BOOTING = timedelta(minutes=15)  # after which a host's ports must be up
_BLANK = 2**47  # and above: DCGM's larger markers for "no value"
_ACTIVE = 4
_KIND = "device", "port", "board_id"  # ports that have these alike are peers
RATE = "rate"
_POINTS = pl.Schema(
    {name: READINGS[name] for name in (*PART, "slot", "time")} | {"kind": pl.String(), "value": pl.Float64()}
)


class Tally(NamedTuple):
    cause: Cause
    noun: str
    least: int  # a smaller rise in a step is not counted
    every: timedelta = LOOK  # how often the fleet is searched for it


TALLIES = {
    Signal.PORT_DOWNS: Tally(Cause.LINK_FLAPS, "drop", 1),
    Signal.PORT_BAD_SYMBOLS: Tally(Cause.LINK_ERRORS, "symbol error", 10),
    Signal.PORT_BAD_PACKETS: Tally(Cause.LINK_ERRORS, "bad packet", 10, 3 * LOOK),
    Signal.PORT_RECOVERIES: Tally(Cause.LINK_ERRORS, "retraining", 1, 3 * LOOK),
    Signal.NVLINK_RECOVERIES: Tally(Cause.LINK_FLAPS, "retraining", 1),
    Signal.NVLINK_REPLAYS: Tally(Cause.LINK_ERRORS, "replay", 10),
    Signal.NVLINK_BAD_PACKETS: Tally(Cause.LINK_ERRORS, "bad packet", 100, 2 * LOOK),
}


@dataclass
class Fabric(ABC):
    scope: Scope

    @property
    def is_exported(self) -> bool:
        return bool(self.counters() or self._falls())

    @abstractmethod
    def owns(self, link: str) -> bool: ...

    @abstractmethod
    def counters(self) -> list[tuple[Signal, str]]:
        """Those that the server has."""

    @abstractmethod
    def _by(self) -> str:
        """The grouping that leaves a series a link."""

    @abstractmethod
    def _filled(self, query: str, *matchers: str) -> str: ...

    @abstractmethod
    def _some(self) -> str:
        """A matcher for one link of each host."""

    @abstractmethod
    def _selecting(self, hosts: Collection[str]) -> Iterator[list[str]]: ...

    @abstractmethod
    def _named(self, series: Series) -> pl.DataFrame:
        """`_POINTS`, of the GPU hosts."""

    def suspects(self, looks: Span) -> pl.DataFrame:
        """Each link that the rule may find, at the `time` of each look."""
        signs = defaultdict(list)
        for signal, name in self.counters():
            rose = f"{_increase(name)} >= {FEWEST - 0.5} * scalar({self._least(signal, name)})"
            signs[TALLIES[signal].every].append(f"count by {self._by()} ({rose})")
        signs[LOOK] += self._falls()
        found = (self._every(every, " or ".join(queries), looks) for every, queries in signs.items() if queries)
        return pl.concat([_POINTS.to_frame(), *found])

    def steps(self, hosts: Collection[str], span: Span) -> pl.DataFrame:
        """Of all of some hosts' links, each `statistic` of the step before each `time`.

        `RATE` is the best: 0 if the link was down, and lacking if it can't be judged. The rest are counters' rises.
        """
        matchers = [matcher for among in self._selecting(hosts) for matcher in among]

        def ask(statistic: str, query: str) -> pl.DataFrame:
            series = [one for own in matchers for one in self.scope.client.steps(self._filled(query, own), *span, STEP)]
            return (
                self._named(series).filter(pl.col("host").is_in(list(hosts))).with_columns(statistic=pl.lit(statistic))
            )

        found = [ask(RATE, self._rate())]
        for signal, name in self.counters():
            now, before = (f"max by {self._by()} ({ranged('last', name, STEP, n * STEP)} < {_BLANK})" for n in (0, 1))
            if (rises := ask(signal, f"{now} - {before} >= {TALLIES[signal].least}")).height:
                least = point_frame(self.scope.client.steps(self._least(signal, name), *span, STEP))
                rises = rises.join(least.select("time", least="value"), on="time")
                found.append(rises.filter(pl.col("value") >= pl.col("least")).drop("least"))
        return pl.concat(found)

    def rates(self, time: datetime) -> dict[str, Counter[float]]:
        """How many ports of each `kind` have each rate."""
        return {}

    def _rate(self) -> str:
        """Where there is none to read, every link that reports has the same."""
        return " or ".join(
            f"0 * count by {self._by()} ({ranged('count', name, STEP)}) + 1" for _, name in self.counters()
        )

    def _falls(self) -> list[str]:
        return []

    def _least(self, signal: Signal, name: str) -> str:
        """The rise that counts in a step. What most links show is the fabric's doing, or is normal for their kind."""
        least, rises = TALLIES[signal].least, _increase(name)
        usual = f"quantile(0.5, {rises}) * {_ABOVE_PEERS * (STEP / CONTEXT):.3f} > {least} and count({rises}) >= 3"
        return self._filled(f"{usual} or vector({least})", self._some())

    def _every(self, every: timedelta, query: str, looks: Span) -> pl.DataFrame:
        first = floor_to(looks[0] - STEP, every) + every
        return self._named(
            self.scope.client.steps(self._filled(query), first, looks[1], every) if first <= looks[1] else []
        )


class NVLink(Fabric):
    def owns(self, link: str) -> bool:
        return link == NVLINK

    def counters(self) -> list[tuple[Signal, str]]:
        return [(signal, row.selector) for signal in TALLIES for row in self.scope.rows(signal)]

    def _by(self) -> str:
        return self.scope.by_gpu()

    def _filled(self, query: str, *matchers: str) -> str:
        return self.scope.filtered(query, matchers)

    def _some(self) -> str:
        return f'{DCGM.slot}="0"'

    def _selecting(self, hosts: Collection[str]) -> Iterator[list[str]]:
        return self.scope.labelled(self.scope.naming.naming_labels, {own_name(self.scope, one) for one in hosts}, 1)

    def _named(self, series: Series) -> pl.DataFrame:
        if not series:
            return _POINTS.to_frame()
        points = self.scope.frame(series).drop_nulls("host")
        return points.with_columns(slot="index", link=pl.lit(NVLINK), kind=pl.lit("")).select(list(_POINTS))


@dataclass
class InfiniBand(Fabric):
    roster: Roster

    def owns(self, link: str) -> bool:
        return "/" in link

    def counters(self) -> list[tuple[Signal, str]]:
        return [(signal, name) for signal in TALLIES if (name := self._having(signal))]

    def suspects(self, looks: Span) -> pl.DataFrame:
        """Once an hour, also the ports that were low before anyone looked: the lowest of their kind, if they differ."""
        found = super().suspects(looks)
        if not self._falls():
            return found
        # More than may be found, so that the answer holds a sound one too.
        lowest = self._every(HOUR, f"bottomk by ({','.join(_KIND)}) ({2 * MOST_ODD}, {self._of_ports()})", looks)
        return pl.concat([found, lowest.filter(pl.col("value") < pl.max("value").over("kind", "time"))])

    def rates(self, time: datetime) -> dict[str, Counter[float]]:
        query = f'count_values by ({",".join(_KIND)}) ("{RATE}", {self._of_ports()})'
        found: dict[str, Counter[float]] = defaultdict(Counter)
        for one in self.scope.client.instant(self._filled(query), time) if self._falls() else ():
            kind = " ".join(one["metric"].get(label, "") for label in _KIND).lower()
            found[kind][float(one["metric"][RATE])] += int(float(one["value"][1]))
        return found

    def _having(self, signal: Signal) -> str | None:
        return next(iter(self.scope.having_beside([INFINIBAND.get(signal, "")])), None)

    def _by(self, *labels: str) -> str:
        return grouping(self.scope, [*exporter_labels(self.scope), *(labels or _KIND[:2])])

    def _filled(self, query: str, *matchers: str) -> str:
        return self.scope.beside(query, matchers)

    def _some(self) -> str:
        return 'device=~".*[^0-9]0"'

    def _falls(self) -> list[str]:
        gauges = filter(None, map(self._having, (Signal.PORT_RATE, Signal.PORT_STATE)))
        return [f"count by {self._by()} (delta({name}{FILTER}[{CONTEXT.seconds}s] offset 1ms) < 0)" for name in gauges]

    def _of_ports(self) -> str:
        """Each port's best rate in a step, with its adapter's board. Without rates, 1 for a port that is up."""
        rate, state, adapter = map(self._having, (Signal.PORT_RATE, Signal.PORT_STATE, Signal.ADAPTER))
        factors = [f"max by {self._by()} ({ranged('max', rate, STEP)})"] if rate else []
        factors += [f"(max by {self._by()} ({ranged('max', state, STEP)}) >= bool {_ACTIVE})"] if state else []
        if adapter and factors:
            device = self._by("device")
            factors.append(f"on {device} group_left(board_id) topk by {device} (1, {ranged('last', adapter, STEP)})")
        return " * ".join(factors) or super()._rate()

    def _rate(self) -> str:
        if not self.scope.having_beside([BOOT_TIME]):
            return self._of_ports()
        booting = f"abs(time() - {ranged('last', BOOT_TIME, STEP)}) < {_BOOTING.seconds}"
        return f"({self._of_ports()}) unless on {self._by('instance')} ({booting})"

    def _selecting(self, hosts: Collection[str]) -> Iterator[list[str]]:
        # The roster learns each machine's `instance` from its boot time.
        by_address = "instance" in self.scope.labels and self.scope.having_beside([BOOT_TIME])
        labels = ["instance"] if by_address else exporter_labels(self.scope)
        return self.scope.labelled(labels, self.roster.names(set(hosts)), 1)

    def _named(self, series: Series) -> pl.DataFrame:
        if not series:
            return _POINTS.to_frame()
        hosts = [self.roster.host(*machine) for machine in machines(self.scope, series, exporter_labels(self.scope))]
        labels = [pl.col(f"label.{label}").fill_null("") for label in _KIND]
        named = label_frame(series, list(_KIND)).with_columns(
            host=pl.Series(hosts, dtype=pl.String),
            gpu=pl.lit(""),
            slot=pl.lit(""),
            link=pl.concat_str(labels[:2], separator="/"),
            kind=pl.concat_str(labels, separator=" ").str.to_lowercase(),
        )
        return point_frame(series).join(named.drop_nulls("host"), on="series").select(list(_POINTS))


def _increase(name: str) -> str:
    return f"increase({name}{FILTER}[{CONTEXT.seconds}s] offset 1ms)"
