"""Cox's proportional hazards, on the days from each query to the host's next failure within the horizon."""

import warnings

import numpy as np
import polars as pl

from hearank.core.arrays import Floats
from hearank.learning.linear import Linear
from hearank.learning.tuning import even_weights


class Cox(Linear):
    file_name = "Cox.json"
    penalties = (100, 10, 1000)

    @staticmethod
    def solve(numbers: Floats, rows: pl.DataFrame, penalty: float) -> Floats:
        import pandas as pd
        from lifelines import CoxPHFitter

        coefficients = np.zeros(numbers.shape[1])
        varying = numbers.std(axis=0) > 0
        if varying.any():
            # Whole days tie heavily, which lifelines solves in batches, many times faster.
            table = pd.DataFrame(numbers[:, varying]).rename(columns=str)
            table = table.assign(
                days=np.floor(rows["days"]) + 1, failed=rows["failed"].to_numpy(), w=even_weights(rows)
            )
            with warnings.catch_warnings():
                # They concern standard errors, which are not used, and separation, which the penalty cures.
                warnings.simplefilter("ignore")
                fitter = CoxPHFitter(penalizer=penalty / rows.height)
                fitter.fit(table, "days", "failed", weights_col="w", batch_mode=True, fit_options={"precision": 1e-3})
            coefficients[varying] = fitter.params_
        return coefficients
