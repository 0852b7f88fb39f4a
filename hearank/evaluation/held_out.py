"""What a new model makes of the dates before its training, and its figures on those that it has not seen."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import polars as pl

from hearank.core import DAY, DAY_SECONDS
from hearank.core.arrays import Floats
from hearank.core.threads import one_thread
from hearank.evaluation.calibration import calibration_summary, share_in_top
from hearank.evaluation.metrics import summarise
from hearank.model.fitting import TrainingSet, calibrate
from hearank.model.learning.tuning import split_at
from hearank.rankers.registry import ranker_class
from hearank.settings.ranking import TrainingSettings

_YEAR = 365 * DAY_SECONDS
_INFORMED_FAILURES = 5


@dataclass(frozen=True)
class Trial:
    """Its rows are in the same order for every model of a training set."""

    held_out: pl.DataFrame  # `as_of`, `host`, `failed`, `weight` and `score`
    recent: pl.DataFrame  # `credit_failures` of those
    past_year: pl.DataFrame  # and of the dates before them too, which the model learned from if it `learns`
    # The later held-out dates, with a `probability`, and whether its calibration was `informed` by some failures.
    forecasts: pl.DataFrame
    learns: bool
    failures_per_row: float

    @classmethod
    def of(
        cls, ranker: str, score: Callable[[pl.DataFrame], Floats], training: TrainingSet, settings: TrainingSettings
    ) -> Self:
        def scored(rows: pl.DataFrame) -> pl.DataFrame:
            rows = rows.filter(pl.col("as_of") <= training.covered_until - settings.horizon_days * DAY)
            return rows.select("as_of", "now", "host", "failed", "weight").with_columns(score=score(rows))

        held_out = scored(training.held_out)
        learned = scored(training.learn.filter(pl.col("now") > pl.max("now") - _YEAR))
        recent = credit_failures(held_out)
        return cls(
            held_out=held_out,
            recent=recent,
            past_year=pl.concat([credit_failures(learned), recent]),
            forecasts=_forecasts(ranker, held_out, settings),
            learns=ranker_class(ranker).needs_failures,
            failures_per_row=settings.failures_per_row,
        )

    def quality(self) -> dict[str, float]:
        ranking = summarise(self.held_out)
        return ranking | calibration_summary(self.forecasts) if ranking else {}


def credit_failures(rows: pl.DataFrame) -> pl.DataFrame:
    """For each row that failed: its `host`, the share of healthy hosts that it outranked, and its share in the top."""
    credited = rows.select("host", "failed", auc=_outranked(rows), hits=share_in_top(rows, "score"))
    return credited.filter("failed", pl.col("auc").is_finite()).drop("failed")


def _outranked(rows: pl.DataFrame) -> pl.Series:
    healthy = pl.when("failed").then(0.0).otherwise("weight")
    ties = rows.group_by("as_of", "score").agg(healthy=healthy.sum()).sort("as_of", "score")
    share = ((pl.col("healthy").cum_sum() - pl.col("healthy") / 2) / pl.sum("healthy")).over("as_of")
    shares = ties.with_columns(share=share)
    return rows.select("as_of", "score").join(shares, on=["as_of", "score"], maintain_order="left")["share"]


def _forecasts(ranker: str, held_out: pl.DataFrame, settings: TrainingSettings) -> pl.DataFrame:
    """The model's own calibration has seen all of these dates, so each gets one from the outcomes known by then."""
    dates = held_out["now"].unique().sort()
    parts = [held_out.clear().with_columns(probability=0.0, informed=False)]
    with one_thread():  # threads gain nothing on a fit of two numbers, and on a busy machine they cost much
        for now in dates[len(dates) // 2 :]:
            known, rows = split_at(held_out, now, settings.horizon_days)[0], held_out.filter(now=now)
            calibration = calibrate(ranker, known["score"].to_numpy(), known, settings)
            informed = known.filter("failed").height * settings.failures_per_row >= _INFORMED_FAILURES
            parts.append(
                rows.with_columns(probability=calibration.probability(rows["score"].to_numpy()), informed=informed)
            )
    return pl.concat(parts)
