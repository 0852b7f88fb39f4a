"""The time that files cover when no one has said. They are believed for as long as their failures keep coming."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

import polars as pl

from hearank.core import EARLIEST, Span
from hearank.core.times import to_micros
from hearank.domain.records import FROM_METRICS

# A silence is doubted once this many failures were due in it, at the pace of the last ones.
_IMPLAUSIBLE_FAILURES = 20
USUAL_GAPS = 100
_ALWAYS_BELIEVABLE = timedelta(days=14)
_MOST_STRAYS = 5
_SECOND = timedelta(seconds=1)


@dataclass(frozen=True)
class FileRecord:
    starts: pl.Series  # of incidents, in order
    holes: list[Span]  # silences between them that are too long to believe, as between two exports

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
        return cls(starts, holes.drop("doubted").rows())

    def uncovered(self, now: datetime, *, monitored: bool) -> list[Span]:
        """The spans before `now` that the files did not cover, as it seemed then.

        Files get the benefit of the doubt while they are a host's only source. To fill in for monitoring they must
        have enough failures to show their pace, and they count only up to their last.
        """
        starts = self.starts.head(int(self.starts.to_numpy().view("int64").searchsorted(to_micros(now))))
        has_pace = len(starts) > _IMPLAUSIBLE_FAILURES
        if starts.is_empty() or (monitored and not has_pace):
            return [(EARLIEST, now)]
        spans = [(EARLIEST, starts[0]), *(hole for hole in self.holes if hole[1] < now)]
        has_stopped = monitored or (has_pace and believed_until(starts, starts[-1], now) < now)
        return [*spans, (starts[-1], now)] if has_stopped else spans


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
