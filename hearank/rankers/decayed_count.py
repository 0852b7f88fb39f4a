"""Counting failures that fade with time."""

from dataclasses import dataclass
from typing import ClassVar, Self

import polars as pl

from hearank.core.arrays import Floats
from hearank.learning.storage import StoredAsJson
from hearank.learning.tuning import mean_auc
from hearank.rankers.count import log_count
from hearank.settings.ranking import TrainingSettings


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

    def score(self, rows: pl.DataFrame) -> Floats:
        return log_count(rows[f"decay.count_{self.half_life_days}d"].to_numpy())
