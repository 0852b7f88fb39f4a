"""What a study is asked about."""

from dataclasses import dataclass, field
from datetime import datetime

import polars as pl

from hearank.core import HOUR, NotEnoughDataError
from hearank.core.executors import Executor, LocalExecutor
from hearank.history.fleet import History
from hearank.settings.ranking import ProbationSettings, TrainingSettings


@dataclass(frozen=True)
class Question:
    """Where an option is None, the study chooses."""

    history: History
    settings: TrainingSettings
    start: datetime | None = None
    end: datetime | None = None
    step_days: int | None = None
    retrain_days: int | None = None
    ranker: str | None = None
    executor: Executor = field(default_factory=LocalExecutor)
    probation: ProbationSettings = field(default_factory=ProbationSettings)

    def incidents(self) -> pl.DataFrame:
        """The `host` and `start` of each incident in the target categories."""
        opening = self.history.failures.filter("opens_incident")
        if self.settings.target:
            opening = opening.filter(pl.col("category").is_in(self.settings.target))
        if opening.is_empty():
            wanted = f" in training.target ({', '.join(self.settings.target)})" if self.settings.target else ""
            raise NotEnoughDataError(f"The store holds no failure{wanted}. Import or ingest some first.")
        return opening.select("host", "start")

    def require_inventory(self) -> None:
        if not self.history.has_inventory:
            raise NotEnoughDataError(
                "This study needs to know the hosts that never failed, too. Add them with `hearank import hosts FILE`."
            )

    def telemetry_span(self) -> tuple[datetime, datetime]:
        first, last = self.history.telemetry.select(first=pl.min("time"), last=pl.max("time")).collect().row(0)
        if first is None:
            raise NotEnoughDataError(
                "This study needs telemetry, and the store holds none. "
                "Collect some with `hearank ingest --url URL`, with prometheus.telemetry on."
            )
        return first - HOUR, last
