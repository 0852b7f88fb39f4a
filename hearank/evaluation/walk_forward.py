"""Walking forward: train on the past, rank the dates that follow, move on, and repeat.

Building features costs far more than fitting, so the variants of a fold share one set of rows.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import Any

import polars as pl

from hearank.core import DAY, Subject, count_of, track, warn
from hearank.core.executors import Executor, LocalExecutor
from hearank.domain.hazard import over_horizon
from hearank.evaluation.outcomes import labelled_batches
from hearank.features.index import Index
from hearank.features.spec import FeatureSpec
from hearank.features.table import add_features
from hearank.history.fleet import History
from hearank.model.fitting import Model, TrainingSet, fit_model, groups_for
from hearank.settings.ranking import TrainingSettings

_SCORES = ("as_of", "host", "score", "probability", "failed", "observed")

Reducer = Callable[[pl.DataFrame], pl.DataFrame]


@dataclass(frozen=True)
class Variant:
    name: str
    ranker: str
    changes: Mapping[str, Any] = field(default_factory=dict)  # to the settings, but not to the horizon
    without: Sequence[str] = ()  # groups of features


@dataclass(frozen=True)
class Fold:
    history: History
    settings: TrainingSettings
    trained: datetime
    dates: Sequence[datetime]
    variants: Sequence[Variant]
    over_days: float | None = None  # the horizon to rank and judge for, if not the one that the models learn


def walk_forward(
    history: History,
    settings: TrainingSettings,
    dates: Sequence[datetime],
    rankers: Sequence[str],
    retrain_days: int,
    executor: Executor | None = None,
    over_days: float | None = None,
) -> pl.DataFrame:
    """Rows of `ranker` and `_SCORES`, each scored by what was known at its `as_of`."""
    variants = [Variant(name, name) for name in rankers]
    folds = [Fold(history, settings, *period, variants, over_days) for period in periods(dates, retrain_days).items()]
    return run_folds(folds, _scores, executor or LocalExecutor())


def periods(dates: Sequence[datetime], retrain_days: int, *, on_time: bool = False) -> dict[datetime, list[datetime]]:
    """Each time of training, with the dates until the next. One that is due waits for a date, unless `on_time`."""
    served: dict[datetime, list[datetime]] = {}
    trained, period = dates[0], retrain_days * DAY
    for date in dates:
        if date - trained >= period:
            trained = date - (date - trained) % period if on_time else date
        served.setdefault(trained, []).append(date)
    return served


def run_folds(folds: Sequence[Fold], reduce: Reducer, executor: Executor) -> pl.DataFrame:
    """Memory is bounded by what `reduce` keeps of each batch: one variant's labelled predictions for whole dates.

    A batch also says its `variant`, its `horizon`, when it was `trained`, and whether it `learned` or priors stood in.
    """
    rankers = dict.fromkeys(variant.ranker for variant in folds[0].variants)
    dates = {date for fold in folds for date in fold.dates}
    doing = f"Backtesting {', '.join(rankers)} on {count_of(len(dates), 'date')} in {count_of(len(folds), 'fold')}"
    done = list(track(executor.map(partial(_run_fold, reduce), folds), doing, len(folds)))
    unlearned = {(fold.trained.date(), names) for fold, (_, names) in zip(folds, done, strict=True) if names}
    for date, names in sorted(unlearned):
        warn(
            "backtest.untrained",
            Subject("model"),
            f"Too few failures before {date}: the untrained `prior` ranker stands in for {names}.",
        )
    return pl.concat(kept for kept, _ in done)


def _scores(batch: pl.DataFrame) -> pl.DataFrame:
    return batch.select(pl.col("variant").alias("ranker"), *_SCORES)


def _run_fold(reduce: Reducer, fold: Fold) -> tuple[pl.DataFrame, str]:
    """What `reduce` kept, and the rankers that had too few failures to learn from."""
    models, index, horizon_days = _fit(fold), Index.of(fold.history), fold.settings.horizon_days
    spec = replace(models[0].spec, groups=list(dict.fromkeys(name for model in models for name in model.spec.groups)))
    kept = []
    for labelled in labelled_batches(index, fold.dates, fold.over_days or horizon_days, fold.settings.target):
        rows = _with_known_features(index, labelled, spec).with_columns(horizon=horizon_days, trained=fold.trained)
        for variant, model in zip(fold.variants, models, strict=True):
            batch = model.predict(rows).with_columns(variant=pl.lit(variant.name), learned=model.name == variant.ranker)
            if fold.over_days:
                batch = over_horizon(batch.with_columns(model.fading_shares(rows)), horizon_days, fold.over_days)
                batch = batch.with_columns(score=(pl.col("probability") / (1 - pl.col("probability"))).log())
            kept.append(reduce(batch))
    unlearned = {variant.ranker for variant in fold.variants} - {model.name for model in models}
    return pl.concat(kept), ", ".join(sorted(unlearned))


def _with_known_features(index: Index, labelled: pl.DataFrame, spec: FeatureSpec) -> pl.DataFrame:
    """A date on which an outage or a flap had begun, but could not yet be told for one, needs a history of its own."""
    rows = add_features(index, labelled, spec)
    unsettled, parts = list(filter(index.history.is_unsettled, rows["as_of"].unique().sort())), []
    for date in unsettled:
        then = Index.of(index.history.until(date))
        labels = rows.filter(as_of=date).select("host", "days", "failed", "observed")
        known = add_features(then, then.current_queries(), spec).join(labels, on="host", maintain_order="left")
        parts.append(known.select(rows.columns))
    return pl.concat([rows.filter(~pl.col("as_of").is_in(unsettled)), *parts], rechunk=True) if parts else rows


def _fit(fold: Fold) -> list[Model]:
    rankers = [variant.ranker for variant in fold.variants]
    recipes = [fold.settings.model_copy(update=variant.changes) for variant in fold.variants]
    groups = list(dict.fromkeys(group for recipe in recipes for group in groups_for(rankers, recipe)))
    training = TrainingSet.build(fold.history.until(fold.trained), fold.settings, groups)
    models = []
    for variant, recipe in zip(fold.variants, recipes, strict=True):
        spec = replace(training.spec, groups=[group for group in groups if group not in variant.without])
        models.append(fit_model(variant.ranker, replace(training, spec=spec), recipe))
    return models
