"""Counting failures, each by its category's weight."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import polars as pl

from hearank.core.arrays import Floats
from hearank.features.table import feature_names
from hearank.model.learning.storage import StoredAsJson
from hearank.rankers.count import log_count
from hearank.settings.ranking import TrainingSettings


@dataclass(frozen=True)
class WeightedCount(StoredAsJson):
    """An incident counts for as much as its category has foretold further failures."""

    file_name = "WeightedCount.json"
    groups: ClassVar[tuple[str, ...]] = ("composition",)
    needs_failures: ClassVar[bool] = True
    gives_log_odds: ClassVar[bool] = False

    weights: dict[str, float]

    @classmethod
    def fit(cls, rows: pl.DataFrame, settings: TrainingSettings) -> Self:
        failed, weight = rows["failed"].to_numpy(), rows["weight"].to_numpy()
        usual = np.average(failed, weights=weight)
        weights = {}
        for name in feature_names(rows):
            if name.startswith("composition.count."):
                had = rows.get_column(name).to_numpy() > 0
                # Five failures' worth of belief that the category is like any other.
                weights[name] = float((failed[had].sum() + 5) / (usual * weight[had].sum() + 5))
        return cls(weights)

    def score(self, rows: pl.DataFrame) -> Floats:
        counts = (weight * rows.get_column(name).to_numpy() for name, weight in self.weights.items())
        return log_count(sum(counts, np.zeros(rows.height)))
