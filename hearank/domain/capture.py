"""The capture curve of one ranking, from which its metrics follow. Ties get their mean over all orders."""

from dataclasses import dataclass

import numpy as np

from hearank.core.arrays import Flags, Floats
from hearank.domain.risk_list import share_of


@dataclass(frozen=True)
class CaptureCurve:
    """Going down a list: how many hosts have been passed, and how many of them failed, after each group of ties."""

    hosts: Floats
    failures: Floats

    @classmethod
    def of(cls, score: Floats, failed: Flags, weight: Floats | None = None) -> "CaptureCurve":
        """`weight` says how many hosts a row stands for, where they were sampled."""
        weight = np.ones(len(score)) if weight is None else weight
        _, tie = np.unique(-score, return_inverse=True)
        return cls(*(np.r_[0, np.bincount(tie, amount).cumsum()] for amount in (weight, weight * failed)))

    def found_within(self, depth: float | Floats) -> Floats:
        return np.asarray(np.interp(depth, self.hosts, self.failures))

    def auc(self) -> float:
        healthy = self.hosts - self.failures
        return float(np.trapezoid(self.failures, healthy) / (self.failures[-1] * healthy[-1]))

    def ndcg(self, depth: int) -> float:
        places = np.arange(depth + 1, dtype=float)
        discount = 1 / np.log2(places[1:] + 1)
        best = np.minimum(places, self.failures[-1])
        return float(np.diff(self.found_within(places)) @ discount / (np.diff(best) @ discount))

    def hits(self, percent: float) -> float:
        return float(self.found_within(share_of(round(self.hosts[-1]), percent)))
