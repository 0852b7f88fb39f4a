"""Counting failures: the baselines that every other ranker has to beat."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import polars as pl

from hearank.features.table import feature_names
from hearank.rankers.protocol import Scores
from hearank.rankers.storage import StoredAsJson
from hearank.rankers.tuning import mean_auc
from hearank.settings.ranking import TrainingSettings


@dataclass(frozen=True)
class Count(StoredAsJson):
    """Every incident on record counts as one."""

    file_name = "Count.json"
    groups: ClassVar[tuple[str, ...]] = ("recurrence",)
    needs_failures: ClassVar[bool] = False
    gives_log_odds: ClassVar[bool] = False

    @classmethod
    def fit(cls, rows: pl.DataFrame, settings: TrainingSettings) -> Self:
        return cls()

    def score(self, rows: pl.DataFrame) -> Scores:
        return _log_count(rows["recurrence.count"].to_numpy())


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

    def score(self, rows: pl.DataFrame) -> Scores:
        counts = (weight * rows.get_column(name).to_numpy() for name, weight in self.weights.items())
        return _log_count(sum(counts, np.zeros(rows.height)))


@dataclass(frozen=True)
class DecayedCount(StoredAsJson):
    """Incidents fade, with the half-life that ranked the training dates best."""

    file_name = "DecayedCount.json"
    groups: ClassVar[tuple[str, ...]] = ("decay",)
    needs_failures: ClassVar[bool] = False
    gives_log_odds: ClassVar[bool] = False

    half_life_days: int

    @classmethod
    def fit(cls, rows: pl.DataFrame, settings: TrainingSettings) -> Self:
        return max(map(cls, (30, 8, 120)), key=lambda ranker: mean_auc(rows, ranker.score(rows)))

    def score(self, rows: pl.DataFrame) -> Scores:
        return _log_count(rows[f"decay.count_{self.half_life_days}d"].to_numpy())


def _log_count(count: Scores) -> Scores:
    """The same order as the count, on a scale that calibrates better."""
    return np.log1p(count, dtype=np.float64)
