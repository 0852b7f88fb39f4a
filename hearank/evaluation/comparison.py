"""What a backtest's scores amount to: each ranker's figures with intervals, and how it stands against the baselines."""

import logging
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

import polars as pl

from hearank.core import count_of
from hearank.evaluation.calibration import calibration_by_decile, calibration_summary
from hearank.evaluation.intervals import Estimate, flatten
from hearank.evaluation.metrics import HEADLINE, METRICS, metrics_by_date
from hearank.evaluation.outcomes import WHY_LEFT_OUT, weigh_observed
from hearank.evaluation.paired import Paired, standing

log = logging.getLogger(__name__)
# In a backtest or a replay this name stands for the ranker that `training.ranker` names, which may be another.
CONFIGURED = "default"


@dataclass(frozen=True)
class RankerResult:
    ranker: str
    metrics: dict[str, Estimate]
    versus: dict[str, str]  # for each metric, the best of the other baselines
    differences: dict[str, Estimate]  # from that baseline, paired by date
    calibration: dict[str, float]
    deciles: list[dict[str, Any]]

    def record(self) -> dict[str, Any]:
        """The values come first, and their intervals last."""
        values = {name: figure.value for name, figure in self.metrics.items()}
        return {"ranker": self.ranker} | values | self.calibration | flatten(self.metrics)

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
    horizon_days: int
    results: list[RankerResult]  # best AUC first
    unobserved_dates: int  # left out

    def __getitem__(self, ranker: str) -> RankerResult:
        return {result.ranker: result for result in self.results}[ranker]


def compare(scores: pl.DataFrame, horizon_days: int) -> Comparison:
    """Judge the rows of `walk_forward`. Every ranker but the configured one counts as a baseline."""
    rows = {str(name): weigh_observed(part) for (name,), part in scores.group_by("ranker", maintain_order=True)}
    unobserved = scores["as_of"].n_unique() - max((part["as_of"].n_unique() for part in rows.values()), default=0)
    if unobserved:
        log.warning("Left out: %s after which %s.", count_of(unobserved, "date"), WHY_LEFT_OUT)
    paired = Paired.of({name: metrics_by_date(part) for name, part in rows.items()}, horizon_days)

    def result(name: str) -> RankerResult:
        rivals = sorted(rows.keys() - {name, CONFIGURED}, reverse=True)
        leads = {metric: paired.against_best(name, rivals, metric) for metric in METRICS if rivals}
        return RankerResult(
            ranker=name,
            metrics={metric: paired.figure(name, metric) for metric in METRICS},
            versus={metric: rival for metric, (rival, _) in leads.items()},
            differences={metric: lead for metric, (_, lead) in leads.items()},
            calibration=calibration_summary(rows[name]),
            deciles=calibration_by_decile(rows[name]).to_dicts(),
        )

    results = sorted(map(result, rows), key=lambda result: -result.metrics["auc"].value)
    return Comparison(paired.dates[0], paired.dates[-1], len(paired.dates), horizon_days, results, unobserved)
