"""A history, indexed for searching, and the queries put to it: one a host in service and as-of time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

import polars as pl

from hearank.core import LATEST
from hearank.core.arrays import Integers
from hearank.core.times import HOUR_SECONDS
from hearank.domain.records import METADATA_PREFIX, TIME
from hearank.features.record import Record
from hearank.features.timeline import NEVER, Timeline, running_latest, seconds, seconds_up
from hearank.history.attributes import cut_at_changes
from hearank.history.cards.blame import failure_charges, sign_charges
from hearank.history.events.policy import load_policy
from hearank.history.events.signs import weigh_signs
from hearank.history.fleet import History
from hearank.history.incidents.merging import OVER_AT
from hearank.history.observation.gaps import Gaps, unwatched_failures

# The columns of a frame of queries.
KEY = pl.col("key")  # the host's number
NOW = pl.col("now")  # the as-of time, in seconds
SURVEYED = pl.col("surveyed")  # when the fleet as a whole was last sized up, which is costly: on the hour
INTERVAL = pl.col("interval")  # the row of `Index.service_intervals` that was the host's newest then
LAST = pl.col("last")  # the row of `Index.failures` that was its newest then
VERSION = pl.col("version")  # the key of its record then, in `Index.record`
NEWEST = pl.col("newest")  # and the row of that record that was its newest


@dataclass(frozen=True, eq=False)
class Index:
    history: History
    hosts: pl.DataFrame  # `key` and `host`
    service_intervals: Timeline  # `time` is the start; also `until` and the metadata
    # `time` is the start; also `over`, `opens`, `category`, `interval` and `follows_up`. `typical` marks an incident
    # that says something of other hosts too, as those of a flapping host do not.
    failures: Timeline
    record: Record  # the same rows, under the hosts that they count against
    charges: pl.DataFrame  # `CHARGES` for the rows whose card has left, in seconds

    @classmethod
    def of(cls, history: History) -> "Index":
        hosts, service_intervals = _inventory(history.service_intervals, history.has_inventory)
        failures = history.failures.with_row_index("row").select(
            "row",
            "host",
            "category",
            "follows_up",
            time=seconds(pl.col("start")),
            over=seconds_up(OVER_AT),
            opens=pl.col("opens_incident").cast(pl.Int64),
            typical=pl.col("opens_incident") & ~pl.col("flapping"),
        )
        # A failure at the very moment of a swap is the old hardware's.
        failures = (
            _keyed(failures, hosts)
            .drop("host")
            .with_columns(interval=service_intervals.row_before(KEY, pl.col("time")))
        )
        own, charges = Timeline.of(failures, hosts.height), _in_seconds(failure_charges(history), hosts)
        # A card's trouble is with its new host's hardware, and is no longer a repair that anyone waits for.
        brought, since = pl.when("brought"), pl.col("since")
        charges = charges.with_columns(
            interval=brought.then(service_intervals.row_before(KEY, since + 1)), over_by=brought.then(since)
        )
        return cls(history, hosts, service_intervals, own, Record.of(own, charges, hosts.height), charges)

    def record_of(self, events: Timeline, charges: pl.DataFrame) -> Record:
        """For other events than failures, each with its `row`, and their `CHARGES`."""
        return Record.of(events, _in_seconds(charges, self.hosts) if charges.height else charges, self.hosts.height)

    @cached_property
    def gaps(self) -> Gaps:
        """Its silences have their host's `key`."""
        gaps = Gaps.of(self.history)
        return replace(gaps, silences=self.keyed(gaps.silences))

    @cached_property
    def is_watched(self) -> pl.Expr:
        """For the rows of `failures`: whether one fell in time that counts, and so belongs in a rate or a label."""
        return ~pl.col("row").is_in(unwatched_failures(self.history)["row"].implode())

    @cached_property
    def signs(self) -> Timeline:
        """Each `row` of the warnings, but one an hour at most, since a storm of a thousand messages is one sign."""
        signs = self.keyed(self.history.warnings.select("host", "start", "gpu").with_row_index("row"))
        hour = pl.col("start").dt.truncate("1h")
        first = signs.sort("start", "gpu").filter(pl.struct(KEY, hour).is_first_distinct())
        return Timeline.of(first.select("row", KEY, time=seconds(pl.col("start"))), self.hosts.height)

    @cached_property
    def weighed_signs(self) -> Record | None:
        """Its events have the columns of `SIGNS`. None if there is no sign."""
        history = self.history
        signs = weigh_signs(history.warnings, history.readings, load_policy(history.rules.policy))
        if signs.is_empty():
            return None
        events = self.keyed(signs.with_row_index("row").with_columns(time=seconds(pl.col("start")))).drop("host")
        return self.record_of(Timeline.of(events, self.hosts.height), sign_charges(signs, history))

    def keyed(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The rows of `frame` whose host is known, with its `key`."""
        return _keyed(frame, self.hosts)

    def field(self, name: str) -> pl.Expr:
        """A metadata field of the intervals. It is empty if the inventory has lost it since a model was trained."""
        column = METADATA_PREFIX + name
        return pl.col(column) if column in self.service_intervals.events else pl.repeat(None, pl.len(), dtype=pl.String)

    def spans(self, fields: Sequence[str] = ()) -> Timeline:
        """Like `service_intervals`, with a further row where one of these fields changed. Each has its `interval`."""
        whole = self.service_intervals.events.with_columns(interval=pl.int_range(pl.len()))
        changes = self.history.attributes.filter(pl.col("field").is_in([METADATA_PREFIX + name for name in fields]))
        if changes.is_empty():
            return Timeline(whole)
        is_cut, time = INTERVAL.shift() == INTERVAL, pl.col("time")
        spans = (
            cut_at_changes(whole.filter(one=1), changes)
            .with_columns(time=pl.when(is_cut).then(seconds_up(pl.col("start"))).otherwise(time))
            # Of intervals that overlap, the newest has the host's time.
            .filter(~is_cut.fill_null(False) | (self.service_intervals.row_before(KEY, time + 1) == INTERVAL))
        )
        timeline = Timeline.of(spans.drop("start", "end", "stamp"), self.hosts.height)
        return Timeline(
            timeline.events.with_columns(INTERVAL.fill_null(self.service_intervals.row_before(KEY, pl.lit(1))))
        )

    def in_service(self, times: Sequence[datetime]) -> pl.DataFrame:
        """A query for each host in service at each time, with whether it is `down`."""
        moments = pl.DataFrame({"as_of": times}, schema={"as_of": TIME}).select(now=seconds(pl.col("as_of")))
        pairs = self.hosts.select(KEY).join(moments, how="cross", maintain_order="left_right")
        return self.locate(pairs.with_columns(surveyed=NOW // HOUR_SECONDS * HOUR_SECONDS))

    def locate(self, moments: pl.DataFrame) -> pl.DataFrame:
        """Make queries of the rows of `key`, `now` and `surveyed` whose host was in service, and add `down`."""
        return (
            moments.with_columns(
                interval=self.service_intervals.row_before(KEY, NOW + 1), last=self.failures.row_before(KEY, NOW)
            )
            .with_columns(version=self.record.version(KEY, NOW))
            .with_columns(newest=self.record.timeline.row_before(VERSION, NOW) if self.record.changes else LAST)
            # Service intervals may overlap, and any that has begun can keep the host in service.
            .filter(self.service_intervals.value(running_latest(pl.col("until")), INTERVAL) > NOW)
            .with_columns(down=(self.failures.value(running_latest(pl.col("over")), LAST) > NOW).fill_null(False))
        )

    def queries(self, times: Sequence[datetime]) -> pl.DataFrame:
        """The queries that get a rank: hosts in service and not inside an open failure."""
        return self.in_service(times).filter(~pl.col("down")).drop("down").rechunk()

    def current_queries(self) -> pl.DataFrame:
        return self.queries([self.history.as_of])

    def names(self) -> list[pl.Expr]:
        """A query's `as_of` and `host`."""
        return [(NOW * 1_000_000).cast(TIME).alias("as_of"), pl.lit(self.hosts["host"]).gather(KEY).alias("host")]


def by_survey(queries: pl.DataFrame) -> Iterator[tuple[int, Integers, Integers]]:
    """Each time at which the fleet was surveyed, with the row numbers and the intervals of its queries."""
    groups = queries.select(SURVEYED, INTERVAL).with_row_index("row").group_by(SURVEYED).agg("row", INTERVAL)
    for now, rows, service_intervals in zip(*groups, strict=True):
        yield now, rows.to_numpy(), service_intervals.to_numpy()


def _inventory(service_intervals: pl.DataFrame, is_known: bool) -> tuple[pl.DataFrame, Timeline]:
    hosts = service_intervals.select(pl.col("host").unique().sort()).with_columns(key=pl.int_range(pl.len()))
    periods = _keyed(service_intervals, hosts).with_columns(
        time=seconds_up(pl.col("in_service_from")).fill_null(1),
        until=seconds_up(pl.col("in_service_until")).fill_null(NEVER),
    )
    if not is_known:
        # Such a interval begins with the host's first failure, which says nothing of its hardware's age.
        periods = periods.with_columns(in_service_from=pl.lit(None, TIME))
    return hosts, Timeline.of(periods, hosts.height)


def _in_seconds(charges: pl.DataFrame, hosts: pl.DataFrame) -> pl.DataFrame:
    times = (
        seconds_up(pl.col("since")),
        pl.when(pl.col("until") < LATEST).then(seconds_up(pl.col("until"))).fill_null(NEVER),
    )
    return _keyed(charges, hosts).with_columns(*times).drop("host")


def _keyed(frame: pl.DataFrame, hosts: pl.DataFrame) -> pl.DataFrame:
    return frame.join(hosts, on="host", maintain_order="left")
