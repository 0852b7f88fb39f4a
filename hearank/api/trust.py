"""Questions of how good the lists are."""

from typing import TYPE_CHECKING

import polars as pl

from hearank.api.base import Base, Duration, Texts, Time, as_duration, as_texts, as_time, check_range
from hearank.core.executors import open_executor
from hearank.evaluation.backtest import Backtest
from hearank.evaluation.kept_lists import Kind
from hearank.evaluation.scorecard import Scorecard
from hearank.queries.backtest import USUAL_RANKERS, backtest
from hearank.queries.records import model_record, models_table
from hearank.queries.scorecard import scorecard
from hearank.store.models import ModelInfo

if TYPE_CHECKING:
    from hearank.studies.result import Study


class Trust(Base):
    def scorecard(self, as_of: Time | None = None, *, days: int | None = None, lists: Kind = "auto") -> Scorecard:
        check_range(1, 36_500, days=days)
        return scorecard(self._store, self._settings, as_time(as_of), days, lists)

    def models(self) -> pl.DataFrame:
        """The versions, newest first."""
        return models_table(self._store)

    def model(self, model_id: str | None = None) -> ModelInfo:
        """As `models show`. By default, the one in service."""
        return model_record(self._store, model_id)

    def backtest(
        self,
        start: Time | None = None,
        end: Time | None = None,
        *,
        step_days: int = 7,
        step: Duration | None = None,
        horizon: Duration | None = None,
        retrain_days: int = 91,
        rankers: Texts = USUAL_RANKERS,
        dask: str | None = None,
    ) -> Backtest:
        """`step`, such as "1h", takes the place of `step_days`."""
        check_range(1, 36_500, step_days=step_days, retrain_days=retrain_days)
        with open_executor(dask) as executor:
            return backtest(
                self._store,
                self._settings,
                start=as_time(start),
                end=as_time(end),
                step_days=step_days,
                step=as_duration(step),
                horizon=as_duration(horizon),
                retrain_days=retrain_days,
                rankers=as_texts(rankers),
                executor=executor,
            )

    def study(
        self,
        name: str,
        start: Time | None = None,
        end: Time | None = None,
        *,
        step_days: int | None = None,
        retrain_days: int | None = None,
        ranker: str | None = None,
        dask: str | None = None,
    ) -> "Study":
        from hearank.queries.studies import run_study

        options = {"start": as_time(start), "end": as_time(end), "step_days": step_days, "retrain_days": retrain_days}
        with open_executor(dask) as executor:
            return run_study(self._store, self._settings, name, ranker=ranker, executor=executor, **options)
