"""When hosts stop and start reporting, and when their server hears anyone, to the nearest slot of a fixed grid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property

import polars as pl

from hearank.core import Span
from hearank.core.times import EPOCH
from hearank.domain.records import TIME
from hearank.sources.prometheus.liveness.timelines import SLOWEST
from hearank.sources.prometheus.scope import FILTER, Scope, ranged

MINUTE = timedelta(minutes=1)
SLOTS_AROUND = 5  # hold a host's last few scrapes before a time, and the wait for it afterwards
_SLOTS_A_NUMBER = 12  # as for presence, so that a server's limit on samples is met no sooner
_SHARED_SLOTS = 2  # by neighbouring blocks, so that each pair of slots is in one where neither is the newest


def floor_to(time: datetime, slot: timedelta) -> datetime:
    return time - (time - EPOCH) % slot


def newest_samples(scope: Scope, heartbeats: Sequence[str], at: datetime) -> dict[str, datetime]:
    """How far each cluster's GPU series reach, if that is into the 5 minutes before a time. Names are in lower case."""
    query = " or ".join(f"max by {_by_cluster(scope)} (timestamp({name}{FILTER}))" for name in heartbeats)
    for among in (scope.first_cards, []) if query else ():  # one GPU of each host is enough, and far cheaper
        if found := scope.client.instant(scope.filtered(query, among), at):
            rows = scope.frame(found).sort("value").select("cluster", "value").rows()
            return {cluster.lower(): min(at, datetime.fromtimestamp(seconds, UTC)) for cluster, seconds in rows}
    return {}


def _by_cluster(scope: Scope) -> str:
    return f"({','.join(scope.naming.spelt(filter(None, [scope.server.cluster_label])))})"


@dataclass(frozen=True, eq=False)
class Pulse:
    """The whole slots of a span. A slot is named by its end, and is long enough to hold a scrape."""

    scope: Scope
    heartbeats: Sequence[str]
    slot: timedelta
    span: Span

    @cached_property
    def first(self) -> datetime:
        return floor_to(self.span[0], self.slot)

    @cached_property
    def last(self) -> datetime:
        return floor_to(self.span[1], self.slot)

    @cached_property
    def live(self) -> pl.DataFrame:
        """Each `cluster` and `time` with a sample of any host."""
        found = self.scope.steps(self._reporting(_by_cluster(self.scope)), (self.first, self.last), self.slot)
        return found.select("cluster", "time").unique().sort("time")

    @cached_property
    def resumed(self) -> list[str]:
        """The clusters that were not heard when the span began, and were later."""
        begun = self.live.filter(pl.col("time") > self.first).group_by("cluster").agg(pl.min("time"))
        return begun.filter(pl.col("time") > self.first + self.slot)["cluster"].to_list()

    @cached_property
    def irregular(self) -> pl.DataFrame:
        """Hosts that missed some slots of a block that ends at `time`, but not all. `value` has a bit for each slot.

        The newest slot is the lowest bit. It may still be filling, so a host that lacks no other is left out.
        """
        size, seconds = self._block, self.slot // timedelta(seconds=1)
        step, whole = (size - _SHARED_SLOTS) * self.slot, 2**size - 1
        earlier = max(0, math.ceil((self.last - self.first - (size - 1) * self.slot) / step))
        # Each slot has its place on a ring of bits, so that one pass serves all blocks. Turning it gives their order.
        place = f"(({self.last.timestamp():.0f} - time()) / {seconds} % {size})"
        hosts = self._reporting(self.scope.by_host())
        bits = f"sum_over_time((({hosts}) * 2 ^ {place})[{size * seconds - 1}s:{seconds}s])"
        found = self.scope.steps(
            f"{bits} < {whole} != {whole} - 2 ^ {place}", (self.last - earlier * step, self.last), step
        )
        turn = pl.lit(2, pl.Int64).pow((pl.lit(self.last) - pl.col("time")).dt.total_seconds() // seconds % size)
        value = pl.col("value").round().cast(pl.Int64)
        return found.drop_nulls("host").with_columns(value=value // turn + value % turn * (2**size // turn))

    def absences(self) -> pl.DataFrame:
        """Each host's last slot before an absence (`left`) and first after it (`came`), null if outside the span."""
        # A host's labels may change within a block, as when its exporter restarts.
        blocks = self.irregular.group_by("host", "cluster", "time").agg(pl.col("value").bitwise_or())
        ages = pl.DataFrame({"age": range(self._block - 1)})
        pair = pl.col("value") // pl.lit(2, pl.Int64).pow("age") % 4  # a slot, and the one before
        edges = (
            blocks.join(ages, how="cross")
            .select("host", "cluster", time=pl.col("time") - pl.col("age") * self.slot, comes=pair == 1, goes=pair == 2)
            .filter(pl.col("comes") | pl.col("goes"), pl.col("time") > self.first)
            .unique()
            .sort("time")
        )
        goes, time = pl.col("goes"), pl.col("time")
        return (
            edges.with_columns(
                left=pl.when(goes).then(time - self.slot),
                came=pl.when(~goes).then(time).otherwise(pl.when(~goes).then(time).shift(-1).over("host")),
            )
            .filter(goes | ~goes.shift(fill_value=False).over("host"))
            .select("host", "cluster", "left", "came")
            .with_columns(usual=self._is_usual().over("host").fill_null(False))
        )

    def telling(self, absences: pl.DataFrame) -> pl.DataFrame:
        """Those that may be silences: the cluster was heard in two slots running, and they are not the host's habit."""
        if absences.is_empty():
            return absences
        time = pl.col("time")
        seconds = self.live.filter(time.diff().over("cluster") == self.slot)
        return (
            absences.with_columns(after=(pl.col("left") + 2 * self.slot).fill_null(self.first))
            .sort("after")
            .join_asof(
                seconds, left_on="after", right_on="time", by="cluster", strategy="forward", check_sortedness=False
            )
            .filter(time.is_not_null(), (time < pl.col("came")).fill_null(True), ~pl.col("usual"))
            .select(absences.columns)
        )

    def gone_before(self) -> pl.DataFrame:
        """The hosts that had a GPU which was seen within `lookback`, but not as the span began, and when `last`."""
        scope, by = self.scope, self.scope.by_gpu()
        hourly = f"max_over_time((({self._reporting(by)}) * time())[{scope.server.lookback.total_seconds():.0f}s:1h])"
        card = f"({','.join([*scope.naming.uuid_labels, 'gpu'])})"
        found = scope.at(f"{hourly} unless on {card} ({self._reporting(card)})", self.first).drop_nulls("host")
        last = (pl.max("value") * 1e6).cast(pl.Int64).cast(TIME)
        return found.group_by("host").agg(pl.max("cluster"), gpus=pl.lit(""), last=last)

    def _is_usual(self) -> pl.Expr:
        """Of an absence like the two before it, with one slot between each, as when a host is scraped slowly."""
        left, came = pl.col("left"), pl.col("came")
        length, follows = came - left, left == came.shift()
        pace = pl.min_horizontal(length.shift(1), length.shift(2))
        return (
            follows
            & follows.shift()
            & (length.shift(2) <= SLOWEST)
            & (length.shift(1) <= SLOWEST)
            & (length + self.slot <= 3 * (pace - self.slot))
        )

    @property
    def _block(self) -> int:
        return max(_SHARED_SLOTS + 1, min(_SLOTS_A_NUMBER, (self.last - self.first) // self.slot + 1))

    def _reporting(self, by: str) -> str:
        return " or ".join(f"0 * max by {by} ({ranged('count', name, self.slot)}) + 1" for name in self.heartbeats)
