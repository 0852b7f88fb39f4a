"""What the rankings would really have saved."""

from datetime import datetime, timedelta
from pathlib import Path

import polars as pl

from hearank.advice.replay import Replay, compare_placements
from hearank.core import EARLIEST, LATEST, NotEnoughDataError, now
from hearank.evaluation.backtest import backtest_dates, ranker_meant
from hearank.evaluation.comparison import CONFIGURED
from hearank.evaluation.walk_forward import walk_forward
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
    history, training = load_history(store, settings, now()), settings.training
    if not history.has_inventory:
        raise NotEnoughDataError(
            "A replay needs the hosts that never failed too. Add them with `hearank import hosts`."
        )
    if scores_file:
        scores = read_scores(scores_file, ranker, CONFIGURED)
        scores = scores.filter(pl.col("as_of").is_between(start or EARLIEST, end or LATEST))
    else:
        name = ranker_meant(ranker or CONFIGURED, training)
        check_ranker(name)
        dates = backtest_dates(history, training, start, end, timedelta(days=length.days))
        scores = walk_forward(history, training, dates, [name], retrain_days)
    return compare_placements(history, settings, scores, job, length, seed)
