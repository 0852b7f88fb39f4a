"""The rate model before it has learned anything."""

from typing import ClassVar, Self

import polars as pl

from hearank.features.table import STANDARD_GROUPS
from hearank.model.learning.rates import Rates
from hearank.settings.ranking import TrainingSettings


class PriorRates(Rates):
    """The priors alone, for a fleet with too few failures to learn from. Its cohorts' rates are still its own."""

    file_name = "PriorRates.json"
    groups: ClassVar[tuple[str, ...]] = STANDARD_GROUPS
    needs_failures: ClassVar[bool] = False
    gives_log_odds: ClassVar[bool] = True

    @classmethod
    def fit(cls, rows: pl.DataFrame, settings: TrainingSettings) -> Self:
        return super().fit(rows.clear(), settings)
