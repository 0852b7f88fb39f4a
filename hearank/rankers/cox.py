"""Cox's proportional hazards, on the days from each query to the host's next failure within the horizon."""

import warnings

import numpy as np
import polars as pl

from hearank.core.arrays import Floats
from hearank.model.learning.linear import Linear
from hearank.model.learning.tuning import even_weights
from hearank.rankers.logistic import Logistic

_ROUNDING = 1e-9  # what is left of a feature that was the same for all hosts of a date


class Cox(Linear):
    file_name = "Cox.json"

    @staticmethod
    def solve(numbers: Floats, rows: pl.DataFrame, penalty: float) -> Floats:
        import pandas as pd
        from lifelines import CoxPHFitter

        coefficients = np.zeros(numbers.shape[1])
        deviation = numbers.std(axis=0)
        varying = deviation > _ROUNDING
        if varying.any():
            # Whole days tie heavily, which lifelines solves in batches, many times faster.
            table = pd.DataFrame(numbers[:, varying]).rename(columns=str)
            table = table.assign(
                days=np.floor(rows["days"]) + 1, failed=rows["failed"].to_numpy(), w=even_weights(rows)
            )
            # lifelines penalises and starts on standardised columns. From zero, its steps can overshoot for good.
            penalties = penalty / rows.height / deviation[varying] ** 2
            start = Logistic.solve(numbers[:, varying], rows, penalty) * deviation[varying]
            with warnings.catch_warnings():
                # They concern standard errors, which are not used, and separation, which the penalty cures.
                warnings.simplefilter("ignore")
                fitter = CoxPHFitter(penalizer=penalties)
                fitter.fit(
                    table,
                    "days",
                    "failed",
                    weights_col="w",
                    batch_mode=True,
                    initial_point=start,
                    fit_options={"precision": 1e-3},
                )
            coefficients[varying] = fitter.params_
        return coefficients
