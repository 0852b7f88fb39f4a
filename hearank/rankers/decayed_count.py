"""Counting failures that fade with time."""

from dataclasses import dataclass
from typing import ClassVar, Self

import polars as pl

from hearank.core.arrays import Floats
from hearank.model.learning.storage import StoredAsJson
from hearank.model.learning.tuning import mean_auc
from hearank.rankers.count import log_count
from hearank.settings.ranking import TrainingSettings

_USUAL_DAYS = 30
# In AUC. Half-lives often rank about equally well, and one host's rows must not tip the whole list to another.
_CLEAR_LEAD = 0.005


@dataclass(frozen=True)
class DecayedCount(StoredAsJson):
    """Incidents fade, with a half-life of 30 days unless another ranked the training dates clearly better."""

    file_name = "DecayedCount.json"
    groups: ClassVar[tuple[str, ...]] = ("decay",)
    needs_failures: ClassVar[bool] = False
    gives_log_odds: ClassVar[bool] = False

    half_life_days: int

    @classmethod
    def fit(cls, rows: pl.DataFrame, settings: TrainingSettings) -> Self:
        def merit(ranker: Self) -> float:
            return mean_auc(rows, ranker.score(rows)) + (_CLEAR_LEAD if ranker.half_life_days == _USUAL_DAYS else 0)

        return max(map(cls, (_USUAL_DAYS, 8, 120)), key=merit)

    def score(self, rows: pl.DataFrame) -> Floats:
        return log_count(rows[f"decay.count_{self.half_life_days}d"].to_numpy())
