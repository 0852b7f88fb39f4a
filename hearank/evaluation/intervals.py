"""95% intervals for figures over dates, by a block bootstrap.

Neighbouring dates share failures, since their horizons overlap, so dates are drawn in runs and never singly.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import stdtrit

from hearank.core.arrays import Floats, Integers

_DRAWS = 2000
_HORIZONS_A_BLOCK = 3


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float | None = None  # None where the dates are too few for an interval
    high: float | None = None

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
    def over(cls, dates: int, step_days: float, horizon_days: int) -> Self:
        return cls.in_blocks(dates, math.ceil(_HORIZONS_A_BLOCK * horizon_days / step_days))

    @classmethod
    def in_blocks(cls, dates: int, length: int) -> Self:
        starts = np.random.default_rng(0).integers(dates, size=(_DRAWS, math.ceil(dates / length), 1))
        return cls((starts + np.arange(length)).reshape(_DRAWS, -1)[:, :dates] % dates, dates / length)

    def estimate(self, value: float, drawn: Floats) -> Estimate:
        if self.blocks < 2:
            return Estimate(value)
        # Percentiles of the draws are too narrow with few blocks, so their spread is widened by Student's t.
        margin = float(stdtrit(self.blocks - 1, 0.975) * drawn.std() * math.sqrt(self.blocks / (self.blocks - 1)))
        return Estimate(value, value - margin, value + margin)

    def ratio(self, parts: Floats, wholes: Floats) -> Estimate:
        """The sum of the dates' `parts` over that of their `wholes`, which must not all be 0."""
        return self.estimate(float(parts.sum() / wholes.sum()), self.drawn_ratios(parts, wholes))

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
