"""Risk as a hazard in continuous time: a slow rate from the host's cohorts, and fading ones from its own incidents.

    hazard = cohort rate * exp(slow terms) + (fading terms) * exp(traits of the last incident)

Each fading term halves at its own speed, from a quarter of an hour to four months. Together they make the power law
that real fleets show: a relapse is about as likely in each tenfold stretch of the time since a repair.

Every coefficient has a prior, so the model gives a sensible list with no failures at all and moves from there as
evidence comes. The fading terms are positive by construction: a failure never makes a host look safer.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from hearank.core.arrays import Flags, Floats
from hearank.domain.hazard import faded_days
from hearank.features.table import feature_names
from hearank.model.learning.storage import StoredAsJson
from hearank.model.learning.tuning import evidence_weights, heavy_tailed
from hearank.settings.ranking import TrainingSettings

_Loss = Callable[[Floats], tuple[float, Floats]]  # and its gradient, by the coefficients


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
# The log of the failures that a fresh incident or an ordinary sign adds to the next week. Names end in half-lives.
_FADING = {
    name: Prior(float(np.log(weekly)), 1.0)
    for name, weekly in {
        "decay.relapse_0.01d": 0.03,
        "decay.relapse_0.04d": 0.05,
        "decay.returned_0.25d": 0.06,
        "decay.returned_2d": 0.02,
        "decay.unswapped_2d": 0.02,
        "decay.unswapped_16d": 0.01,
        "decay.count_8d": 0.03,
        "decay.alone_16d": 0.02,
        "decay.episodes_16d": 0.02,
        "decay.episodes_120d": 0.001,
        "sign_weights.events_4d": 0.01,
        "sign_weights.events_30d": 0.003,
        "sign_weights.slow_4d": 0.01,
        "sign_weights.slow_30d": 0.003,
    }.items()
}
_TRAITS = {
    "decay.last_was.": Prior(0, 0.35),
    "decay.last_was_blip": Prior(0, 0.5),
    "decay.last_was_overhaul": Prior(0, 0.5),
}
_LEVELS = Prior(0, 0.5), Prior(0, 1.0)  # of the slow rate and of the fading rates
_WEEK = 7
_REACH = 12  # how many deviations a coefficient may stray from its prior
_FALLBACK_DAILY_RATE = 0.004  # for a model fitted without the cohort features, as in an ablation


class _Design(NamedTuple):
    """A row of each matrix is a term, and a column a query. Rates are per day."""

    base: Floats
    slow: Floats
    fading: Floats
    traits: Floats
    half_lives: Floats

    def parts(self, coefficients: Floats) -> tuple[Floats, Floats, Floats]:
        """The slow rate, each fading term's size, and the factor on their sum."""
        slow, fading, traits = np.split(coefficients, np.cumsum([len(self.slow), len(self.fading)]))
        return np.exp(self.base + _dot(slow, self.slow)), np.exp(fading), np.exp(_dot(traits, self.traits))

    def expected(self, coefficients: Floats, days: float) -> tuple[Floats, Floats]:
        """The failures expected within `days`: those of the slow rate, and those of each fading term."""
        slow, sizes, factor = self.parts(coefficients)
        areas = sizes * [faded_days(days, half_life) for half_life in self.half_lives]
        return slow * days, areas[:, None] * self.fading * factor


@dataclass(frozen=True)
class Rates(StoredAsJson):
    file_name = "Rates.json"
    horizon_days: int
    slow: dict[str, float]
    fading: dict[str, float]
    traits: dict[str, float]

    @classmethod
    def fit(cls, rows: pl.DataFrame, settings: TrainingSettings) -> Self:
        """The most probable coefficients, given when each row's host failed. With no rows, the priors' means."""
        names = feature_names(rows)
        priors = [
            {"level": _LEVELS[0], **_matching(_SLOW, names)},
            _matching(_FADING, names),
            {"level": _LEVELS[1], **_matching(_TRAITS, names)},
        ]
        found, deviation, least = np.array([prior for part in priors for prior in part.values()]).T
        if rows.height:
            weight = rows["weight"].to_numpy() * evidence_weights(rows, settings)
            loss = _survival_loss(_design(rows, *priors), rows["failed"].to_numpy(), rows["days"].to_numpy(), weight)
            found = _most_probable(loss, found, deviation, least)
        values = iter(found.tolist())
        slow, fading, traits = ({name: next(values) for name in part} for part in priors)
        return cls(settings.horizon_days, slow, fading, traits)

    def score(self, rows: pl.DataFrame) -> Floats:
        """The log-odds of at least one failure."""
        slow, fading = self._expected(rows)
        expected = slow + fading.sum(axis=0)
        log_odds: Floats = expected + np.log(-np.expm1(-expected))
        return log_odds

    def fading_shares(self, rows: pl.DataFrame) -> dict[float, Floats]:
        slow, fading = self._expected(rows)
        shares, half_lives = fading / (slow + fading.sum(axis=0)), np.array([_half_life(name) for name in self.fading])
        return {float(days): shares[half_lives == days].sum(axis=0) for days in np.unique(half_lives)}

    def _expected(self, rows: pl.DataFrame) -> tuple[Floats, Floats]:
        parts = self.slow, self.fading, self.traits
        coefficients = np.array([value for part in parts for value in part.values()])
        return _design(rows, *parts).expected(coefficients, self.horizon_days)


def _half_life(name: str) -> float:
    return float(name.rpartition("_")[2].removesuffix("d"))


def _matching(priors: dict[str, Prior], names: list[str]) -> dict[str, Prior]:
    return {
        name: prior
        for pattern, prior in priors.items()
        for name in names
        if name == pattern or (pattern.endswith(".") and name.startswith(pattern))
    }


def _design(rows: pl.DataFrame, slow: Collection[str], fading: Collection[str], traits: Collection[str]) -> _Design:
    def matrix(names: Collection[str]) -> Floats:
        columns = [np.ones(rows.height) if name == "level" else _filled(rows[name]) for name in names]
        return np.array(columns, np.float64).reshape(len(names), rows.height)

    daily = matrix(["cohorts.rate"])[0] if "cohorts.rate" in rows else np.log(_FALLBACK_DAILY_RATE)
    half_lives = np.array([_half_life(name) for name in fading])
    weekly = np.array([faded_days(_WEEK, half_life) for half_life in half_lives])
    # Concave, since the fifth incident of a bad week says less than the first.
    return _Design(daily, matrix(slow), np.log1p(matrix(fading)) / weekly[:, None], matrix(traits), half_lives)


def _filled(column: pl.Series) -> Floats:
    return (column.fill_null(0) if column.has_nulls() else column).to_numpy()


def _survival_loss(design: _Design, failed: Flags, days: Floats, weight: Floats) -> _Loss:
    """How unlikely it is that each row's host lasted for its `days`, and then failed if it did."""
    speeds = np.log(2) / design.half_lives[:, None]
    left = np.exp(-speeds * days)
    areas, heights = design.fading * (1 - left) / speeds, design.fading * left

    def loss_and_gradient(coefficients: Floats) -> tuple[float, Floats]:
        slow, sizes, factor = design.parts(coefficients)
        area, height = sizes @ areas * factor, sizes @ heights * factor
        hazard = (slow + height).clip(1e-300)
        pull = weight * failed / hazard
        gradient = np.r_[
            design.slow @ (slow * (weight * days - pull)),
            sizes * (areas @ (weight * factor) - heights @ (pull * factor)),
            design.traits @ (weight * area - pull * height),
        ]
        return float(weight @ (slow * days + area - failed * np.log(hazard))), gradient

    return loss_and_gradient


def _most_probable(loss: _Loss, mean: Floats, deviation: Floats, least: Floats) -> Floats:
    from scipy.optimize import minimize

    def with_priors(standardised: Floats) -> tuple[float, Floats]:
        (misfit, gradient), (penalty, pull) = loss(mean + deviation * standardised), heavy_tailed(standardised)
        return misfit + penalty, deviation * gradient + pull

    bounds = [(max(lowest, -_REACH), _REACH) for lowest in (least - mean) / deviation]
    result = minimize(with_priors, np.zeros(len(mean)), jac=True, method="L-BFGS-B", bounds=bounds)
    found: Floats = mean + deviation * result.x
    return found


def _dot(coefficients: Floats, features: Floats) -> Floats:
    """Not a matrix product, whose rounding varies with the row's position and would break ties."""
    total: Floats = (coefficients[:, None] * features).sum(axis=0)
    return total
