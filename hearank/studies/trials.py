"""Walk-forward trials of several variants of a ranker, planned so as to take minutes on any fleet."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self

import polars as pl

from hearank.core import DAY, InputError, NotEnoughDataError, count_of
from hearank.domain.enough import MIN_FAILURES
from hearank.evaluation.backtest import backtest_dates
from hearank.evaluation.metrics import metrics_by_date
from hearank.evaluation.outcomes import WHY_LEFT_OUT, observed_dates, weigh_observed
from hearank.evaluation.walk_forward import Fold, Variant, periods, run_folds
from hearank.rankers.registry import ranker_class
from hearank.settings.ranking import TrainingSettings
from hearank.studies.question import Question

_MAX_NEGATIVES = 20_000
_LARGE_FLEET = 2000
_SCORED_ROWS = 750_000  # by default, lists are spaced so that a variant scores about this many hosts in all

COUNTING = Variant("counting", "count")


@dataclass(frozen=True)
class Plan:
    settings: TrainingSettings
    dates: list[datetime]
    step_days: int
    retrain_days: int
    unobserved_dates: int  # left out of `dates`

    @classmethod
    def of(cls, question: Question, trainings: int = 3) -> Self:
        """Unless the question says otherwise, the cost hardly grows with the fleet or the length of its record."""
        question.incidents()
        days = backtest_dates(question.history, question.settings, question.start, question.end, DAY)
        hosts = question.history.service_intervals["host"].n_unique()
        step_days = question.step_days or math.ceil(hosts * len(days) / _SCORED_ROWS)
        retrain_days = question.retrain_days or math.ceil(len(days) / trainings)
        spaced = days[::step_days]
        if not (dates := observed_dates(question.history, spaced, question.settings.horizon_days)):
            raise NotEnoughDataError(f"After each of these dates {WHY_LEFT_OUT}. Choose others with --from and --to.")
        return cls(quick_settings(question), dates, step_days, retrain_days, len(spaced) - len(dates))

    def periods(self) -> dict[datetime, list[datetime]]:
        return periods(self.dates, self.retrain_days, on_time=True)

    def describe(self, ranker: str) -> str:
        left_out = f" Left out: {count_of(self.unobserved_dates, 'date')} after which {WHY_LEFT_OUT}."
        return (
            f"Ranker {ranker}, {count_of(len(self.dates), 'list')} from {self.dates[0].date()} to "
            f"{self.dates[-1].date()}, trained every {count_of(self.retrain_days, 'day')}. Intervals are 95%."
        ) + (left_out if self.unobserved_dates else "")


def quick_settings(question: Question) -> TrainingSettings:
    """Fewer healthy rows and, on a large fleet, training dates a horizon apart, which still show every failure once."""
    settings = question.settings
    changes = {"max_negatives": min(settings.max_negatives, _MAX_NEGATIVES)}
    if question.history.service_intervals["host"].n_unique() > _LARGE_FLEET:
        changes["query_step_days"] = max(settings.query_step_days, settings.horizon_days)
    return settings.model_copy(update=changes)


def learning_ranker(question: Question) -> str:
    ranker = question.ranker or question.settings.ranker
    if not ranker_class(ranker).needs_failures:
        raise InputError(f"The ranker '{ranker}' learns nothing that this study could vary. Try --ranker default.")
    return ranker


def judge_folds(question: Question, folds: Sequence[Fold]) -> pl.DataFrame:
    """`metrics_by_date` for each `variant`, `horizon` and time `trained`, with whether it `learned`."""
    judged = run_folds(folds, _judge_batch, question.executor)
    learners = judged.filter(pl.col("variant") != COUNTING.name)
    if learners.height and not learners["learned"].any():
        raise NotEnoughDataError(
            f"Before these dates there are under {MIN_FAILURES} failures to learn from, so every variant is the same. "
            "Give a later --from, or import more history."
        )
    return judged


def _judge_batch(batch: pl.DataFrame) -> pl.DataFrame:
    about = batch.select("variant", "horizon", "trained", "learned").head(1)
    rows = weigh_observed(batch.select("as_of", "score", "failed", "observed"))
    return metrics_by_date(rows).join(about, how="cross")
