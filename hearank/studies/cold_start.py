"""Where hosts with no record of their own rank, and where their first failure takes them."""

from typing import Any

import numpy as np
import polars as pl

from hearank.core import NotEnoughDataError
from hearank.core.arrays import Floats
from hearank.evaluation.intervals import Bootstrap, Estimate
from hearank.evaluation.outcomes import weigh_observed
from hearank.evaluation.walk_forward import walk_forward
from hearank.features.index import Index
from hearank.features.spec import FeatureSpec
from hearank.features.table import add_features
from hearank.studies.figure import Panel
from hearank.studies.question import Question
from hearank.studies.result import Study, Table
from hearank.studies.trials import Plan

_NEW_DAYS, _JUST_DAYS = 30, 7
_NEW, _CLEAN, _JUST_FAILED = "new, never failed", "older, never failed", "first failure this week"
_FAILURES = pl.col("recurrence.count")
# A host is at the first stage that fits it.
_STAGES = {
    _NEW: (_FAILURES == 0) & (pl.col("metadata.age_days") < _NEW_DAYS),
    _CLEAN: _FAILURES == 0,
    _JUST_FAILED: (_FAILURES == 1) & (pl.col("recurrence.days_since_failure") < _JUST_DAYS),
    "one earlier failure": _FAILURES == 1,
    "several failures": _FAILURES > 1,
}
_LEAST_FAILED = 5  # for an interval: resampling a handful of failures says little of their spread


def study(question: Question) -> Study:
    question.require_inventory()
    ranker, plan = question.ranker or question.settings.ranker, Plan.of(question)
    rows = _staged(question, plan, ranker)
    if not rows["failed"].any():
        raise NotEnoughDataError("No host failed after any of these dates. Choose others, or import more history.")
    parts = {stage: rows.filter(stage=stage) for stage in _STAGES}
    stages = [{"stage": stage} | _figures(part, plan) for stage, part in parts.items() if part.height]
    columns = {"stage": "", "rows": ",d", "place": ".2%", "counting_place": ".2%", "predicted": ".2%", "failed": ".2%"}
    places, risks = {ranker: "place", "counting": "counting_place"}, {"failed": "failed", "predicted": "predicted"}
    panels = [
        Panel.of("Median place, from the top of the list", stages, "stage", places, percent=True),
        Panel.of(f"Failing within {plan.settings.horizon_days} days", stages, "stage", risks, percent=True),
    ]
    tables = [Table("Stages", stages, columns | {"against_fleet": ".1f"})]
    terms = f"New means hardware under {_NEW_DAYS} days in service. Place is the median, counted from the top."
    finding = _finding({row["stage"]: row for row in stages})
    return Study("New hosts and first failures", finding, tables, panels, [plan.describe(ranker), terms])


def _staged(question: Question, plan: Plan, ranker: str) -> pl.DataFrame:
    scores = walk_forward(question.history, plan.settings, plan.dates, [ranker], plan.retrain_days, question.executor)
    index = Index.of(question.history)
    records = add_features(index, index.queries(plan.dates), FeatureSpec(("recurrence", "metadata")))
    staged = scores.join(records, on=["as_of", "host"], maintain_order="left").select(
        "as_of",
        "probability",
        "failed",
        "observed",
        stage=pl.coalesce(pl.when(fits).then(pl.lit(stage)) for stage, fits in _STAGES.items()),
        place=_place(pl.col("score")),
        counting_place=_place(_FAILURES),
    )
    fleet_rate = (pl.sum("failed") / pl.sum("weight")).over("as_of")
    return weigh_observed(staged).with_columns(usual=fleet_rate * pl.col("weight"))


def _place(score: pl.Expr) -> pl.Expr:
    return (score.rank("average", descending=True) / pl.len()).over("as_of")


def _figures(rows: pl.DataFrame, plan: Plan) -> dict[str, Any]:
    dates, horizon_days = pl.DataFrame({"as_of": plan.dates}), plan.settings.horizon_days
    bootstrap = Bootstrap.over(dates.height, plan.step_days, horizon_days)
    totals = rows.group_by("as_of").agg(pl.sum("failed", "usual", "weight"))
    by_date = dates.join(totals, on="as_of", how="left", maintain_order="left").fill_null(0)
    failed = by_date["failed"].to_numpy()

    def failures_per(amount: Floats, most: float) -> Estimate:
        if not failed.any():
            return Estimate(0.0)
        rate = bootstrap.ratio(failed, amount, max(1, horizon_days / plan.step_days)).within(0, most)
        return rate if failed.sum() >= _LEAST_FAILED else Estimate(rate.value)

    predicted = pl.col("probability").dot("weight") / pl.sum("weight")
    summary = rows.select(pl.median("place", "counting_place"), predicted=predicted).row(0, named=True)
    return {
        "rows": rows.height,
        **summary,
        "failed": failures_per(by_date["weight"].to_numpy(), 1),
        "against_fleet": failures_per(by_date["usual"].to_numpy(), np.inf),
    }


def _finding(stages: dict[str, dict[str, Any]]) -> str:
    def clause(stage: str, subject: str, absent: str) -> str:
        if stage not in stages:
            return absent
        place, ratio = stages[stage]["place"], stages[stage]["against_fleet"]
        doubt = "" if ratio.side_of(1) else ", a difference that can't be told from chance"
        if ratio.low is None:
            doubt = ", on too little evidence to rule out chance"
        return (
            f"{subject} {place:.{2 if place < 0.1 else 0}%} of the way down the list, "
            f"and fails {ratio.value:.1f} times as often as the fleet{doubt}"
        )

    new = clause(_NEW, "A new host starts", "No host was new on these dates")
    first = clause(
        _JUST_FAILED, "in the week after its first failure a host stands", "none had just had its first failure"
    )
    return f"{new}; {first}."
