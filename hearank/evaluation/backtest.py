"""The walk-forward backtest: train on the past, rank the days that follow, move on, and repeat."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import polars as pl

from hearank.core.errors import NotEnoughDataError
from hearank.core.executors import Executor, LocalExecutor
from hearank.core.progress import track
from hearank.core.text import count_of
from hearank.features.index import Index
from hearank.features.labels import add_labels
from hearank.features.table import add_features
from hearank.features.training import training_dates
from hearank.history.fleet import History
from hearank.history.observation import record_end
from hearank.modelling.model import TrainingSet, fit_model, groups_for
from hearank.settings.ranking import TrainingSettings

log = logging.getLogger(__name__)
_ROWS_AT_ONCE = 500_000


@dataclass(frozen=True)
class _Fold:
    history: History
    dates: list[datetime]  # the models are trained as of the first
    rankers: Sequence[str]
    settings: TrainingSettings
    groups: Sequence[str]


def backtest_dates(
    history: History, settings: TrainingSettings, start: datetime | None, end: datetime | None, step_days: int
) -> list[datetime]:
    """As-of times from `start` to `end`. By default, the later half of those whose horizon is on record."""
    judged = training_dates(history, settings.model_copy(update={"query_step_days": 1}))
    if not judged:
        raise NotEnoughDataError(
            f"A backtest needs over {count_of(settings.horizon_days, 'day')} of history after the first failure. "
            "Import or ingest more."
        )
    horizon, stops = timedelta(days=settings.horizon_days), record_end(history)
    last = stops - horizon
    if end and end > last:
        log.warning(
            "The record seems to stop on %s. Dates after %s may lack failures, or be left out.",
            stops.date(),
            last.date(),
        )
    # The caller may know that the record runs on a little past its last failure, but not that it runs into the future.
    end = min(end or last, stops, history.as_of - horizon)
    start = start or judged[0] + timedelta(days=(end - judged[0]).days // 2)
    if start > end:
        raise NotEnoughDataError(
            f"No date from {start.date()} to {end.date()} can be judged. "
            f"Choose --from and --to between {judged[0].date()} and {last.date()}."
        )
    return [start + timedelta(days=days) for days in range(0, (end - start).days + 1, step_days)]


def walk_forward(
    history: History,
    settings: TrainingSettings,
    dates: Sequence[datetime],
    rankers: Sequence[str],
    retrain_days: int,
    *,
    groups: Sequence[str] | None = None,
    executor: Executor | None = None,
) -> pl.DataFrame:
    """Rows of `ranker`, `as_of`, `host`, `score`, `probability` and `failed`, each from what was known at `as_of`.

    `groups` withholds all other groups of features from the rankers.
    """
    wanted = [group for group in groups_for(rankers, settings) if groups is None or group in groups]
    periods: list[list[datetime]] = []
    for date in dates:
        if not periods or date - periods[-1][0] >= timedelta(days=retrain_days):
            periods.append([])
        periods[-1].append(date)
    folds = [_Fold(history, period, rankers, settings, wanted) for period in periods]
    description = (
        f"Backtesting {', '.join(rankers)} on {count_of(len(dates), 'date')} in {count_of(len(folds), 'fold')}"
    )
    return pl.concat(list(track((executor or LocalExecutor()).map(_score_fold, folds), description, len(folds))))


def _score_fold(fold: _Fold) -> pl.DataFrame:
    settings = fold.settings
    training = TrainingSet.build(fold.history.until(fold.dates[0]), settings, fold.groups)
    models = {name: fit_model(name, training, settings) for name in fold.rankers}
    if unlearned := [name for name, model in models.items() if model.name != name]:
        log.warning("Too few failures before %s: priors stand in for %s.", fold.dates[0].date(), ", ".join(unlearned))
    index = Index.of(fold.history)
    at_once = max(1, _ROWS_AT_ONCE // max(index.hosts.height, 1))
    scored = []
    for first in range(0, len(fold.dates), at_once):
        queries = index.queries(fold.dates[first : first + at_once])
        rows = add_features(index, add_labels(index, queries, settings.horizon_days, settings.target), training.spec)
        scored += [
            model.predict(rows).select(pl.lit(name).alias("ranker"), "as_of", "host", "score", "probability", "failed")
            for name, model in models.items()
        ]
    return pl.concat(scored)
