"""The contract that every ranker keeps."""

from typing import ClassVar, Protocol, Self, runtime_checkable

import polars as pl

from hearank.core.arrays import Floats
from hearank.model.learning.storage import Files
from hearank.settings.ranking import TrainingSettings


class Ranker(Protocol):
    """A fitted ranker. There is no unfitted one to misuse: `fit` and `load` are the only ways to get one."""

    groups: ClassVar[tuple[str, ...]]  # of features that it reads
    needs_failures: ClassVar[bool]  # to learn from; false for a fixed rule
    gives_log_odds: ClassVar[bool]  # false if only the order of its scores has a meaning

    @classmethod
    def fit(cls, rows: pl.DataFrame, settings: TrainingSettings) -> Self:
        """Learn from features and the columns `now`, `failed`, `days`, `weight` and `odds_offset`."""

    def score(self, rows: pl.DataFrame) -> Floats:
        """One score a row, from that row alone. Higher is riskier."""

    def dump(self) -> Files:
        """File names and contents: JSON, safetensors or LightGBM text, never a pickle."""

    @classmethod
    def load(cls, files: Files) -> Self: ...


@runtime_checkable
class Hazard(Protocol):
    """A ranker that knows how its risk fades. Its `fit` also gets rows at hosts' returns, which are `returned`."""

    def fading_shares(self, rows: pl.DataFrame) -> dict[float, Floats]:
        """For each half-life in days, the share of each row's expected failures that fades at that speed."""
