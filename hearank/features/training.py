"""Training queries: which dates to learn from, and which rows of a large fleet to keep."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

from hearank.core.times import DAY as ONE_DAY
from hearank.features.fleet import LAST, NOW, Fleet
from hearank.features.labels import add_labels
from hearank.features.timeline import DAY
from hearank.incidents.history import History
from hearank.settings.ranking import TrainingSettings

_RECENT_DAYS = 21
_ROWS_AT_ONCE = 2_000_000
# A silence is doubted once this many failures were due in it, at the pace of the last ones.
_IMPLAUSIBLE_FAILURES = 20
_USUAL_GAPS = 100
_ALWAYS_BELIEVABLE = timedelta(days=14)


def record_end(history: History, as_of: datetime) -> datetime:
    """When the evidence stops: `as_of`, unless failures have been absent for too long to believe.

    A file does not say which period it covers. Taking the silence after it for health would teach that hosts
    have stopped failing.
    """
    starts = _incident_starts(history, as_of)
    if starts.is_empty():
        return as_of
    latest = starts.tail(_USUAL_GAPS)
    usual_gap = (latest[-1] - latest[0]) / max(len(latest) - 1, 1)
    evidence: datetime = max(latest[-1], history.monitored_until or latest[-1])
    believable = max(_IMPLAUSIBLE_FAILURES * usual_gap, _ALWAYS_BELIEVABLE)
    return as_of if as_of - evidence <= believable else evidence.replace(microsecond=0) + timedelta(seconds=1)


def training_dates(history: History, as_of: datetime, settings: TrainingSettings) -> list[datetime]:
    """Midnights, a step apart, each after the first failure and with its whole horizon on record. Oldest first."""
    if history.failures.is_empty():
        return []
    midnight = record_end(history, as_of).replace(hour=0, minute=0, second=0)
    last = midnight - settings.horizon_days * ONE_DAY
    first = max(history.failures.select(pl.min("start")).item(), midnight - settings.history_days * ONE_DAY)
    step = settings.query_step_days * ONE_DAY
    dates = [last - back * step for back in range((last - first) // step, -1, -1)]
    for since, until in _holes(history, as_of):
        dates = [date for date in dates if date > until or date + settings.horizon_days * ONE_DAY <= since]
    return dates


def _holes(history: History, as_of: datetime) -> list[tuple[datetime, datetime]]:
    """Silences inside the record that are too long to believe, as between old tickets and the first ingest."""
    start = pl.col("start")
    gap = start.diff().dt.total_seconds()
    before = gap.shift().rolling_mean(_USUAL_GAPS, min_samples=_IMPLAUSIBLE_FAILURES)
    silences = (
        _incident_starts(history, as_of).to_frame().select(since=start.shift(), until=start, gap=gap, usual=before)
    )
    believable = (_IMPLAUSIBLE_FAILURES * pl.col("usual")).clip(lower_bound=_ALWAYS_BELIEVABLE.total_seconds())
    return silences.filter(pl.col("gap") > believable).select("since", "until").rows()


def _incident_starts(history: History, as_of: datetime) -> pl.Series:
    return history.failures.filter("opens_incident", pl.col("start") < as_of)["start"].sort()


def training_queries(fleet: Fleet, dates: list[datetime], settings: TrainingSettings) -> pl.DataFrame:
    """Labelled queries. All that failed are kept, and the rest are sampled if there are too many.

    `odds_offset` is the log of how many healthy hosts such a row stands for, and `weight` restores the true counts.
    """
    # Hosts just back from a failure are few but decide the top of the list, so they are sampled apart.
    recent = (NOW - fleet.failures.value(pl.col("over"), LAST) < _RECENT_DAYS * DAY).fill_null(False)
    all_rows = fleet.hosts.height * len(dates)
    recent_rows = fleet.failures.events["opens"].sum() * _RECENT_DAYS / settings.query_step_days
    thinning = max(1.0, all_rows / settings.max_negatives)
    recent_thinning = min(thinning, max(1.0, 3 * float(recent_rows) / settings.max_negatives))
    stands_for = pl.when(recent).then(recent_thinning).otherwise(thinning)

    random = np.random.default_rng(settings.seed)
    at_once = max(1, _ROWS_AT_ONCE // max(fleet.hosts.height, 1))
    kept = []
    for first in range(0, max(len(dates), 1), at_once):
        rows = add_labels(fleet, fleet.queries(dates[first : first + at_once]), settings.horizon_days, settings.target)
        kept.append(rows.filter(pl.col("failed") | (stands_for * pl.Series(random.random(rows.height)) < 1)))
    return pl.concat(kept, rechunk=True).with_columns(
        odds_offset=stands_for.log(), weight=pl.when("failed").then(1.0).otherwise(stands_for)
    )
