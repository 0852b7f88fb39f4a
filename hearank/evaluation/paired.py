"""Rankings judged on the same dates, and on the same draws of them, so that a difference is not lost in their noise."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from statistics import median_low
from typing import Self

import numpy as np
import polars as pl

from hearank.core import DAY, NotEnoughDataError
from hearank.core.arrays import Floats
from hearank.evaluation.intervals import Bootstrap, Estimate
from hearank.evaluation.metrics import failure_grain, pooled, ratio_terms


@dataclass(frozen=True)
class Paired:
    dates: list[datetime]
    by_date: dict[str, pl.DataFrame]  # for each variant
    bootstrap: Bootstrap  # over the days that have a date, since lists of one day are drawn together
    for_differences: Bootstrap
    lists_a_horizon: float

    @classmethod
    def of(cls, by_date: Mapping[str, pl.DataFrame], horizon_days: float, alike_days: int = 0) -> Self:
        """From each variant's `metrics_by_date`. Only dates on which every variant could be judged count.

        Failures come in bursts, so lists within `alike_days` of each other are alike however short their horizon.
        """
        judged = [set(part["as_of"]) for part in by_date.values()]
        if not (dates := sorted(set.intersection(*judged)) if judged else []):
            raise NotEnoughDataError(
                "On none of these dates did some hosts fail and others not, so there is nothing to judge. "
                "Choose other dates, or import more history."
            )
        days = sorted({date.date() for date in dates})
        step_days = max((days[-1] - days[0]) / DAY / max(len(days) - 1, 1), 1)
        shared = {name: part.filter(pl.col("as_of").is_in(dates)).sort("as_of") for name, part in by_date.items()}
        usual_step = median_low([later - earlier for earlier, later in pairwise(dates)] or [DAY])
        reach = max(horizon_days, alike_days)
        alone, paired = (Bootstrap.over(len(days), step_days, reach, paired=kind) for kind in (False, True))
        return cls(dates, shared, alone, paired, max(1, horizon_days * DAY / usual_step))

    def figure(self, variant: str, metric: str) -> Estimate:
        by_date, most = self.by_date[variant], math.inf if metric == "lift" else 1
        grain = failure_grain(by_date, metric, self.lists_a_horizon)
        return self.bootstrap.ratio(*_daily_terms(by_date, metric), grain).within(0, most)

    def difference(self, variant: str, reference: str, metric: str) -> Estimate:
        ours, theirs = self.by_date[variant], self.by_date[reference]
        drawn = [self.for_differences.drawn_ratios(*_daily_terms(side, metric)) for side in (ours, theirs)]
        grain = failure_grain(ours, metric, self.lists_a_horizon) / ratio_terms(ours, metric)[1].sum()
        lead = pooled(ours, metric) - pooled(theirs, metric)
        return self.for_differences.estimate(lead, drawn[0] - drawn[1], grain)

    def against_best(self, variant: str, rivals: Iterable[str], metric: str) -> tuple[str, Estimate]:
        """The best of the rivals, or the first of equals, and the variant's lead over it."""
        best = max(rivals, key=lambda rival: pooled(self.by_date[rival], metric))
        return best, self.difference(variant, best, metric).within(-1, 1)


def _daily_terms(by_date: pl.DataFrame, metric: str) -> tuple[Floats, Floats]:
    day, (parts, wholes) = by_date["as_of"].dt.date().rle_id().to_numpy(), ratio_terms(by_date, metric)
    return np.bincount(day, parts).astype(float), np.bincount(day, wholes).astype(float)


def standing(lead: Estimate) -> str:
    """What a ranking does to a rival over which it has this lead."""
    return {1: "beats", 0: "can't be told apart from", -1: "trails"}[lead.side_of(0)]
