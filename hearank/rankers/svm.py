"""A linear support vector machine."""

import numpy as np
import polars as pl

from hearank.core.arrays import Floats
from hearank.model.learning.linear import Linear
from hearank.model.learning.tuning import even_weights


class SupportVectors(Linear):
    file_name = "SupportVectors.json"
    penalties = (1e5, 1e4)

    @staticmethod
    def solve(numbers: Floats, rows: pl.DataFrame, penalty: float) -> Floats:
        from sklearn.svm import LinearSVC

        # Without balance, the best margin calls every host healthy and ranks nothing.
        model = LinearSVC(C=1 / penalty, class_weight="balanced", dual=False, tol=1e-3)
        return np.ravel(model.fit(numbers, rows["failed"].to_numpy(), even_weights(rows)).coef_)
