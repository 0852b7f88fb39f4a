"""What a backtest's scores amount to: each ranker's figures with intervals, and how it stands against the baselines."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import polars as pl

from hearank.core.errors import NotEnoughDataError
from hearank.core.times import DAY
from hearank.evaluation.calibration import calibration_by_decile, calibration_summary
from hearank.evaluation.intervals import Bootstrap, Estimate
from hearank.evaluation.metrics import METRICS, metrics_by_date, pool_dates

HEADLINE = {"auc": "AUC", "ndcg@5": "NDCG@5", "hit@5%": "hit@5%"}


@dataclass(frozen=True)
class RankerResult:
    ranker: str
    metrics: dict[str, Estimate]
    versus: dict[str, str]  # for each metric, the best of the other baselines
    differences: dict[str, Estimate]  # from that baseline, paired by date
    calibration: dict[str, float]
    deciles: list[dict[str, Any]]

    def verdict(self) -> str:
        if self.metrics["auc"].low is None:
            return f"{self.ranker}: too few dates to tell it from chance or from another ranker."
        if self.metrics["auc"].side_of(0.5) <= 0:
            return f"{self.ranker}: no better than chance, as far as its AUC can tell."
        findings: dict[str, list[str]] = {}
        for metric, label in HEADLINE.items():
            if metric in self.differences:
                verb = ("trails", "can't be told apart from", "beats")[self.differences[metric].side_of(0) + 1]
                findings.setdefault(f"{verb} {self.versus[metric]}", []).append(label)
        clauses = [f"{finding} on {', '.join(labels)}" for finding, labels in findings.items()]
        return f"{self.ranker}: {'; '.join(clauses) or 'better than chance'}."


@dataclass(frozen=True)
class Comparison:
    first: datetime
    last: datetime
    dates: int  # that could be judged: some hosts failed, and not all
    horizon_days: int
    results: list[RankerResult]  # best AUC first

    def __getitem__(self, ranker: str) -> RankerResult:
        return {result.ranker: result for result in self.results}[ranker]


def compare(scores: pl.DataFrame, horizon_days: int) -> Comparison:
    """Judge the rows of `walk_forward`. Every ranker but `default` counts as a baseline."""
    rows = {str(name): part for (name,), part in scores.group_by("ranker", maintain_order=True)}
    by_date = {name: metrics_by_date(part) for name, part in rows.items()}
    dates = next((judged["as_of"].to_list() for judged in by_date.values()), [])
    if not dates:
        raise NotEnoughDataError(
            "On none of these dates did some hosts fail and others not, so there is nothing to judge. "
            "Choose other dates, or import more history."
        )
    step_days = (dates[-1] - dates[0]) / DAY / (len(dates) - 1) if len(dates) > 1 else 1
    bootstrap = Bootstrap.over(len(dates), step_days, horizon_days)
    values = {name: {k: float(v) for k, v in pool_dates(judged).items()} for name, judged in by_date.items()}
    drawn = {name: pool_dates(judged, bootstrap.draws) for name, judged in by_date.items()}

    def result(name: str) -> RankerResult:
        rivals = [other for other in rows if other not in (name, "default")]
        versus = {metric: max((values[other][metric], other) for other in rivals)[1] for metric in METRICS if rivals}
        return RankerResult(
            ranker=name,
            metrics={metric: bootstrap.estimate(values[name][metric], drawn[name][metric]) for metric in METRICS},
            versus=versus,
            differences={
                metric: bootstrap.estimate(
                    values[name][metric] - values[rival][metric], drawn[name][metric] - drawn[rival][metric], least=-1
                )
                for metric, rival in versus.items()
            },
            calibration=calibration_summary(rows[name]),
            deciles=calibration_by_decile(rows[name]).to_dicts(),
        )

    results = sorted(map(result, rows), key=lambda result: -result.metrics["auc"].value)
    return Comparison(dates[0], dates[-1], len(dates), horizon_days, results)
