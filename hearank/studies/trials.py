"""Walk-forward trials of several variants of a ranker, judged on the same dates.

Building features costs far more than fitting, so the variants of a fold share one set of rows.
"""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Self

import polars as pl

from hearank.core.errors import InputError, NotEnoughDataError
from hearank.core.progress import track
from hearank.core.text import count_of
from hearank.core.times import DAY
from hearank.domain.risk_list import share_of
from hearank.evaluation.backtest import backtest_dates
from hearank.evaluation.metrics import metrics_by_date
from hearank.features.index import Index
from hearank.features.labels import add_labels
from hearank.features.table import add_features
from hearank.history.fleet import History
from hearank.modelling.model import MIN_FAILURES, TrainingSet, fit_model, groups_for
from hearank.rankers.registry import ranker_class
from hearank.settings.ranking import TrainingSettings
from hearank.studies.question import Question

log = logging.getLogger(__name__)

_MAX_NEGATIVES = 20_000
_LARGE_FLEET = 2000
_SCORED_ROWS = 750_000  # by default, lists are spaced so that a variant scores about this many hosts in all
_ROWS_AT_ONCE = 500_000


@dataclass(frozen=True)
class Variant:
    name: str
    ranker: str
    changes: Mapping[str, Any] = field(default_factory=dict)  # to the settings, but not to the horizon
    without: Sequence[str] = ()  # groups of features


COUNTING = Variant("counting", "count")


@dataclass(frozen=True)
class Plan:
    settings: TrainingSettings
    dates: list[datetime]
    step_days: int
    retrain_days: int

    @classmethod
    def of(cls, question: Question, trainings: int = 3) -> Self:
        """Unless the question says otherwise, the cost hardly grows with the fleet or the length of its record."""
        question.incidents()
        days = backtest_dates(question.history, question.settings, question.start, question.end, 1)
        hosts = question.history.spells["host"].n_unique()
        step_days = question.step_days or math.ceil(hosts * len(days) / _SCORED_ROWS)
        retrain_days = question.retrain_days or math.ceil(len(days) / trainings)
        return cls(lighter(question), days[::step_days], step_days, retrain_days)

    def periods(self) -> dict[datetime, list[datetime]]:
        """Each time of training, with the dates until the next."""
        periods: dict[datetime, list[datetime]] = {}
        for date in self.dates:
            periods.setdefault(date - (date - self.dates[0]) % (self.retrain_days * DAY), []).append(date)
        return periods

    def describe(self, ranker: str) -> str:
        return (
            f"Ranker {ranker}, {count_of(len(self.dates), 'list')} from {self.dates[0].date()} to "
            f"{self.dates[-1].date()}, trained every {count_of(self.retrain_days, 'day')}. Intervals are 95%."
        )


@dataclass(frozen=True)
class Fold:
    history: History
    settings: TrainingSettings
    trained: datetime
    dates: Sequence[datetime]
    variants: Sequence[Variant]


def lighter(question: Question) -> TrainingSettings:
    """Fewer healthy rows and, on a large fleet, training dates a horizon apart, which still show every failure once."""
    settings = question.settings
    changes = {"max_negatives": min(settings.max_negatives, _MAX_NEGATIVES)}
    if question.history.spells["host"].n_unique() > _LARGE_FLEET:
        changes["query_step_days"] = max(settings.query_step_days, settings.horizon_days)
    return settings.model_copy(update=changes)


def learning_ranker(question: Question) -> str:
    ranker = question.ranker or question.settings.ranker
    if not ranker_class(ranker).needs_failures:
        raise InputError(f"The ranker '{ranker}' learns nothing that this study could vary. Try --ranker default.")
    return ranker


def try_variants(question: Question, plan: Plan, variants: Sequence[Variant]) -> pl.DataFrame:
    periods = plan.periods().items()
    return run_folds(question, [Fold(question.history, plan.settings, *period, variants) for period in periods])


def run_folds(question: Question, folds: Sequence[Fold]) -> pl.DataFrame:
    """`metrics_by_date` for each `variant`, `horizon` and time `trained`, with the share of hosts `on_top` 5%."""
    done = question.executor.map(_run_fold, folds)
    judged = pl.concat(list(track(done, f"Training and judging {count_of(len(folds), 'fold')}", len(folds))))
    learners = judged.filter(pl.col("variant") != COUNTING.name)
    if learners.height and not learners["learned"].any():
        raise NotEnoughDataError(
            f"Before these dates there are under {MIN_FAILURES} failures to learn from, so every variant is the same. "
            "Give a later --from, or import more history."
        )
    if unlearned := sorted({str(time.date()) for time in learners.filter(~pl.col("learned"))["trained"]}):
        log.warning("Too few failures before %s: priors stand in for the models trained then.", ", ".join(unlearned))
    return judged


def _run_fold(fold: Fold) -> pl.DataFrame:
    settings = {variant.name: fold.settings.model_copy(update=variant.changes) for variant in fold.variants}
    groups = {variant.name: groups_for([variant.ranker], settings[variant.name]) for variant in fold.variants}
    every_group = list(dict.fromkeys(group for some in groups.values() for group in some))
    training = TrainingSet.build(fold.history.until(fold.trained), fold.settings, every_group)
    models = []
    for variant in fold.variants:
        spec = replace(training.spec, groups=[group for group in every_group if group not in variant.without])
        models.append(fit_model(variant.ranker, replace(training, spec=spec), settings[variant.name]))

    index, horizon_days = Index.of(fold.history), fold.settings.horizon_days
    used = replace(training.spec, groups=list(dict.fromkeys(group for model in models for group in model.spec.groups)))
    at_once = max(1, _ROWS_AT_ONCE // max(index.hosts.height, 1))
    judged = []
    for first in range(0, len(fold.dates), at_once):
        queries = index.queries(fold.dates[first : first + at_once])
        rows = add_features(index, add_labels(index, queries, horizon_days, fold.settings.target), used)
        on_top = {date: share_of(hosts, 5) / hosts for date, hosts in rows["as_of"].value_counts().iter_rows()}
        for variant, model in zip(fold.variants, models, strict=True):
            by_date = metrics_by_date(model.predict(rows).select("as_of", "score", "failed"))
            judged.append(
                by_date.with_columns(
                    on_top=pl.Series([on_top[date] for date in by_date["as_of"]], dtype=pl.Float64),
                    variant=pl.lit(variant.name),
                    horizon=horizon_days,
                    trained=fold.trained,
                    learned=model.name == variant.ranker,
                )
            )
    return pl.concat(judged)
