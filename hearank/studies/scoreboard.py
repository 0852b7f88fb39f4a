"""The results of trials, paired by date: each variant's figures, and its difference from another's."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hearank.core.errors import NotEnoughDataError
from hearank.core.times import DAY
from hearank.domain.capture import Floats
from hearank.evaluation.comparison import HEADLINE
from hearank.evaluation.intervals import Bootstrap, Estimate
from hearank.evaluation.metrics import pool_dates
from hearank.studies.chance import sure_side
from hearank.studies.figure import Panel
from hearank.studies.result import Table
from hearank.studies.trials import COUNTING

TOO_FEW_DATES = "The dates are too few to tell any difference from chance: give an earlier --from, or wait for more."
_NEGLIGIBLE = 0.005

Pairs = Mapping[str, str]  # for each variant, the one that it is compared with


@dataclass(frozen=True)
class Change:
    variant: str
    metric: str
    by: Estimate

    def __str__(self) -> str:
        return f"{abs(self.by.value):.3f} in {HEADLINE[self.metric]}"


@dataclass(frozen=True)
class Scoreboard:
    values: dict[str, dict[str, Floats]]  # by variant and metric
    drawn: dict[str, dict[str, Floats]]
    bootstrap: Bootstrap

    @classmethod
    def of(cls, judged: pl.DataFrame, horizon_days: int) -> Self:
        """Only dates on which every variant could be judged count."""
        paired = judged.filter(pl.len().over("as_of") == pl.col("variant").n_unique()).sort("as_of")
        dates = paired["as_of"].unique(maintain_order=True)
        if dates.is_empty():
            raise NotEnoughDataError(
                "No date has both hosts that failed and hosts that did not. Choose other dates, or import more history."
            )
        step_days = (dates[-1] - dates[0]) / DAY / (len(dates) - 1) if len(dates) > 1 else 1
        bootstrap = Bootstrap.over(len(dates), step_days, horizon_days)
        parts = {str(name): part for (name,), part in paired.group_by("variant")}
        return cls(
            {name: _pooled(part, np.arange(len(dates))) for name, part in parts.items()},
            {name: _pooled(part, bootstrap.draws) for name, part in parts.items()},
            bootstrap,
        )

    @property
    def has_intervals(self) -> bool:
        return self.figure(next(iter(self.values)), "auc").low is not None

    def figure(self, variant: str, metric: str) -> Estimate:
        most = np.inf if metric == "lift" else 1
        return self.bootstrap.estimate(float(self.values[variant][metric]), self.drawn[variant][metric], most=most)

    def difference(self, variant: str, reference: str, metric: str) -> Estimate:
        value, drawn = (side[variant][metric] - side[reference][metric] for side in (self.values, self.drawn))
        return self.bootstrap.estimate(float(value), drawn, -np.inf, np.inf)

    def changes(self, pairs: Pairs) -> tuple[list[Change], list[Change]]:
        """The gains and the losses that are neither negligible nor chance, the largest first."""
        every = [Change(pair[0], key, self.difference(*pair, key)) for pair in pairs.items() for key in HEADLINE]
        every.sort(key=lambda change: -abs(change.by.value))
        gains, losses = (
            [change for change in every if sure_side(change.by, 0, len(every), _NEGLIGIBLE) == side] for side in (1, -1)
        )
        return gains, losses

    def tables(self, heading: str, pairs: Pairs, against: str) -> list[Table]:
        names = dict.fromkeys([*(name for pair in pairs.items() for name in reversed(pair)), COUNTING.name])
        figures = [{heading: name} | {metric: self.figure(name, metric) for metric in HEADLINE} for name in names]
        differences = [
            {heading: pair[0]} | {metric: self.difference(*pair, metric) for metric in HEADLINE}
            for pair in pairs.items()
        ]
        return [
            Table("Quality", figures, {heading: ""} | dict.fromkeys(HEADLINE, ".3f")),
            Table(f"Against {against}", differences, {heading: ""} | dict.fromkeys(HEADLINE, "+z.3f")),
        ]

    def panels(self, pairs: Pairs, against: str) -> list[Panel]:
        return [
            Panel(
                f"{label}, against {against}",
                list(pairs),
                {label: [self.difference(*pair, metric) for pair in pairs.items()]},
                reference=0,
            )
            for metric, label in HEADLINE.items()
        ]


def _pooled(by_date: pl.DataFrame, chosen: NDArray[np.int64]) -> dict[str, Floats]:
    """The usual metrics, and lift: the failures in the top 5%, over those that as many random hosts would hold."""
    hits, by_chance = by_date["hit@5%"].to_numpy(), (by_date["failures"] * by_date["on_top"]).to_numpy()
    return pool_dates(by_date, chosen) | {"lift": hits[chosen].sum(axis=-1) / by_chance[chosen].sum(axis=-1)}
