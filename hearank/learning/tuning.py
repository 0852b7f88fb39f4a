"""Splitting rows by time, and choosing a ranker's settings on the later part."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

import numpy as np
import polars as pl

from hearank.core import DAY_SECONDS
from hearank.core.arrays import Floats
from hearank.domain.capture import CaptureCurve
from hearank.settings.ranking import TrainingSettings


class _Scoring(Protocol):
    def score(self, rows: pl.DataFrame) -> Floats: ...


Choice = TypeVar("Choice")
Fitted = TypeVar("Fitted", bound=_Scoring)

RECENCY_HALF_LIFE_DAYS = 180
_FREEDOM = 4


def split_at(rows: pl.DataFrame, first_later: int, horizon_days: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Earlier and later rows. Those whose horizon reaches into the later dates are in neither."""
    now = pl.col("now")
    return rows.filter(now + horizon_days * DAY_SECONDS <= first_later), rows.filter(now >= first_later)


def validation_split(rows: pl.DataFrame, settings: TrainingSettings) -> tuple[pl.DataFrame, pl.DataFrame] | None:
    """Hold back the dates of the last fifth of the failures, if that leaves both outcomes on both sides."""
    first_later = rows.filter("failed")["now"].quantile(0.8, "lower")
    parts = split_at(rows, int(first_later or 0), settings.horizon_days)
    return parts if all(part["failed"].n_unique() == 2 for part in parts) else None


def tuned(
    fit: Callable[[pl.DataFrame, Choice], Fitted],
    choices: Sequence[Choice],
    rows: pl.DataFrame,
    settings: TrainingSettings,
) -> Fitted:
    """Fit all rows with the choice that ranks later dates best. The first choice wins ties."""
    if (parts := validation_split(rows, settings)) is None:
        return fit(rows, choices[0])
    earlier, later = parts
    return fit(rows, max(choices, key=lambda choice: mean_auc(later, fit(earlier, choice).score(later))))


def mean_auc(rows: pl.DataFrame, scores: Floats) -> float:
    aucs = [
        CaptureCurve.of(day["score"].to_numpy(), day["failed"].to_numpy(), day["weight"].to_numpy()).auc()
        for day in rows.select("now", "failed", "weight", score=pl.Series(scores)).sort("now").partition_by("now")
        if day["failed"].n_unique() == 2
    ]
    return float(np.mean(aucs)) if aucs else 0.5


def evidence_weights(rows: pl.DataFrame, settings: TrainingSettings) -> Floats:
    """How much each row tells: less if it is old, and less where horizons overlap and share their failures."""
    age_days = rows.select((pl.max("now") - pl.col("now")) / DAY_SECONDS).to_series().to_numpy()
    weights: Floats = 0.5 ** (age_days / RECENCY_HALF_LIFE_DAYS)
    return weights * settings.failures_per_row


def even_weights(rows: pl.DataFrame) -> Floats:
    """For learners that take no offset: healthy rows in their true proportions, yet not swamping the failures."""
    weights = pl.when("failed").then(1.0).otherwise(pl.col("weight") / pl.max("weight"))
    return rows.select(weights).to_series().to_numpy(writable=True)


def heavy_tailed(deviations: Floats) -> tuple[float, Floats]:
    """The penalty of a Student's t prior, and its gradient. It steadies a weak fit, yet yields to a fleet unlike it."""
    spread = _FREEDOM + deviations**2
    return (_FREEDOM + 1) / 2 * float(np.log(spread / _FREEDOM).sum()), (_FREEDOM + 1) * deviations / spread
