"""What the linear rankers share: a weight for each feature, under a penalty that is tuned."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import polars as pl

from hearank.core.arrays import Floats
from hearank.features.table import STANDARD_GROUPS
from hearank.model.learning.encoding import Encoder
from hearank.model.learning.prior_scales import direction, prior_scale
from hearank.model.learning.storage import StoredAsJson
from hearank.model.learning.tuning import clearly_best, tuned
from hearank.settings.ranking import TrainingSettings


@dataclass(frozen=True)
class Linear(StoredAsJson, ABC):
    groups: ClassVar[tuple[str, ...]] = STANDARD_GROUPS
    needs_failures: ClassVar[bool] = True
    gives_log_odds: ClassVar[bool] = False
    penalties: ClassVar[tuple[float, ...]] = (1000, 100)

    encoder: Encoder
    coefficients: list[float]

    @staticmethod
    @abstractmethod
    def solve(numbers: Floats, rows: pl.DataFrame, penalty: float) -> Floats:
        """The coefficients, under a ridge penalty on the summed loss."""

    @classmethod
    def fit(cls, rows: pl.DataFrame, settings: TrainingSettings) -> Self:
        return tuned(cls._fit_with, cls.penalties, rows, settings, clearly_best)

    @classmethod
    def _fit_with(cls, rows: pl.DataFrame, penalty: float) -> Self:
        encoder = Encoder.fit(rows)
        stretch, sign = prior_scale(encoder), direction(encoder)  # stretching a column lightens its penalty
        numbers = _within_dates(encoder.numbers(rows).astype(np.float64), rows) * stretch
        found = cls.solve(numbers, rows, penalty)
        # Among so many counts of the same failures, some turn negative by chance and make a failure look safe.
        kept = found * sign >= 0
        if kept.any() and not kept.all():
            found[kept] = cls.solve(numbers[:, kept], rows, penalty)
        return cls(encoder, np.where(found * sign >= 0, found * stretch, 0).tolist())

    def score(self, rows: pl.DataFrame) -> Floats:
        # Not a matrix product, whose rounding varies with the row's position and would break ties.
        scores: Floats = (self.encoder.numbers(rows) * np.array(self.coefficients)).sum(axis=1)
        return scores


def _within_dates(numbers: Floats, rows: pl.DataFrame) -> Floats:
    """Each row less the mean of its date. Or else whatever grows with time would be blamed for a bad month."""
    _, date = np.unique(rows["now"].to_numpy(), return_inverse=True)
    weight = rows["weight"].to_numpy()
    means = np.array([np.bincount(date, weight * column) for column in numbers.T]) / np.bincount(date, weight)
    centred: Floats = numbers - means.T[date]
    return centred
