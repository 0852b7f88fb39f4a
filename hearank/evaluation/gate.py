"""Whether a new model may be served, judged on recent dates that its weights have not seen."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from hearank.core import count_of
from hearank.evaluation.calibration import calibration_summary
from hearank.evaluation.metrics import summarise
from hearank.modelling.model import MIN_FAILURES, Model, TrainingSet

_ONE_SIDED_95 = 1.645
_NEGLIGIBLE_AUC = 0.005
_MIN_HOSTS = 5
_RIVALS = {"count": "the failure count", "current": "the recipe in service"}


@dataclass(frozen=True)
class Lead:
    """One model's AUC less another's."""

    auc: float
    error: float

    @property
    def is_loss(self) -> bool:
        return self.auc < -max(_ONE_SIDED_95 * self.error, _NEGLIGIBLE_AUC)

    @property
    def is_win(self) -> bool:
        return self.auc > _ONE_SIDED_95 * self.error


def judge(predicted: Mapping[str, pl.DataFrame]) -> tuple[bool, str]:
    """Whether `model` is accepted, and why, from its predictions of the held-out rows and those of its rivals."""
    leads = {
        rival: lead
        for role, rival in _RIVALS.items()
        if role in predicted and (lead := lead_over(predicted["model"], predicted[role]))
    }
    if not leads:
        return True, "Accepted untested: too few recent failures to judge by."
    accepted = not any(lead.is_loss for lead in leads.values())
    margins = [f"{lead.auc:+.3f} (standard error {lead.error:.3f}) against {rival}" for rival, lead in leads.items()]
    return accepted, f"{'Accepted' if accepted else 'Rejected'}: on held-out dates its AUC is {', and '.join(margins)}."


def caveats(model: Model, predicted: pl.DataFrame, training: TrainingSet, wanted: str) -> list[str]:
    """What the readers of a model's lists must know, where the ranker `wanted` was to be trained."""
    if model.name != wanted:
        return [
            f"Too little history to learn from: about {count_of(training.failures, 'usable failure')}, and "
            f"{wanted} needs {MIN_FAILURES} among healthy hosts. This list rests on priors, recent incidents "
            "and cohorts' rates, so take its probabilities as rough."
        ]
    if (lead := lead_over(predicted, predicted.with_columns(score=0.0))) and not lead.is_win:
        return ["On the most recent weeks before training, this model could not be told apart from chance."]
    return []


def quality(predicted: pl.DataFrame) -> dict[str, float]:
    ranking = summarise(predicted)
    return ranking | calibration_summary(predicted) if ranking else {}


def lead_over(ours: pl.DataFrame, theirs: pl.DataFrame) -> Lead | None:
    """Compare two scorings of the same rows. None if too few hosts failed to tell.

    Each failure is credited with the share of healthy hosts that it outranked. The error treats hosts as the
    independent units, since a host's rows on neighbouring dates tell of the same failure.
    """
    paired = ours.select("host", "failed", gain=_outranked(ours) - _outranked(theirs))
    by_host = (
        paired.filter("failed", pl.col("gain").is_finite()).group_by("host").agg(pl.sum("gain"), pl.len()).sort("host")
    )
    if by_host.height < _MIN_HOSTS:
        return None
    gain, rows = by_host["gain"].to_numpy(), by_host["len"].to_numpy()
    mean = gain.sum() / rows.sum()
    spread = ((gain - mean * rows) ** 2).sum() * len(gain) / (len(gain) - 1)
    return Lead(float(mean), math.sqrt(spread) / int(rows.sum()))


def _outranked(rows: pl.DataFrame) -> pl.Series:
    healthy = pl.when("failed").then(0.0).otherwise("weight")
    ties = rows.group_by("as_of", "score").agg(healthy=healthy.sum()).sort("as_of", "score")
    share = ((pl.col("healthy").cum_sum() - pl.col("healthy") / 2) / pl.sum("healthy")).over("as_of")
    shares = ties.with_columns(share=share)
    return rows.select("as_of", "score").join(shares, on=["as_of", "score"], maintain_order="left")["share"]
