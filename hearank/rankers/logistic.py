"""Logistic regression."""

import numpy as np
import polars as pl

from hearank.learning.arrays import Scores
from hearank.learning.linear import Linear, Matrix
from hearank.learning.tuning import even_weights


class Logistic(Linear):
    file_name = "Logistic.json"

    @staticmethod
    def solve(numbers: Matrix, rows: pl.DataFrame, penalty: float) -> Scores:
        from sklearn.linear_model import LogisticRegression

        model = LogisticRegression(C=1 / penalty, solver="newton-cholesky")
        return np.ravel(model.fit(numbers, rows["failed"].to_numpy(), even_weights(rows)).coef_)
