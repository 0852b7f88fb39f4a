"""When each host was observed."""

from datetime import datetime, timedelta

import polars as pl

from hearank.history.fleet import History

# A silence is doubted once this many failures were due in it, at the pace of the last ones.
_IMPLAUSIBLE_FAILURES = 20
_USUAL_GAPS = 100
_ALWAYS_BELIEVABLE = timedelta(days=14)


def record_end(history: History) -> datetime:
    """When the evidence stops: `as_of`, unless failures have been absent for too long to believe.

    A file does not say which period it covers. Taking the silence after it for health would teach that hosts
    have stopped failing.
    """
    as_of, starts = history.as_of, _incident_starts(history)
    if starts.is_empty():
        return as_of
    latest = starts.tail(_USUAL_GAPS)
    usual_gap = (latest[-1] - latest[0]) / max(len(latest) - 1, 1)
    evidence: datetime = max(latest[-1], history.monitored_until or latest[-1])
    believable = max(_IMPLAUSIBLE_FAILURES * usual_gap, _ALWAYS_BELIEVABLE)
    return as_of if as_of - evidence <= believable else evidence.replace(microsecond=0) + timedelta(seconds=1)


def holes(history: History) -> list[tuple[datetime, datetime]]:
    """Silences inside the record that are too long to believe, as between old tickets and the first ingest."""
    start = pl.col("start")
    gap = start.diff().dt.total_seconds()
    before = gap.shift().rolling_mean(_USUAL_GAPS, min_samples=_IMPLAUSIBLE_FAILURES)
    silences = _incident_starts(history).to_frame().select(since=start.shift(), until=start, gap=gap, usual=before)
    believable = (_IMPLAUSIBLE_FAILURES * pl.col("usual")).clip(lower_bound=_ALWAYS_BELIEVABLE.total_seconds())
    return silences.filter(pl.col("gap") > believable).select("since", "until").rows()


def _incident_starts(history: History) -> pl.Series:
    return history.failures.filter("opens_incident")["start"].sort()
