"""Backtesting rankers on the store's history."""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta

from hearank.core import DAY, now
from hearank.core.executors import Executor
from hearank.domain.hazard import horizon_in_days
from hearank.evaluation.backtest import Backtest, backtest_dates, compare_rankers
from hearank.evaluation.comparison import CONFIGURED
from hearank.history.loading import load_history
from hearank.settings import Settings
from hearank.store import Store

USUAL_RANKERS = (CONFIGURED, "mlp", "lightgbm", "cox", "count")


def backtest(
    store: Store,
    settings: Settings,
    *,
    start: datetime | None = None,
    end: datetime | None = None,
    step_days: int = 7,
    step: timedelta | None = None,
    horizon: timedelta | None = None,
    retrain_days: int = 91,
    rankers: Sequence[str] = USUAL_RANKERS,
    executor: Executor | None = None,
) -> Backtest:
    """Lists are `step` apart, or else `step_days`."""
    over_days = None if horizon is None else horizon_in_days(horizon)
    history, training = load_history(store, settings, now()), settings.training
    judged = training.with_values(horizon_days=math.ceil(over_days or training.horizon_days))
    dates = backtest_dates(history, judged, start, end, step_days * DAY if step is None else step)
    return compare_rankers(history, training, dates, rankers, retrain_days, executor, over_days)
