"""The time that files cover when no one has said. They are believed for as long as their failures keep coming."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

import polars as pl

from hearank.core import EARLIEST, Span
from hearank.core.times import to_micros
from hearank.domain.observation import IS_STATED
from hearank.domain.records import FROM_METRICS, TIME

# A silence is doubted once this many failures were due in it, at the pace of the last ones.
_IMPLAUSIBLE_FAILURES = 20
USUAL_GAPS = 100
_ALWAYS_BELIEVABLE = timedelta(days=14)
_MOST_STRAYS = 5
_LEAST_SHARE = 0.75  # of the incidents that pulled sources saw, which files must hold to stand in for them
_SECOND = timedelta(seconds=1)


@dataclass(frozen=True)
class FileRecord:
    starts: pl.Series  # of incidents, in order
    holes: list[Span]  # silences between them that are too long to believe, as between two exports
    # From each `time` on, whether they had proved `sparse`: lacking many of the incidents that pulled sources saw.
    verdicts: pl.DataFrame
    beside_a_log: bool

    @classmethod
    def of(cls, failures: pl.DataFrame, observed: pl.DataFrame) -> Self:
        """From the imported failures that no stated span accounts for."""
        counts = pl.col("opens_incident") & ~pl.col("source").is_in(FROM_METRICS) & ~pl.col("flapping")
        imported = failures.select(pl.col("host", "start").filter(counts))
        for host, since, until in observed.filter(~pl.col("monitored")).select("host", "since", "until").iter_rows():
            covered = pl.col("start").is_between(since, until)
            imported = imported.filter(~(covered & (pl.col("host") == host) if host else covered))
        starts, start = imported["start"].sort(), pl.col("start")
        gap = start.diff().dt.total_seconds()
        usual = gap.shift().rolling_mean(USUAL_GAPS, min_samples=_IMPLAUSIBLE_FAILURES)
        believable = (_IMPLAUSIBLE_FAILURES * usual).clip(lower_bound=_ALWAYS_BELIEVABLE.total_seconds())
        holes = starts.to_frame().select(since=start.shift(), until=start, doubted=gap > believable).filter("doubted")
        logged = observed.filter(~pl.col("monitored"), ~IS_STATED).select("since", "until").rows()
        return cls(starts, holes.drop("doubted").rows(), _verdicts(failures, logged), bool(logged))

    def are_sparse(self, times: pl.Series) -> pl.Series:
        """As it seemed at each of these times."""
        return pl.Series([False, *self.verdicts["sparse"]]).gather(self.verdicts["time"].search_sorted(times, "left"))

    def fill_in(self, now: datetime) -> bool:
        """Whether they can stand in for a pulled source: they have shown their pace, and miss little that it sees."""
        sparse = self.verdicts["sparse"].head(_count_before(self.verdicts["time"], now))
        return _count_before(self.starts, now) > _IMPLAUSIBLE_FAILURES and not (len(sparse) and sparse[-1])

    def uncovered(self, now: datetime, *, watched: bool) -> list[Span]:
        """The spans before `now` that the files did not cover, as it seemed then.

        Files get the benefit of the doubt while they are a host's only source. Where they fill in for one that has
        `watched` it, they count only up to their last failure.
        """
        starts = self.starts.head(_count_before(self.starts, now))
        if starts.is_empty() or (watched and not self.fill_in(now)):
            return [(EARLIEST, now)]
        spans = [(EARLIEST, starts[0]), *(hole for hole in self.holes if hole[1] < now)]
        has_pace = len(starts) > _IMPLAUSIBLE_FAILURES
        has_stopped = watched or (has_pace and believed_until(starts, starts[-1], now) < now)
        return [*spans, (starts[-1], now)] if has_stopped else spans


def _count_before(times: pl.Series, now: datetime) -> int:
    return int(times.to_numpy().view("int64").searchsorted(to_micros(now)))


def _verdicts(failures: pl.DataFrame, logged: list[Span]) -> pl.DataFrame:
    """One at each row of the files, by the incidents that pulled sources had seen since their first."""
    start, source = pl.col("start"), pl.col("source")
    in_a_log = pl.any_horizontal(False, *(start.is_between(*span) for span in logged)) & (source != "table")
    is_pulled = source.is_in(FROM_METRICS) | in_a_log
    rows = failures.select("start", pulled=is_pulled, incident=pl.col("opens_incident").cum_sum(), flapping="flapping")
    rows = rows.filter(~pl.col("flapping"))
    if rows["pulled"].all() or not rows["pulled"].any():
        return pl.Schema({"time": TIME, "sparse": pl.Boolean()}).to_frame()
    incidents = rows.group_by("incident").agg(
        seen=start.filter("pulled").min(), filed=start.filter(~pl.col("pulled")).min()
    )
    times = incidents["filed"].drop_nulls().sort()
    both = incidents.drop_nulls().select(pl.max_horizontal("seen", "filed")).to_series().sort()
    seen = incidents["seen"].filter(incidents["seen"] >= times[0]).sort()
    due = _LEAST_SHARE * seen.search_sorted(times, "right") - 1  # one ticket may still be on its way
    return pl.DataFrame({"time": times, "sparse": both.search_sorted(times, "right") < due})


def believed_until(starts: pl.Series, newest_evidence: datetime, now: datetime) -> datetime:
    """`now`, unless the silence since the newest evidence is too long for a fleet whose incidents had these starts."""
    latest = starts.tail(USUAL_GAPS)
    usual_gap = (latest[-1] - latest[0]) / max(len(latest) - 1, 1)
    believable = max(_IMPLAUSIBLE_FAILURES * usual_gap, _ALWAYS_BELIEVABLE)
    return now if now - newest_evidence <= believable else newest_evidence.replace(microsecond=0) + _SECOND


def find_strays(failures: pl.DataFrame) -> pl.DataFrame:
    """The few incidents, if any, that lie too long before all others to begin the record, as a wrong year puts them.

    That is one row: the first one's `start`, when the record `resumes`, and when its pace `confirmed` the doubt.
    """
    starts = (
        failures["start"].filter(failures["opens_incident"]).bottom_k(_MOST_STRAYS + _IMPLAUSIBLE_FAILURES + 1).sort()
    )
    start, confirmed = pl.col("start"), pl.col("start").shift(-_IMPLAUSIBLE_FAILURES)
    doubted = start.diff() > (confirmed - start).clip(lower_bound=_ALWAYS_BELIEVABLE)
    found = starts.to_frame().select(start.first(), resumes=start, confirmed=confirmed, doubted=doubted)
    return found.filter("doubted").drop("doubted").tail(1)
