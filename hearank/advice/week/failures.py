"""What failed in a week and for how long, and how much of the week was observed at all."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated, TypedDict

import polars as pl

from hearank.core import DAY, EARLIEST, HOUR, LATEST
from hearank.core.results import Named, rows_of
from hearank.history.fleet import History
from hearank.history.incidents.merging import OVER_AT, Incident, merge_incidents
from hearank.history.observation.gaps import Gaps, record_start
from hearank.history.runs import latest_before

WEEK = 7 * DAY
MOST_NAMED = 3
_SINCE, _UNTIL = pl.col("since"), pl.col("until")


@dataclass(frozen=True)
class Period:
    start: Annotated[datetime, Named("from"), "When the week began."]
    failures: Annotated[int, "The incidents that began in it, without those of outages."]
    down_hours: Annotated[float, "The host-hours for which any incident kept a host down in it, outages too."]
    host_hours: Annotated[float, "The fleet's time in service."]
    unobserved_hours: Annotated[float, "The part of that in which a failure would not have been seen."]
    unobserved_hosts: Annotated[int, "How many hosts had some of that."]

    @property
    def unobserved_share(self) -> float:
        return min(self.unobserved_hours / self.host_hours, 1) if self.host_hours else 1


class Outage(TypedDict):
    outage: Annotated[str, "Its name."]
    start: Annotated[datetime, "When its first host went down."]
    hosts: Annotated[int, "How many did."]


@dataclass(frozen=True)
class Failures:
    hosts: Annotated[int, "How many had a failure."]
    by_category: Annotated[dict[str, int], "The failures by cause, the commonest first."]
    repeats: Annotated[dict[str, int], "The hosts that had several, with how many; the most first."]
    untimed: Annotated[int, "Those with no length on record, which add no time down."]
    still_down: Annotated[int, "The hosts with an open incident at the week's end, whenever it began."]
    longest: Annotated[list[Incident], "The three longest that reach into the week."]
    outages: Annotated[list[Outage], "Those that began in it, the widest first. They count against no host."]


def recent_incidents(history: History, since: datetime) -> pl.DataFrame:
    """Those that reach past `since`. Merging is costly, so the rest are left out before it."""
    is_recent = (since <= OVER_AT).any().over(pl.col("opens_incident").cum_sum())
    return merge_incidents(history.all_failures.filter(is_recent))


def own_failures(incidents: pl.DataFrame, start: datetime) -> pl.DataFrame:
    return incidents.filter(pl.col("start").is_between(start, start + WEEK, "left"), pl.col("outage").is_null())


def periods(history: History, incidents: pl.DataFrame, starts: list[datetime]) -> list[Period]:
    serving = history.service_intervals.select(
        "host", since=pl.col("in_service_from").fill_null(EARLIEST), until=pl.col("in_service_until").fill_null(LATEST)
    )
    down = history.all_failures.select("host", since="start", until=OVER_AT).filter(min(starts) < _UNTIL)
    # Evidence of one fault overlaps, and its time must count once.
    down = down.sort("host", "since").with_columns(since=pl.max_horizontal("since", latest_before(_UNTIL)))
    unobserved, found = _unobserved(history, serving, min(starts)), []
    for start in starts:
        parts = [_within(spans, start) for spans in (down, serving, unobserved)]
        down_hours, host_hours, unobserved_hours = (float(spans["hours"].sum()) for spans in parts)
        failures, unobserved_hosts = own_failures(incidents, start).height, parts[-1]["host"].n_unique()
        found.append(Period(start, failures, down_hours, host_hours, unobserved_hours, unobserved_hosts))
    return found


def _within(spans: pl.DataFrame, start: datetime) -> pl.DataFrame:
    """Each span's `hours` in a week, if it has any."""
    hours = (_UNTIL.clip(upper_bound=start + WEEK) - _SINCE.clip(lower_bound=start)) / HOUR
    return spans.with_columns(hours=hours).filter(pl.col("hours") > 0)


def _unobserved(history: History, serving: pl.DataFrame, since: datetime) -> pl.DataFrame:
    """Hosts' time in service that no source covers, which includes all before the record began."""
    firsts = history.observed["since"].min(), record_start(history)
    begins = min((time for time in firsts if isinstance(time, datetime)), default=history.as_of)
    gaps = replace(Gaps.of(history), start=max(begins, since)).known_at(history.as_of)
    gaps = gaps.select("host", began="since", ended="until").join(serving, on="host")
    during = gaps.select("host", _SINCE.clip(lower_bound="began"), _UNTIL.clip(upper_bound="ended"))
    return pl.concat([during, serving.with_columns(_UNTIL.clip(upper_bound=begins))])


def what_failed(incidents: pl.DataFrame, start: datetime) -> Failures:
    def counts(name: str) -> dict[str, int]:
        return dict(own.group_by(name).len().sort("len", name, descending=[True, False]).iter_rows())

    own, end = own_failures(incidents, start), pl.col("end").fill_null(start + WEEK)
    lasting = incidents.filter(end > start, end > pl.col("start"), pl.col("outage").is_null())
    outages = incidents.drop_nulls("outage").group_by("outage").agg(pl.min("start"), hosts=pl.n_unique("host"))
    return Failures(
        hosts=own["host"].n_unique(),
        by_category=counts("category"),
        repeats={host: times for host, times in counts("host").items() if times > 1},
        untimed=own.filter(end == pl.col("start")).height,
        still_down=incidents.filter(pl.col("end").is_null())["host"].n_unique(),
        longest=rows_of(lasting.sort(pl.col("start") - end, "host").head(MOST_NAMED), Incident),
        outages=rows_of(outages.filter(pl.col("start") >= start).sort(-pl.col("hosts").cast(int), "start"), Outage),
    )
