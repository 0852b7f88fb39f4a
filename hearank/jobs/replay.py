"""What the rankings would really have saved."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import polars as pl

from hearank.advice.placement import CAVEAT
from hearank.advice.replay import compare_placements
from hearank.core.errors import InputError, NotEnoughDataError
from hearank.core.text import did_you_mean
from hearank.core.times import EARLIEST, LATEST, now
from hearank.domain.records import TIME
from hearank.evaluation.backtest import backtest_dates, walk_forward
from hearank.history.loading import load_history
from hearank.rankers.registry import check_ranker
from hearank.settings import Settings
from hearank.settings.impact import JobProfile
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
) -> dict[str, Any]:
    """Replay jobs that start from `start` to `end`, placed by a walk-forward backtest or by a file of its scores."""
    history, training = load_history(store, settings, now()), settings.training
    if not history.has_inventory:
        raise NotEnoughDataError(
            "A replay needs the hosts that never failed too. Add them with `hearank import hosts`."
        )
    if scores_file:
        scores = read_scores(scores_file, ranker).filter(pl.col("as_of").is_between(start or EARLIEST, end or LATEST))
    else:
        name = training.ranker if ranker in (None, "default") else str(ranker)
        check_ranker(name)
        dates = backtest_dates(history, training, start, end, length.days)
        scores = walk_forward(history, training, dates, [name], retrain_days)
    report = compare_placements(history, settings, scores, job, length, seed)
    return report | {"simulated": history.simulated, "notes": [CAVEAT]}


def read_scores(path: Path, ranker: str | None) -> pl.DataFrame:
    """One ranker's rows of a file from `backtest --scores`: by default `default`, or else the file's first."""
    remedy = "Write one with `hearank backtest --scores FILE`."
    try:
        file = pl.scan_parquet(path, glob=False)
        names = file.select(pl.col("ranker").cast(pl.String).drop_nulls().unique(maintain_order=True)).collect()
        known = names.to_series().to_list()
        ranker = ranker or ("default" if "default" in known else next(iter(known), "default"))
        if ranker not in known:
            raise InputError(f"{path} has no scores of '{ranker}'.{did_you_mean(ranker, known)} {remedy}")
        probability = pl.col("probability") if "probability" in file.collect_schema() else pl.lit(None)
        columns = pl.col("ranker", "host").cast(pl.String), pl.col("as_of").cast(TIME), pl.col("score").cast(pl.Float64)
        scores = file.select(*columns, probability=probability.cast(pl.Float64)).filter(ranker=ranker).collect()
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(f"Cannot read {path} as Parquet with ranker, as_of, host and score. {remedy}") from error
    if scores.drop("probability").fill_nan(None).drop_nulls().height < scores.height:
        raise InputError(f"{path} has rows without a time, a host or a score. {remedy}")
    return scores
