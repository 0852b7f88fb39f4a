"""What the linear rankers share: a weight for each feature, under a penalty that is tuned."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import polars as pl

from hearank.core.arrays import Floats
from hearank.features.table import STANDARD_GROUPS
from hearank.learning.encoding import Encoder
from hearank.learning.storage import StoredAsJson
from hearank.learning.tuning import tuned
from hearank.settings.ranking import TrainingSettings


@dataclass(frozen=True)
class Linear(StoredAsJson, ABC):
    groups: ClassVar[tuple[str, ...]] = STANDARD_GROUPS
    needs_failures: ClassVar[bool] = True
    gives_log_odds: ClassVar[bool] = False
    penalties: ClassVar[tuple[float, ...]] = (100, 1, 10, 1000, 10_000)

    encoder: Encoder
    coefficients: list[float]

    @staticmethod
    @abstractmethod
    def solve(numbers: Floats, rows: pl.DataFrame, penalty: float) -> Floats:
        """The coefficients, under a ridge penalty on the summed loss."""

    @classmethod
    def fit(cls, rows: pl.DataFrame, settings: TrainingSettings) -> Self:
        return tuned(cls._fit_with, cls.penalties, rows, settings)

    @classmethod
    def _fit_with(cls, rows: pl.DataFrame, penalty: float) -> Self:
        encoder = Encoder.fit(rows)
        return cls(encoder, cls.solve(encoder.numbers(rows).astype(np.float64), rows, penalty).tolist())

    def score(self, rows: pl.DataFrame) -> Floats:
        # Not a matrix product, whose rounding varies with the row's position and would break ties.
        scores: Floats = (self.encoder.numbers(rows) * np.array(self.coefficients)).sum(axis=1)
        return scores
