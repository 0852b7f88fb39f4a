"""Backtesting rankers on the store's history."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import polars as pl

from hearank.core.executors import Executor
from hearank.core.files import write_atomically
from hearank.core.times import now
from hearank.evaluation.backtest import backtest_dates, walk_forward
from hearank.evaluation.comparison import Comparison, compare
from hearank.history.loading import load_history
from hearank.settings import Settings
from hearank.store import Store

USUAL_RANKERS = ("default", "mlp", "lightgbm", "cox", "count")


@dataclass(frozen=True)
class Backtest:
    comparison: Comparison  # always with `count` in it
    scores: pl.DataFrame = field(repr=False)  # of the rankers asked for
    simulated: bool

    @property
    def table(self) -> pl.DataFrame:
        """A row a ranker, best AUC first: each metric with its 95% interval, and its calibration."""
        rows = [
            {"ranker": result.ranker}
            | {name: figure.value for name, figure in result.metrics.items()}
            | result.calibration
            | {
                f"{name}_{end}": getattr(figure, end)
                for name, figure in result.metrics.items()
                for end in ("low", "high")
            }
            for result in self.comparison.results
        ]
        return pl.DataFrame(rows)

    def write_scores(self, path: Path) -> None:
        content = io.BytesIO()
        self.scores.write_parquet(content)
        write_atomically(path, content.getvalue())


def backtest(
    store: Store,
    settings: Settings,
    *,
    start: datetime | None = None,
    end: datetime | None = None,
    step_days: int = 7,
    retrain_days: int = 91,
    rankers: Sequence[str] = USUAL_RANKERS,
    executor: Executor | None = None,
) -> Backtest:
    history, training = load_history(store, settings, now()), settings.training
    dates = backtest_dates(history, training, start, end, step_days)
    # `default` means whatever `train` would use.
    actual = {name: training.ranker if name == "default" else name for name in (*rankers, "count")}
    scored = walk_forward(
        history, training, dates, list(dict.fromkeys(actual.values())), retrain_days, executor=executor
    )
    scores = pl.concat(scored.filter(ranker=used).with_columns(ranker=pl.lit(name)) for name, used in actual.items())
    asked_for = scores.filter(pl.col("ranker").is_in(list(rankers)))
    return Backtest(compare(scores, training.horizon_days), asked_for, history.simulated)
