"""Logistic regression."""

import numpy as np
import polars as pl

from hearank.core.arrays import Floats
from hearank.model.learning.linear import Linear
from hearank.model.learning.tuning import even_weights


class Logistic(Linear):
    file_name = "Logistic.json"

    @staticmethod
    def solve(numbers: Floats, rows: pl.DataFrame, penalty: float) -> Floats:
        from sklearn.linear_model import LogisticRegression

        model = LogisticRegression(C=1 / penalty, solver="newton-cholesky")
        return np.ravel(model.fit(numbers, rows["failed"].to_numpy(), even_weights(rows)).coef_)
