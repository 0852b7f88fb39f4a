"""The backtest: rankers compared on past dates, each knowing only what came before."""

import io
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import polars as pl

from hearank.core import InputError, NotEnoughDataError, Subject, count_of, format_duration, warn, write_atomically
from hearank.core.display import Displayed
from hearank.core.executors import Executor
from hearank.evaluation.comparison import CONFIGURED, Comparison, compare
from hearank.evaluation.walk_forward import walk_forward
from hearank.evaluation.warned import failures_to_warn_of
from hearank.features.index import Index
from hearank.features.training import training_dates
from hearank.history.fleet import History
from hearank.history.observation.gaps import covered_until
from hearank.settings.ranking import TrainingSettings

log = logging.getLogger(__name__)
_MAX_LISTS = 100_000
_MAX_SCORES = 60_000_000  # all are held in memory
_FEWER = "Give a longer --step, or a shorter span with --from and --to"


@dataclass(frozen=True)
class Backtest(Displayed):
    comparison: Comparison  # always with `count` in it
    scores: pl.DataFrame = field(repr=False)  # of the rankers asked for
    simulated: bool

    _rows = "table"

    @property
    def table(self) -> pl.DataFrame:
        """A row a ranker, best AUC first: each metric with its 95% interval, and its calibration."""
        return pl.DataFrame(result.record() for result in self.comparison.results)

    def _displayed(self) -> dict[str, Any]:
        return {
            "simulated": self.simulated,
            "rankers": self.table.select("ranker", pl.selectors.starts_with("auc", "hit@5%")),
        }

    def document(self) -> dict[str, Any]:
        rankers = [result.document() for result in self.comparison.results]
        header = {name: value for name, value in vars(self.comparison).items() if name != "results"}
        return header | {"simulated": self.simulated, "rankers": rankers}

    def write_scores(self, path: Path) -> None:
        content = io.BytesIO()
        self.scores.write_parquet(content)
        write_atomically(path, content.getvalue())


def compare_rankers(
    history: History,
    settings: TrainingSettings,
    dates: Sequence[datetime],
    rankers: Sequence[str],
    retrain_days: int,
    executor: Executor | None = None,
    over_days: float | None = None,
) -> Backtest:
    """With `over_days`, the lists are ranked and judged for that horizon, as `top --horizon` would give them."""
    meant = {name: ranker_meant(name, settings) for name in (*rankers, "count")}
    some = dates[:: len(dates) // 10 + 1]
    hosts = Index.of(history).in_service(some).height // len(some)
    if (rows := hosts * len(dates) * len(meant)) > _MAX_SCORES:
        raise InputError(
            f"{count_of(len(dates), 'list')} of {count_of(hosts, 'host')} by {count_of(len(meant), 'ranker')} make "
            f"{rows:,} scores, and a backtest holds at most {_MAX_SCORES:,}. {_FEWER}, or fewer --rankers."
        )
    scored = walk_forward(
        history, settings, dates, list(dict.fromkeys(meant.values())), retrain_days, executor, over_days
    )
    scores = {name: scored.filter(ranker=ranker).with_columns(ranker=pl.lit(name)) for name, ranker in meant.items()}
    del scored
    failures = failures_to_warn_of(history, dates[0], dates[-1], settings.target)
    comparison = compare(
        pl.concat(scores.values()), over_days or settings.horizon_days, failures, settings.horizon_days
    )
    return Backtest(comparison, pl.concat(scores[name] for name in dict.fromkeys(rankers)), history.simulated)


def ranker_meant(name: str, settings: TrainingSettings) -> str:
    """The ranker that a name given to a backtest or a replay stands for."""
    meant = settings.ranker if name == CONFIGURED else name
    if meant != name:
        log.info("Here `%s` stands for %s, which training.ranker names.", name, meant)
    return meant


def backtest_dates(
    history: History, settings: TrainingSettings, start: datetime | None, end: datetime | None, step: timedelta
) -> list[datetime]:
    """As-of times from `start` to `end`. By default, the later half of those whose horizon is on record."""
    if step <= timedelta(0) or step.microseconds:
        raise InputError("The step must be a whole number of seconds, and over 0. Give one such as 1h or 7d.")
    judged = training_dates(history, settings.model_copy(update={"query_step_days": 1}))
    if not judged:
        raise NotEnoughDataError(
            f"A backtest needs over {count_of(settings.horizon_days, 'day')} of history after the first failure. "
            "Import or ingest more."
        )
    horizon, stops = timedelta(days=settings.horizon_days), covered_until(history)
    last = stops - horizon
    if end and end > last:
        warn(
            "record.stops",
            Subject("fleet"),
            f"The record is known to run only to {stops.date()}, so dates after {last.date()} are left out.",
            "If the imported files reach further, say so with --covers-until.",
        )
    end = min(end or last, last)
    start = start or judged[0] + timedelta(days=(end - judged[0]).days // 2)
    if start > end:
        raise NotEnoughDataError(
            f"No date from {start.date()} to {end.date()} can be judged. "
            f"Choose --from and --to between {judged[0].date()} and {last.date()}."
        )
    if (lists := (end - start) // step + 1) > _MAX_LISTS:
        raise InputError(
            f"A step of {format_duration(step)} makes {lists:,} lists from {start.date()} to {end.date()}, "
            f"and a backtest makes at most {_MAX_LISTS:,}. {_FEWER}."
        )
    return [start + number * step for number in range(lists)]
