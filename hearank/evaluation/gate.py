"""Whether a new model may be served, judged on recent dates that its weights have not seen."""

import math
from dataclasses import dataclass

import polars as pl

from hearank.evaluation.calibration import calibration_summary
from hearank.evaluation.metrics import summarise

_ONE_SIDED_95 = 1.645
_NEGLIGIBLE_AUC = 0.005
_MIN_HOSTS = 5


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


def quality(predicted: pl.DataFrame) -> dict[str, float]:
    ranking = summarise(predicted)
    return ranking and ranking | calibration_summary(predicted)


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
    healthy = pl.col("weight") * ~pl.col("failed")
    ties = rows.group_by("as_of", "score").agg(healthy=healthy.sum()).sort("as_of", "score")
    share = ((pl.col("healthy").cum_sum() - pl.col("healthy") / 2) / pl.sum("healthy")).over("as_of")
    shares = ties.with_columns(share=share)
    return rows.select("as_of", "score").join(shares, on=["as_of", "score"], maintain_order="left")["share"]
