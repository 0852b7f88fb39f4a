"""Counting failures: the baseline that every other ranker has to beat."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import polars as pl

from hearank.core.arrays import Floats
from hearank.model.learning.storage import StoredAsJson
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

    def score(self, rows: pl.DataFrame) -> Floats:
        return log_count(rows["recurrence.count"].to_numpy())


def log_count(count: Floats) -> Floats:
    """The same order as the count, on a scale that calibrates better."""
    return np.log1p(count, dtype=np.float64)
