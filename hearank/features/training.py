"""Training queries: which dates to learn from, and which rows of a large fleet to keep."""

from datetime import datetime

import numpy as np
import polars as pl

from hearank.core import DAY, DAY_SECONDS
from hearank.features.index import KEY, LAST, NOW, SURVEYED, Index
from hearank.features.labels import add_labels, share_to_learn_from
from hearank.features.returns import return_queries
from hearank.history.fleet import History
from hearank.history.observation.gaps import record_end, record_start
from hearank.settings.ranking import TrainingSettings

_RECENT_DAYS = 21
_RETURNS_SHARE = 0.2  # of `max_negatives`, at most
_ROWS_AT_ONCE = 2_000_000


def training_dates(history: History, settings: TrainingSettings) -> list[datetime]:
    """Midnights, a step apart, each after the record's start and with its whole horizon on record. Oldest first."""
    if history.failures.is_empty() or (start := record_start(history)) is None:
        return []
    midnight = record_end(history).replace(hour=0, minute=0, second=0)
    last = midnight - settings.horizon_days * DAY
    first = max(start, midnight - settings.history_days * DAY)
    step = settings.query_step_days * DAY
    dates = [last - back * step for back in range((last - first) // step, -1, -1)]
    # A hole between files is bounded by failures, so even the dates that only touch it would mislead.
    holes = history.file_record.holes if history.observed.is_empty() else []
    for since, until in holes:
        dates = [date for date in dates if date > until or date + settings.horizon_days * DAY <= since]
    return dates


def training_queries(index: Index, dates: list[datetime], settings: TrainingSettings) -> pl.DataFrame:
    """Labelled queries. All that failed are kept, and the rest are sampled if there are too many.

    A row whose horizon was only partly observed is kept with a chance in proportion, so every ranker, its
    calibration and the gate see observed time alone. `odds_offset` is the log of how many healthy hosts a
    sampled row stands for, and `weight` restores the true counts.
    """
    # Hosts just back from a failure are few but decide the top of the list, so they are sampled apart.
    recent = (NOW - index.failures.value(pl.col("over"), LAST) < _RECENT_DAYS * DAY_SECONDS).fill_null(False)
    all_rows = index.hosts.height * len(dates)
    recent_rows = index.failures.events["typical"].sum() * _RECENT_DAYS / settings.query_step_days
    thinning = max(1.0, all_rows / settings.max_negatives)
    recent_thinning = min(thinning, max(1.0, 3 * float(recent_rows) / settings.max_negatives))
    stands_for = pl.when(recent).then(recent_thinning).otherwise(thinning)
    weight = pl.when("failed").then(1.0).otherwise(stands_for)
    share = share_to_learn_from(index, settings.horizon_days, settings.target)

    random = np.random.default_rng(settings.seed)
    at_once = max(1, _ROWS_AT_ONCE // max(index.hosts.height, 1))
    kept = []
    for first in range(0, max(len(dates), 1), at_once):
        rows = add_labels(index, index.queries(dates[first : first + at_once]), settings.horizon_days, settings.target)
        kept.append(rows.filter(weight * pl.Series(random.random(rows.height)) < share))
    return _without_flappers(index, pl.concat(kept)).with_columns(odds_offset=stands_for.log(), weight=weight)


def training_returns(index: Index, dates: list[datetime], settings: TrainingSettings) -> pl.DataFrame:
    """Queries like those, but at the moments between the dates when hosts came back from a failure."""
    surveys = [int(date.timestamp()) for date in dates]
    on_record = (max(surveys, default=0) > NOW) & (settings.query_step_days * DAY_SECONDS > NOW - SURVEYED)
    rows = add_labels(index, return_queries(index, surveys).filter(on_record), settings.horizon_days, settings.target)
    thinning = max(1.0, rows.height / (_RETURNS_SHARE * settings.max_negatives))
    drawn = pl.Series(np.random.default_rng(settings.seed).random(rows.height))
    kept = rows.filter(thinning * drawn < share_to_learn_from(index, settings.horizon_days, settings.target))
    return _without_flappers(index, kept).with_columns(odds_offset=0.0, weight=thinning)


def _without_flappers(index: Index, rows: pl.DataFrame) -> pl.DataFrame:
    """A host that has flapped would be most of what a model learns about repeated failures."""
    flapped = index.keyed(index.history.failures.filter("flapping"))
    return rows.filter(~KEY.is_in(flapped["key"].implode())).rechunk()
