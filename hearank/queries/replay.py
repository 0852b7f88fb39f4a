"""What the rankings would really have saved."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import polars as pl

from hearank.advice.queue_replay import QueueReplay, compare_queues, queue_level
from hearank.advice.replay import Replay, compare_placements
from hearank.core import DAY, EARLIEST, LATEST, NotEnoughDataError, now
from hearank.evaluation.backtest import backtest_dates, ranker_meant
from hearank.evaluation.comparison import CONFIGURED
from hearank.evaluation.walk_forward import walk_forward
from hearank.history.fleet import History
from hearank.history.loading import load_history
from hearank.rankers.registry import check_ranker
from hearank.settings import Settings
from hearank.settings.impact import JobProfile
from hearank.sources.tables.scores import read_scores
from hearank.store import Store


def replay_store(
    store: Store,
    settings: Settings,
    job: JobProfile,
    length: timedelta,
    *,
    start: datetime | None = None,
    end: datetime | None = None,
    ranker: str | None = None,
    retrain_days: int = 28,
    scores_file: Path | None = None,
    seed: int = 0,
) -> Replay:
    """Replay jobs that start from `start` to `end`, placed by a walk-forward backtest or by a file of its scores."""
    history = _whole_fleet(store, settings)
    scores = _scores(history, settings, scores_file, ranker, (start, end), timedelta(days=length.days), retrain_days)
    return compare_placements(history, settings, scores, job, length, seed)


def replay_store_queue(
    store: Store,
    settings: Settings,
    job: JobProfile,
    *,
    start: datetime | None = None,
    end: datetime | None = None,
    ranker: str | None = None,
    step_days: int = 7,
    retrain_days: int = 28,
    scores_file: Path | None = None,
    level: str | None = None,
    **options: Any,
) -> QueueReplay:
    """`options` are those of `compare_queues`."""
    history = _whole_fleet(store, settings)
    level = queue_level(history, level)  # before the long backtest
    scores = _scores(history, settings, scores_file, ranker, (start, end), step_days * DAY, retrain_days)
    return compare_queues(history, settings, scores, job, level, **options)


def _whole_fleet(store: Store, settings: Settings) -> History:
    history = load_history(store, settings, now())
    if not history.has_inventory:
        raise NotEnoughDataError(
            "A replay needs the hosts that never failed too. Add them with `hearank import hosts`."
        )
    return history


def _scores(
    history: History,
    settings: Settings,
    file: Path | None,
    ranker: str | None,
    between: tuple[datetime | None, datetime | None],
    step: timedelta,
    retrain_days: int,
) -> pl.DataFrame:
    (start, end), training = between, settings.training
    if file:
        return read_scores(file, ranker, CONFIGURED).filter(
            pl.col("as_of").is_between(start or EARLIEST, end or LATEST)
        )
    name = ranker_meant(ranker or CONFIGURED, training)
    check_ranker(name)
    return walk_forward(history, training, backtest_dates(history, training, start, end, step), [name], retrain_days)
