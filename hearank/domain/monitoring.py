"""The shapes of what monitoring yields. Each piece of time can be read alone, twice or out of order."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

import polars as pl

from hearank.core import HOUR, Diagnostic, Span, floor_hour
from hearank.domain.attempts import ATTEMPTS
from hearank.domain.cards import INVENTORY_RECORDS
from hearank.domain.degradation import READINGS
from hearank.domain.pace import HOST_HOURS
from hearank.domain.records import EVENTS, TIME

MAX_XID = 999  # a larger value in a metric is garbage
# DCGM's health checks. The `detail` of each is `Health watch WATCH CODE`, from which the policy reads the code.
HEALTH_SIGNALS = ("health_warn", "health_fail")
SITE_SIGNAL = "series:"  # begins the signal of a series that the site has named
# What an exporter calls its host where it knows only its own container or pod.
CONTAINER_ID = r"(?i:^[0-9a-f]{12}(?:[0-9a-f]{52})?$)"
POD_NAME = r"(?i:dcgm.*-[a-z0-9]{5}$)"

# A moment at which one of a GPU's error metrics got worse, or was first seen to be set.
CHANGES = pl.Schema(
    {
        "signal": pl.String(),
        "xid": pl.Int64(),  # 0 for the other signals
        "host": pl.String(),
        "gpu": pl.String(),
        "time": TIME,
        "reading": pl.String(),  # which metric showed it, since several can show one error
        "value": pl.Float64(),
        "since": TIME,  # the look before this one; null if the server had none
        "dated": pl.Boolean(),
        "category": pl.String(),
        "detail": pl.String(),
    }
)

# A run of hours in which a host reported the same GPUs and labels. An hour is named by its end, when it is known.
SIGHTINGS = pl.Schema(
    {
        "host": pl.String(),
        "cluster": pl.String(),  # empty if there is none
        "gpus": pl.String(),  # `index=UUID` for each, sorted, with spaces between
        "labels": pl.String(),  # a JSON object of metadata
        "first": TIME,
        "last": TIME,
    }
)
LINEUP = ("host", "cluster", "gpus", "labels")

# Hours in part of which no host at all reported.
GAPS = pl.Schema({"time": TIME, "minutes": pl.Int64()})

# One row a host, metric and hour. `time` is the hour's end, so a row is known from `time` on.
TELEMETRY = pl.Schema(
    {"host": pl.String(), "time": TIME, "metric": pl.String()}
    | dict.fromkeys(("mean", "std", "min", "max", "coverage"), pl.Float64())
)
# As it is stored. `rejected` counts impossible readings; an hour that had no others has no statistics.
STORED_TELEMETRY = pl.Schema({**TELEMETRY, "rejected": pl.Int64()})

SITE_SCORES = pl.Schema({"host": pl.String(), "time": TIME, "score": pl.Float64()})

PULLED_EVENTS = pl.Schema({**EVENTS, "identity": pl.String()})  # from `pulled.with_identity`


@dataclass(frozen=True, eq=False)
class Batch:
    """All that one source said about one window of time. It leaves out the kinds of thing that it does not know."""

    span: Span
    sightings: pl.DataFrame = field(default_factory=SIGHTINGS.to_frame)  # the hosts that it was looking at
    changes: pl.DataFrame = field(default_factory=CHANGES.to_frame)
    gaps: pl.DataFrame = field(default_factory=GAPS.to_frame)
    telemetry: pl.DataFrame = field(default_factory=STORED_TELEMETRY.to_frame)
    site_scores: pl.DataFrame = field(default_factory=SITE_SCORES.to_frame)
    inventory_records: pl.DataFrame = field(default_factory=INVENTORY_RECORDS.to_frame)  # what labels say of each card
    degradation: pl.DataFrame = field(default_factory=READINGS.to_frame)
    judges_cards: bool = False  # whether it had the series by which slow cards are found
    unjudged_hosts: tuple[str, ...] = ()  # those with a card that lacked them all the same
    diagnostics: tuple[Diagnostic, ...] = ()
    counts: tuple[int, int, int] = (0, 0, 0)  # how much was read, and how much of that was used, and skipped

    events: pl.DataFrame = field(default_factory=PULLED_EVENTS.to_frame)
    attempts: pl.DataFrame = field(default_factory=ATTEMPTS.to_frame)
    heard: tuple[Span, ...] = ()  # when a log source had lines of any kind
    host_hours: pl.DataFrame = field(default_factory=HOST_HOURS.to_frame)  # when each host had some that are no errors
    unheard: pl.DataFrame | None = None  # all that are `liveness.UNHEARD`, if they were found changed
    bookmark: str | None = None  # comes back with the source's next request

    @property
    def is_empty(self) -> bool:
        return self.sightings.is_empty() and not self.heard


class Down(NamedTuple):
    """A source whose last pull failed."""

    since: datetime  # the first of the pulls that have failed in a row
    tried: datetime  # the last of them, to the hour
    reason: str  # of the last


def empty_hours(span: Span) -> pl.DataFrame:
    """`GAPS` for the whole hours of a span of which a source had nothing."""
    first, last = floor_hour(span[0] + 2 * HOUR - timedelta.resolution), floor_hour(span[1])
    return pl.DataFrame({"time": pl.datetime_range(first, last, HOUR, eager=True)}).with_columns(minutes=60).cast(GAPS)


def merge_runs(runs: pl.DataFrame, keys: Sequence[str], hour: timedelta | int = HOUR) -> pl.DataFrame:
    """Join runs of hours, from `first` to `last`, that have the same keys and touch or overlap.

    `hour` is 1 where hours are numbers, and not times.
    """
    ordered = runs.select(*keys, "first", "last").sort(*keys, "first")
    reach = pl.col("last").cum_max().shift()
    begins = (pl.col("first") > (reach.over(keys) if keys else reach) + hour).fill_null(True)
    return (
        ordered.group_by(run=begins.cum_sum(), maintain_order=True)
        .agg(pl.col(*keys, "first").first(), pl.max("last"))
        .drop("run")
    )
