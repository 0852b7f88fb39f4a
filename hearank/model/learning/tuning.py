"""Splitting rows by time, and choosing a ranker's settings on the later part."""

from collections.abc import Callable, Mapping, Sequence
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
_CLEAR_LEAD = 2  # standard errors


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
    pick: Callable[[pl.DataFrame, Mapping[Choice, Floats]], Choice],
) -> Fitted:
    """Fit all rows with the choice that `pick` takes by their scores on later dates. The first is the usual."""
    if (parts := validation_split(rows, settings)) is None:
        return fit(rows, choices[0])
    earlier, later = parts
    return fit(rows, pick(later, {choice: fit(earlier, choice).score(later) for choice in choices}))


def best(rows: pl.DataFrame, scores: Mapping[Choice, Floats]) -> Choice:
    return max(scores, key=lambda choice: mean_auc(rows, scores[choice]))


def clearly_best(rows: pl.DataFrame, scores: Mapping[Choice, Floats]) -> Choice:
    """The first choice, or the best of those that clearly beat it. Among a few dozen failures, most leads are luck."""
    placings = {choice: _placings(rows, values) for choice, values in scores.items()}
    usual = next(iter(placings))
    gains = {choice: placed - placings[usual] for choice, placed in placings.items()}
    clear = [choice for choice, gain in gains.items() if gain.sum() > _CLEAR_LEAD * np.linalg.norm(gain)]
    return max(clear, key=lambda choice: gains[choice].sum(), default=usual)


def _placings(rows: pl.DataFrame, scores: Floats) -> Floats:
    """The share of the fleet that each failure outranked, summed by host, since one host's failures go together."""
    tied = pl.sum("weight").over("now", "score")
    ranked = rows.select("now", "host", "failed", "weight", score=pl.Series(scores)).sort("score", maintain_order=True)
    ranked = ranked.with_columns(up_to=pl.col("weight").cum_sum().over("now"))
    below = pl.max("up_to").over("now", "score") - tied / 2
    placed = ranked.with_columns(share=below / pl.sum("weight").over("now")).filter("failed")
    return placed.group_by("host").agg(pl.sum("share")).sort("host")["share"].to_numpy()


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
