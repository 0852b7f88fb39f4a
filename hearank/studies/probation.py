"""What it buys to keep a host that is back from a failure away from important jobs, and what it costs."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from hearank.core import DAY, DAY_SECONDS, HOUR, NotEnoughDataError, count_of, format_duration
from hearank.core.arrays import Floats
from hearank.evaluation.intervals import Bootstrap
from hearank.features.exposure import Service
from hearank.features.index import KEY, LAST, NOW, Index
from hearank.features.labels import add_labels
from hearank.features.returns import BACK, return_queries, running_again
from hearank.features.table import add_features
from hearank.history.observation.gaps import record_end, record_start
from hearank.model.fitting import TrainingSet, fit_model, groups_for
from hearank.model.probation import days_to_fade
from hearank.studies.chance import sure_side
from hearank.studies.figure import Panel
from hearank.studies.question import Question
from hearank.studies.result import Study, Table
from hearank.studies.trials import quick_settings

_SET_TIMES = (HOUR, 6 * HOUR, DAY, 3 * DAY, 7 * DAY, 14 * DAY, 30 * DAY)
_CONFIGURED = "as configured"
_LEAST_FAILURES = 20
_SURVEYS = 50  # times at which cohorts' rates are worked out


@dataclass(frozen=True)
class _Record:
    """Times are in days from the start of the study."""

    back: Floats  # of each return
    lasted: Floats  # until the host's next failure, or the end of the study
    relapsed: pl.Series
    failures: Floats  # on each day
    up_days: float  # of all hosts

    def bought_by(self, name: str, length: Floats | float) -> dict[str, Any]:
        days = len(self.failures)
        caught = (self.back + self.lasted)[self.relapsed.to_numpy() & (self.lasted < length)]
        covered = np.bincount(caught.astype(int).clip(0, days - 1), minlength=days).astype(float)
        share = Bootstrap.over(days, 1, 7).ratio(covered, self.failures).within(0, 1)
        held = float(np.minimum(self.lasted, length).sum() / self.up_days)
        lift = share.value / held if held else None
        return {"probation": name, "failures_covered": share, "capacity_held": held, "lift": lift}


def study(question: Question) -> Study:
    question.require_inventory()
    question.incidents()
    first, last = record_start(question.history) or question.history.as_of, record_end(question.history)
    start, end = max(question.start or first, first), min(question.end or last, last)
    index = Index.of(question.history.until(end))
    # A host that has flapped would be most of the relapses.
    steady = ~KEY.is_in(index.keyed(index.history.failures.filter("flapping"))["key"].implode())
    is_new = (pl.col("time") >= running_again(index).shift()).fill_null(True) & ~pl.col("follows_up")
    failed = index.failures.events.filter(is_new, steady, pl.col("time") >= start.timestamp())["time"]
    if len(failed) < _LEAST_FAILURES:
        raise NotEnoughDataError(
            f"From {start.date()} to {end.date()} there are under {_LEAST_FAILURES} failures, which is too few to "
            "study. Widen --from and --to, or import more history."
        )
    surveys = np.linspace(start.timestamp(), end.timestamp(), _SURVEYS, endpoint=False).astype(int).tolist()
    returns = return_queries(index, surveys).filter(steady)
    record = _record(index, returns, failed, start, max(*_SET_TIMES, question.probation.at_most))
    rows = [record.bought_by(format_duration(length), length / DAY) for length in _SET_TIMES]
    rows.append(record.bought_by(_CONFIGURED, _configured_days(question, index, returns, len(failed) / record.up_days)))

    columns = {"probation": "", "failures_covered": ".1%", "capacity_held": ".3%", "lift": ".1f"}
    series = {"failures covered": "failures_covered", "capacity held": "capacity_held"}
    notes = [
        f"From {start.date()} to {end.date()}: {count_of(len(failed), 'failure')}, and "
        f"{count_of(returns.height, 'return')}. Outages and hosts that have flapped are left out.",
        "A failure is covered if it came during a probation, where it would have met no important job. Capacity is the "
        "share of running time on probation, and lift is the one over the other.",
        f"`{_CONFIGURED}` follows the [probation] settings, by a model that was fitted to this same record.",
    ]
    tables, panels = (
        [Table("By length", rows, columns)],
        [Panel.of("By length", rows, "probation", series, percent=True)],
    )
    return Study("What probation buys", _finding(rows), tables, panels, notes)


def _record(index: Index, returns: pl.DataFrame, failed: pl.Series, start: datetime, longest: timedelta) -> _Record:
    since, until = start.timestamp() / DAY_SECONDS, index.history.as_of.timestamp() / DAY_SECONDS
    labelled = add_labels(index, returns, math.ceil(longest / DAY))
    back, ended = labelled.select(
        back=index.failures.value(BACK, LAST) / DAY_SECONDS,
        ended=(NOW / DAY_SECONDS + pl.col("days")).clip(None, until),
    )
    days = (failed.to_numpy() / DAY_SECONDS - since).astype(int)
    return _Record(
        back=back.to_numpy() - since,
        lasted=(ended - back).to_numpy(),
        relapsed=labelled["failed"],
        failures=np.bincount(days, minlength=math.ceil(until - since)).astype(float),
        up_days=Service.of(index).up_days(since, until),
    )


def _configured_days(question: Question, index: Index, returns: pl.DataFrame, daily_rate: float) -> Floats:
    settings, rule = quick_settings(question), question.probation
    training = TrainingSet.build(index.history, settings, groups_for([settings.ranker], settings))
    model = fit_model(settings.ranker, training, settings)
    rows = model.predict(add_features(index, returns, model.spec))
    days = days_to_fade(rows.with_columns(model.fading_shares(rows)), settings.horizon_days, daily_rate, rule)
    return days.clip(rule.at_least / DAY, rule.at_most / DAY)


def _finding(rows: list[dict[str, Any]]) -> str:
    *set_times, configured = rows
    if not any(sure_side(row["failures_covered"], row["capacity_held"], len(set_times)) > 0 for row in set_times):
        return "Hosts that are back from a failure can't be told from the others here, so probation may buy nothing."
    first_day = set_times[_SET_TIMES.index(DAY)]
    return f"As configured, probation covers {_trade(configured)}. One day alone covers {_trade(first_day)}."


def _trade(row: dict[str, Any]) -> str:
    return f"{row['failures_covered'].value:.1%} of failures for {100 * row['capacity_held']:.2g}% of capacity"
