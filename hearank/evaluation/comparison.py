"""What a backtest's scores amount to: each ranker's figures with intervals, and how it stands against the baselines."""

from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

import polars as pl

from hearank.core import Subject, count_of, warn
from hearank.evaluation.calibration import calibration_by_decile, calibration_summary
from hearank.evaluation.intervals import Estimate, flatten
from hearank.evaluation.metrics import HEADLINE, METRICS, metrics_by_date
from hearank.evaluation.outcomes import WHY_LEFT_OUT, weigh_observed
from hearank.evaluation.paired import Paired, standing
from hearank.evaluation.warned import WARNED, places_in, warned_shares

# In a backtest or a replay this name stands for the ranker that `training.ranker` names, which may be another.
CONFIGURED = "default"


@dataclass(frozen=True)
class RankerResult:
    ranker: str
    metrics: dict[str, Estimate]  # with the warned shares, if any failure came between the first list and the last
    versus: dict[str, str]  # for each metric, the best of the other baselines
    differences: dict[str, Estimate]  # from that baseline, paired by date
    calibration: dict[str, float]
    deciles: list[dict[str, Any]]

    def record(self) -> dict[str, Any]:
        """The dates' values come first, then their intervals, and then the warned shares."""
        values = {name: self.metrics[name].value for name in METRICS}
        record = {"ranker": self.ranker} | values | self.calibration | flatten(self.metrics)
        return record | {name + end: record.get(name + end) for name in WARNED for end in ("", "_low", "_high")}

    def document(self) -> dict[str, Any]:
        details = {name: asdict(self)[name] for name in ("versus", "differences", "deciles")}
        return self.record() | {"verdict": self.verdict()} | details

    def verdict(self) -> str:
        if self.metrics["auc"].low is None:
            return f"{self.ranker}: too few dates to tell it from chance or from another ranker."
        if self.metrics["auc"].side_of(0.5) <= 0:
            return f"{self.ranker}: no better than chance, as far as its AUC can tell."
        findings: dict[str, list[str]] = {}
        for metric, label in HEADLINE.items():
            if metric in self.differences:
                findings.setdefault(f"{standing(self.differences[metric])} {self.versus[metric]}", []).append(label)
        clauses = [f"{finding} on {', '.join(labels)}" for finding, labels in findings.items()]
        return f"{self.ranker}: {'; '.join(clauses) or 'better than chance'}."


@dataclass(frozen=True)
class Comparison:
    first: datetime
    last: datetime
    dates: int  # that could be judged: some hosts failed, and not all
    horizon_days: float
    results: list[RankerResult]  # best AUC first
    unobserved_dates: int  # left out
    failures: int = 0  # that the warned shares are of

    def __getitem__(self, ranker: str) -> RankerResult:
        return {result.ranker: result for result in self.results}[ranker]


def compare(
    scores: pl.DataFrame, horizon_days: float, failures: pl.DataFrame | None = None, alike_days: int = 0
) -> Comparison:
    """Judge the rows of `walk_forward`. Every ranker but the configured one counts as a baseline.

    The warned shares need the `failures_to_warn_of` from the first list to the last.
    """
    times = scores["as_of"].unique().sort()
    by_date, calibration, deciles, places, observed = {}, {}, {}, {}, 0
    for name in scores["ranker"].unique(maintain_order=True):  # one at a time, to spare memory
        lists = scores.filter(ranker=name).drop("ranker")
        rows = weigh_observed(lists.drop("host", strict=False))
        observed = max(observed, rows["as_of"].n_unique())
        by_date[name] = metrics_by_date(rows)
        calibration[name], deciles[name] = calibration_summary(rows), calibration_by_decile(rows).to_dicts()
        if failures is not None:
            places[name] = places_in(lists, failures)
    unobserved = len(times) - observed
    if unobserved:
        warn(
            "backtest.dates-left-out",
            Subject("fleet"),
            f"Left out: {count_of(unobserved, 'date')} after which {WHY_LEFT_OUT}.",
        )
    paired = Paired.of(by_date, horizon_days, alike_days)
    judges = dict.fromkeys(METRICS, paired)
    if warned := warned_shares(places, times[0], times[-1], max(horizon_days, alike_days)):
        judges |= dict.fromkeys(WARNED, warned)

    def result(name: str) -> RankerResult:
        rivals = sorted(by_date.keys() - {name, CONFIGURED}, reverse=True)
        leads = {metric: judge.against_best(name, rivals, metric) for metric, judge in judges.items() if rivals}
        return RankerResult(
            ranker=name,
            metrics={metric: judge.figure(name, metric) for metric, judge in judges.items()},
            versus={metric: rival for metric, (rival, _) in leads.items()},
            differences={metric: lead for metric, (_, lead) in leads.items()},
            calibration=calibration[name],
            deciles=deciles[name],
        )

    results = sorted(map(result, by_date), key=lambda result: -result.metrics["auc"].value)
    dates, counted = paired.dates, 0 if failures is None else failures.height
    return Comparison(dates[0], dates[-1], len(dates), horizon_days, results, unobserved, counted)
