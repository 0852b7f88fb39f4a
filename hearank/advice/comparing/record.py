"""What a comparison rests on: when each host had which fields, how long it was seen to be up, and what failed."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Self

import numpy as np
import polars as pl

from hearank.core import EARLIEST, LATEST, NotEnoughDataError, format_time
from hearank.core.arrays import Floats, Integers
from hearank.core.times import DAY_SECONDS
from hearank.domain.aliases import holds_aliases
from hearank.domain.records import METADATA_PREFIX, metadata_columns, moment
from hearank.domain.topology import domains_at
from hearank.features.shrinkage import totals
from hearank.history.cards.ledger import host_sizes
from hearank.history.fleet import History
from hearank.history.incidents.flapping import FLAPPING_WINDOW
from hearank.history.incidents.merging import OVER_AT, lazy_incidents
from hearank.history.observation.gaps import Gaps, record_end, record_start, unwatched_failures
from hearank.history.runs import before, latest_before

_SINCE, _UNTIL, _START = pl.col("since"), pl.col("until"), pl.col("start")
_INSTANT = timedelta(microseconds=1)


@dataclass(frozen=True)
class Record:
    start: datetime
    end: datetime
    # Each `span`, which is its row, with its `host`, `since`, `until`, `gpus`, and whether those are `assumed`.
    spans: pl.DataFrame
    fields: pl.DataFrame  # the values of those rows, as they were written
    down: pl.DataFrame  # the `span`, `since` and `until` of the time that its host's own failures took
    lost: pl.DataFrame  # the same for all the time in which it could not be seen to fail
    # The `span`, `start` and `category` of each incident, and whether it is `counted` and in an `outage`.
    # The span is null if its host was not in service, or not observed.
    incidents: pl.DataFrame

    @classmethod
    def of(cls, history: History, start: datetime | None, usual_gpus: int) -> Self:
        # A server that saw no failure in its first weeks has still observed them.
        first = min([*history.observed.filter("monitored")["since"].bottom_k(1), record_start(history) or LATEST])
        start, end = max(start or first, first), record_end(history)
        if start >= end:
            known = f"It runs from {format_time(first)} to {format_time(end)}."
            known = known if first < end else "Add failures with `hearank import failures` or `hearank ingest`."
            raise NotEnoughDataError(f"The record has nothing to compare in that time. {known}")
        whole = _spans(history, usual_gpus)
        spans = whole.with_columns(_SINCE.clip(moment(start), moment(end)), _UNTIL.clip(moment(start), moment(end)))
        names = [name.removeprefix(METADATA_PREFIX) for name in metadata_columns(whole) if not holds_aliases(name)]
        down = history.failures.select("host", since="start", until=OVER_AT)
        dark = history.outages.select("host", since="start", until=OVER_AT)
        unobserved = replace(Gaps.of(history), start=start).known_at(history.as_of).select(down.columns)
        return cls(
            start,
            end,
            spans.select("span", "host", "since", "until", "gpus", "assumed"),
            pl.DataFrame([domains_at(history.spans, history.topology, name).alias(name) for name in names]),
            _where_it_began(_within(down, spans), spans),
            _within(pl.concat([down, dark, unobserved]), spans),
            _placed(_incidents(history, start), whole),
        )

    def days(self, stretches: pl.DataFrame, since: float = -np.inf, until: float = np.inf) -> Floats:
        """For each span, how long its stretches last between two times, which are in days."""
        begins, ends = (in_days(stretches[name]).clip(since, until) for name in ("since", "until"))
        span: Integers = stretches["span"].to_numpy()
        return totals(span, ends - begins, self.spans.height)

    def up_days(self, since: float = -np.inf, until: float = np.inf) -> Floats:
        days = self.days(self.spans, since, until) - self.days(self.lost, since, until)
        return np.where(days * DAY_SECONDS > 0.5, days, 0)  # rounding must not leave a sliver


def in_days(times: pl.Series) -> Floats:
    return np.asarray(times.to_physical().to_numpy() / (DAY_SECONDS * 1e6))


def _spans(history: History, usual_gpus: int) -> pl.DataFrame:
    following = pl.when(pl.col("host") == pl.col("host").shift(-1)).then(_START.shift(-1))
    sizes = host_sizes(history, usual_gpus)
    told = history.spans.drop_nulls("gpus")["host"]
    are_cards_known = history.are_most_hosts(history.cards["host"].n_unique())
    return (
        history.spans.with_row_index("span")
        .join(sizes, on="host", how="left", maintain_order="left")
        .with_columns(
            since=_START.fill_null(EARLIEST),
            until=pl.min_horizontal(pl.col("end").fill_null(LATEST), following),
            gpus=pl.coalesce("gpus", "size"),
            assumed=~pl.col("host").is_in(told.implode()) & (not are_cards_known),
        )
    )


def _within(stretches: pl.DataFrame, spans: pl.DataFrame) -> pl.DataFrame:
    """Hosts' stretches, which may overlap, cut so that they do not and so that each lies in one span."""
    apart = stretches.filter(_SINCE < _UNTIL).sort("host", "since")
    apart = apart.with_columns(since=pl.max_horizontal("since", latest_before(_UNTIL)))
    return (
        apart.join(spans.select("span", "host", begins="since", ends="until"), on="host")
        .select("span", since=pl.max_horizontal("since", "begins"), until=pl.min_horizontal("until", "ends"))
        .filter(_SINCE < _UNTIL)
    )


def _where_it_began(down: pl.DataFrame, spans: pl.DataFrame) -> pl.DataFrame:
    """Firmware is often updated during a repair, and the new one is not to blame for the rest of the time down."""
    rows = down.join(spans.select("span", "host"), on="span").sort("host", "since")
    return rows.select(pl.when(_SINCE.ne_missing(before(_UNTIL))).then("span").forward_fill(), "since", "until")


def _incidents(history: History, start: datetime) -> pl.DataFrame:
    unwatched = pl.int_range(pl.len()).is_in(unwatched_failures(history)["row"].cast(pl.Int64).implode())
    marks = history.failures.with_columns(watched=~unwatched).filter("opens_incident").select("flapping", "watched")
    own = lazy_incidents(history.failures).select("host", "start", "category").collect()
    own = own.hstack(marks).filter(start <= _START)
    goes_on = pl.col("flapping") & before(pl.col("flapping")) & (_START - _START.shift() <= FLAPPING_WINDOW)
    own = own.select("host", "start", "category", "watched", counted=~goes_on.fill_null(False), outage=False)
    shared = history.outages.filter("opens_incident", start <= _START).select("host", "start", "category")
    return pl.concat([own, shared.with_columns(watched=True, counted=False, outage=True)])


def _placed(incidents: pl.DataFrame, spans: pl.DataFrame) -> pl.DataFrame:
    """A failure at the very moment of a change is the old span's."""
    opens = pl.when(before(_UNTIL) == _SINCE).then(_SINCE + _INSTANT).otherwise(_SINCE)
    starts = spans.select("span", "host", "until", start=opens).sort("start", maintain_order=True)
    found = incidents.sort("start").join_asof(starts, on="start", by="host", check_sortedness=False)
    return found.select(pl.when("watched", _START <= _UNTIL).then("span"), "start", "category", "counted", "outage")
