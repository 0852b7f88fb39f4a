"""95% intervals for figures over dates, by a block bootstrap.

Neighbouring dates share failures, since their horizons overlap, so dates are drawn in runs and never singly.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from scipy.special import ndtri, stdtrit

from hearank.core.arrays import Floats, Integers

_DRAWS = 2000
_HORIZONS_A_BLOCK = 3
# No draw holds a kind of failure that the dates happened to lack, so rare ones seem certain: none in 20 would be
# "0% to 0%". The variance of this many more is added, which is about how many a count of none leaves room for.
_UNSEEN_FAILURES = 3


@dataclass(frozen=True)
class Estimate:
    value: Annotated[float, "The figure."]
    low: Annotated[float | None, "The lower end of its 95% interval. Null if the record is too short for one."] = None
    high: Annotated[float | None, "The upper end."] = None

    def side_of(self, reference: float) -> int:
        """1 if surely above `reference`, -1 if surely below, and 0 if it can't be told."""
        if self.low is None or self.high is None:
            return 0
        return int(self.low > reference) - int(self.high < reference)

    def within(self, least: float, most: float) -> "Estimate":
        """With the interval cut short at what is possible."""
        if self.low is None or self.high is None:
            return self
        return Estimate(self.value, max(least, self.low), min(most, self.high))

    def __format__(self, spec: str) -> str:
        interval = "" if self.low is None else f" ({self.low:{spec}} to {self.high:{spec}})"
        return f"{self.value:{spec}}{interval}"


@dataclass(frozen=True)
class Bootstrap:
    draws: Integers  # a row of dates' positions for each draw
    blocks: float

    @classmethod
    def over(cls, dates: int, step_days: float, horizon_days: float, *, paired: bool = False) -> Self:
        """A figure follows the fleet's bad months, so its blocks grow with the record. In a difference those cancel."""
        horizons = max(_HORIZONS_A_BLOCK, 0 if paired else math.sqrt(dates * step_days / horizon_days))
        return cls.in_blocks(dates, math.ceil(round(horizons) * horizon_days / step_days))

    @classmethod
    def in_blocks(cls, dates: int, length: int) -> Self:
        starts = np.random.default_rng(0).integers(dates, size=(_DRAWS, math.ceil(dates / length), 1))
        return cls((starts + np.arange(length)).reshape(_DRAWS, -1)[:, :dates] % dates, dates / length)

    def estimate(self, value: float, drawn: Floats, grain: float = 0) -> Estimate:
        """`grain` is how far one failure moves the value."""
        if self.blocks < 2:
            return Estimate(value)
        # Percentiles of the draws are too narrow with few blocks, so their spread is widened by Student's t.
        by_dates = stdtrit(self.blocks - 1, 0.975) * drawn.std() * math.sqrt(self.blocks / (self.blocks - 1))
        margin = math.hypot(by_dates, ndtri(0.975) * grain * math.sqrt(_UNSEEN_FAILURES))
        return Estimate(value, value - margin, value + margin)

    def ratio(self, parts: Floats, wholes: Floats, grain: float = 1) -> Estimate:
        """The sum of the dates' `parts` over that of their `wholes`, which must not all be 0.

        `grain` is how much one failure adds to the parts, over all the dates.
        """
        whole = float(wholes.sum())
        return self.estimate(float(parts.sum() / whole), self.drawn_ratios(parts, wholes), grain / whole)

    def drawn_ratios(self, parts: Floats, wholes: Floats) -> Floats:
        part, whole = parts[self.draws].sum(axis=1), wholes[self.draws].sum(axis=1)
        return np.asarray(part[whole > 0] / whole[whole > 0])


def flatten(row: Mapping[str, Any]) -> dict[str, Any]:
    """For JSON and CSV: an estimate `x` becomes `x`, `x_low` and `x_high`."""
    flat = {}
    for name, value in row.items():
        flat[name] = value
        if isinstance(value, Estimate):
            flat |= {name: value.value, f"{name}_low": value.low, f"{name}_high": value.high}
    return flat
