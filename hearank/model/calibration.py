"""From a ranker's scores to probabilities, by Platt scaling. It never changes their order."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy.special import expit, log_expit, logit

from hearank.core.arrays import Floats
from hearank.model.learning.tuning import evidence_weights, heavy_tailed
from hearank.settings.ranking import TrainingSettings

_UNKNOWN_DAILY_RATE = 0.004
_LIMIT = 1e-7  # no host is certain to fail, or certain not to


@dataclass(frozen=True)
class Calibration:
    slope: float
    intercept: float

    @classmethod
    def fit(cls, scores: Floats, rows: pl.DataFrame, settings: TrainingSettings, *, are_log_odds: bool) -> Self:
        """Scores that are log-odds already are moved only as far as the evidence demands, but that may be far."""
        from scipy.optimize import minimize

        failed = rows["failed"].to_numpy()
        weight = rows["weight"].to_numpy() * evidence_weights(rows, settings)
        # Turning about the failures' mean score keeps the slope from moving the total.
        pivot = float(scores[failed].mean()) if failed.any() else 0.0
        if are_log_odds:
            scale, mean, deviation = 1.0, np.array([1, pivot]), np.array([0.15, 0.2])
        else:
            scale = (float(scores.std()) if len(scores) else 0) or 1.0
            usual = logit(-np.expm1(-_UNKNOWN_DAILY_RATE * settings.horizon_days))
            mean, deviation = np.array([0.3, usual]), np.array([1, 3])
        centred = (scores - pivot) / scale

        def loss_and_gradient(line: Floats) -> tuple[float, Floats]:
            log_odds = line[0] * centred + line[1]
            penalty, pull = heavy_tailed((line - mean) / deviation)
            error = weight * (expit(log_odds) - failed)
            loss = -weight @ log_expit(np.where(failed, log_odds, -log_odds)) + penalty
            return loss, np.array([error @ centred, error.sum()]) + pull / deviation

        slope, level = minimize(loss_and_gradient, mean, jac=True, bounds=[(1e-3, None), (None, None)]).x.tolist()
        return cls(slope / scale, level - slope / scale * pivot)

    def probability(self, scores: Floats) -> Floats:
        probability: Floats = expit(self.slope * scores + self.intercept)
        return probability.clip(_LIMIT, 1 - _LIMIT)
