"""The site's own health score, or a typical site's rules where there is none."""

from dataclasses import dataclass
from typing import ClassVar, Self

import polars as pl

from hearank.core.arrays import Floats
from hearank.model.learning.storage import StoredAsJson
from hearank.settings.ranking import TrainingSettings

_SITE_SCORE = pl.col("health.site_score")
_STAND_IN = (
    40 * (pl.col("recurrence.count_7d") > 0)
    + 10 * pl.col("recurrence.count_30d").clip(upper_bound=3)
    + 20 * (pl.col("recurrence.count_90d") >= 3)
    + 10 * (pl.col("signs.count_4d") > 0.5)
)


@dataclass(frozen=True)
class SiteScore(StoredAsJson):
    file_name = "HealthScore.json"
    groups: ClassVar[tuple[str, ...]] = ("health", "recurrence", "signs")
    needs_failures: ClassVar[bool] = False
    gives_log_odds: ClassVar[bool] = False

    typical: float | None  # the site's median score, given to a host that has none; None if the site keeps no score

    @classmethod
    def fit(cls, rows: pl.DataFrame, settings: TrainingSettings) -> Self:
        return cls(rows.select(_SITE_SCORE.median()).item())

    def score(self, rows: pl.DataFrame) -> Floats:
        score = _STAND_IN if self.typical is None else _SITE_SCORE.fill_null(self.typical)
        return rows.select(score.cast(pl.Float64)).to_series().to_numpy()
