"""Linear rankers: logistic regression and a support vector machine, and what they share with Cox's model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hearank.features.table import STANDARD_GROUPS
from hearank.rankers.encoding import Encoder
from hearank.rankers.protocol import Scores
from hearank.rankers.storage import StoredAsJson
from hearank.rankers.tuning import even_weights, tuned
from hearank.settings.ranking import TrainingSettings

Matrix = NDArray[np.float64]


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
    def solve(numbers: Matrix, rows: pl.DataFrame, penalty: float) -> Scores:
        """The coefficients, under a ridge penalty on the summed loss."""

    @classmethod
    def fit(cls, rows: pl.DataFrame, settings: TrainingSettings) -> Self:
        return tuned(cls._fit_with, cls.penalties, rows, settings)

    @classmethod
    def _fit_with(cls, rows: pl.DataFrame, penalty: float) -> Self:
        encoder = Encoder.fit(rows)
        return cls(encoder, cls.solve(encoder.numbers(rows).astype(np.float64), rows, penalty).tolist())

    def score(self, rows: pl.DataFrame) -> Scores:
        # Not a matrix product, whose rounding varies with the row's position and would break ties.
        scores: Scores = (self.encoder.numbers(rows) * np.array(self.coefficients)).sum(axis=1)
        return scores


class Logistic(Linear):
    file_name = "Logistic.json"

    @staticmethod
    def solve(numbers: Matrix, rows: pl.DataFrame, penalty: float) -> Scores:
        from sklearn.linear_model import LogisticRegression

        model = LogisticRegression(C=1 / penalty, solver="newton-cholesky")
        return np.ravel(model.fit(numbers, rows["failed"].to_numpy(), even_weights(rows)).coef_)


class SupportVectors(Linear):
    file_name = "SupportVectors.json"
    penalties = (1e4, 1e2, 1e3, 1e5)

    @staticmethod
    def solve(numbers: Matrix, rows: pl.DataFrame, penalty: float) -> Scores:
        from sklearn.svm import LinearSVC

        # Without balance, the best margin calls every host healthy and ranks nothing.
        model = LinearSVC(C=1 / penalty, class_weight="balanced", dual=False, tol=1e-3)
        return np.ravel(model.fit(numbers, rows["failed"].to_numpy(), even_weights(rows)).coef_)
