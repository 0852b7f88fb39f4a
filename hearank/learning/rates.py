"""Risk as a sum of failure rates: a slow one from the host's cohorts, and fading ones from its own incidents.

    failures expected = cohort rate * exp(slow terms) + (fading terms) * exp(traits of the last incident)

Every coefficient has a prior, so the model gives a sensible list with no failures at all and moves from there as
evidence comes. The fading terms are positive by construction: a failure never makes a host look safer.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from scipy.optimize import minimize

from hearank.core.arrays import Floats
from hearank.features.table import feature_names
from hearank.learning.storage import StoredAsJson
from hearank.learning.tuning import evidence_weights, heavy_tailed
from hearank.settings.ranking import TrainingSettings


class Prior(NamedTuple):
    mean: float
    deviation: float
    least: float = -np.inf


# A name that ends in a dot stands for every feature that begins so.
_SLOW = {
    "cohorts.trend": Prior(0.5, 0.3),
    "cohorts.hardware": Prior(0.1, 0.3, least=0),
    "cohorts.host": Prior(0.3, 0.1, least=0),
    "cohorts.neighbours": Prior(0.2, 0.3),
    "cohorts.installed": Prior(0, 0.2),
    "cohorts.field.": Prior(0, 0.15),
}
# The log of the failures a week that one fresh incident or sign adds.
_FADING = {
    name: Prior(float(np.log(weekly)), 1.0)
    for name, weekly in {
        "decay.returned_0.25d": 0.06,
        "decay.returned_2d": 0.02,
        "decay.unswapped_2d": 0.02,
        "decay.unswapped_16d": 0.01,
        "decay.count_8d": 0.03,
        "decay.alone_16d": 0.02,
        "decay.episodes_16d": 0.02,
        "decay.episodes_120d": 0.001,
        "signs.count_4d": 0.01,
        "signs.count_30d": 0.003,
    }.items()
}
_TRAITS = {
    "decay.last_was.": Prior(0, 0.35),
    "decay.last_was_blip": Prior(0, 0.5),
    "decay.last_was_overhaul": Prior(0, 0.5),
}
_LEVELS = Prior(0, 0.5), Prior(0, 1.0)  # of the slow rate and of the fading rates
_REACH = 12  # how many deviations a coefficient may stray from its prior
_FALLBACK_DAILY_RATE = 0.004  # for a model fitted without the cohort features, as in an ablation


class _Design(NamedTuple):
    base: Floats
    slow: Floats
    fading: Floats
    traits: Floats

    def parts(self, coefficients: Floats) -> tuple[Floats, Floats, Floats]:
        """The slow rate, each fading term's size, and the factor on their sum."""
        slow, fading, traits = np.split(coefficients, np.cumsum([len(self.slow), len(self.fading)]))
        return np.exp(self.base + _dot(slow, self.slow)), np.exp(fading), np.exp(_dot(traits, self.traits))

    def expected(self, coefficients: Floats) -> Floats:
        slow, sizes, factor = self.parts(coefficients)
        return slow + _dot(sizes, self.fading) * factor


@dataclass(frozen=True)
class Rates(StoredAsJson):
    file_name = "Rates.json"
    horizon_days: int
    slow: dict[str, float]
    fading: dict[str, float]
    traits: dict[str, float]

    @classmethod
    def fit(cls, rows: pl.DataFrame, settings: TrainingSettings) -> Self:
        """The most probable coefficients. With no rows, they are the priors' means."""
        names = feature_names(rows)
        priors = [
            {"level": _LEVELS[0], **_matching(_SLOW, names)},
            _matching(_FADING, names),
            {"level": _LEVELS[1], **_matching(_TRAITS, names)},
        ]
        found, deviation, least = np.array([prior for part in priors for prior in part.values()]).T
        if rows.height:
            design = _design(rows, settings.horizon_days, *map(list, priors))
            weight = rows["weight"].to_numpy() * evidence_weights(rows, settings)
            found = _most_probable(design, rows["failed"].to_numpy(), weight, found, deviation, least)
        values = iter(found.tolist())
        return cls(settings.horizon_days, *({name: next(values) for name in part} for part in priors))

    def score(self, rows: pl.DataFrame) -> Floats:
        """The log-odds of at least one failure."""
        parts = self.slow, self.fading, self.traits
        coefficients = np.array([value for part in parts for value in part.values()])
        expected = _design(rows, self.horizon_days, *map(list, parts)).expected(coefficients)
        log_odds: Floats = expected + np.log(-np.expm1(-expected))
        return log_odds


def _matching(priors: dict[str, Prior], names: list[str]) -> dict[str, Prior]:
    return {
        name: prior
        for pattern, prior in priors.items()
        for name in names
        if name == pattern or (pattern.endswith(".") and name.startswith(pattern))
    }


def _design(rows: pl.DataFrame, horizon_days: int, slow: list[str], fading: list[str], traits: list[str]) -> _Design:
    def matrix(names: list[str]) -> Floats:
        columns = [np.ones(rows.height) if name == "level" else rows.get_column(name).fill_null(0) for name in names]
        return np.array(columns, np.float64).reshape(len(names), rows.height)

    daily = matrix(["cohorts.rate"])[0] if "cohorts.rate" in rows else np.log(_FALLBACK_DAILY_RATE)
    # Concave, since the fifth incident of a bad week says less than the first; and most of a burst is over in days.
    faded = np.log1p(matrix(fading)) * np.sqrt(horizon_days / 7)
    return _Design(daily + np.log(horizon_days), matrix(slow), faded, matrix(traits))


def _most_probable(
    design: _Design, failed: Floats, weight: Floats, mean: Floats, deviation: Floats, least: Floats
) -> Floats:
    def loss_and_gradient(standardised: Floats) -> tuple[float, Floats]:
        slow, sizes, factor = design.parts(mean + deviation * standardised)
        faded = sizes @ design.fading * factor
        expected = (slow + faded).clip(1e-12, 500)
        loss = weight @ np.where(failed, -np.log(-np.expm1(-expected)), expected)
        slope = weight * np.where(failed, -1 / np.expm1(expected), 1)
        gradient = np.r_[
            design.slow @ (slope * slow), sizes * (design.fading @ (slope * factor)), design.traits @ (slope * faded)
        ]
        penalty, pull = heavy_tailed(standardised)
        return float(loss + penalty), deviation * gradient + pull

    bounds = [(max(lowest, -_REACH), _REACH) for lowest in (least - mean) / deviation]
    result = minimize(loss_and_gradient, np.zeros(len(mean)), jac=True, method="L-BFGS-B", bounds=bounds)
    found: Floats = mean + deviation * result.x
    return found


def _dot(coefficients: Floats, features: Floats) -> Floats:
    """Not a matrix product, whose rounding varies with the row's position and would break ties."""
    total: Floats = (coefficients[:, None] * features).sum(axis=0)
    return total
