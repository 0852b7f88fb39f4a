"""Comparing the failure rates of two sets of domains that were drawn at random.

The counts are noisy in two ways. Chance fades as time goes on. That domains differ does not, and takes more domains.
"""

import math
from dataclasses import dataclass

import numpy as np
import scipy
from scipy.special import betaincinv, ndtr, ndtri, stdtrit

from hearank.core.arrays import Floats
from hearank.evaluation.intervals import Estimate

_POWER = 0.8


@dataclass(frozen=True)
class Arm:
    """For each domain, its events, and those that it would have had at the rate of all domains together."""

    observed: Floats
    expected: Floats

    @property
    def evenness(self) -> float:
        """How many domains of equal weight it is worth."""
        return float(self.expected.sum() ** 2 / (self.expected**2).sum())


@dataclass(frozen=True)
class RateRatio:
    estimate: Estimate
    # The variance of its logarithm, in two parts.
    by_chance: float
    by_domains: float
    least_by_domains: float  # in a short record, chance alone can make domains seem to differ

    def times_as_long(self, ratio: float, *, at_least: bool = False) -> float:
        """The multiple of the record that would tell this ratio from 1, four times in five. It may be infinite."""
        allowed = (math.log(ratio) / (ndtri(0.975) + ndtri(_POWER))) ** 2
        room = allowed - (self.least_by_domains if at_least else self.by_domains)
        return self.by_chance / room if room > 0 else math.inf


def rate_ratio(arm: Arm, control: Arm) -> RateRatio:
    """With a 95% interval. Each arm needs two domains, and one of them an event."""
    spread, error = _spread(arm, control)
    # Few domains may look alike by luck, so the interval takes the mean of the possible spreads, not the likeliest.
    cautious = float(scipy.stats.truncnorm.mean(-spread / error, math.inf, spread, error))
    # Half an event more, as in Jeffreys's interval, keeps a count of none from seeming certain.
    counts = [float(one.observed.sum()) + 0.5 for one in (arm, control)]
    between = [cautious / one.evenness for one in (arm, control)]
    variances = [1 / count + part for count, part in zip(counts, between, strict=True)]
    # The whole variance is judged from how these few domains differ, which Student's t allows for.
    freedom = len(arm.observed) + len(control.observed) - 2
    tail = ndtr(-stdtrit(freedom, 0.975))
    # Each arm's rate is taken to have a gamma distribution, so their ratio has an F distribution.
    shapes = [1 / variance for variance in variances]
    shares = betaincinv(*shapes, [tail, 1 - tail])
    exposure = float(control.expected.sum() / arm.expected.sum())
    with np.errstate(divide="ignore"):
        low, high = shares / (1 - shares) * (counts[0] / shapes[0]) / (counts[1] / shapes[1]) * exposure
        value = float(arm.observed.sum() / control.observed.sum() * exposure)
    estimate = Estimate(value, min(float(low), value), max(float(high), value))
    of_spread = sum(1 / one.evenness for one in (arm, control))
    likeliest, least = (max(spread - errors * error, 0) * of_spread for errors in (0, float(ndtri(0.975))))
    return RateRatio(estimate, sum(1 / count for count in counts), likeliest, least)


def _spread(*arms: Arm) -> tuple[float, float]:
    """The variance of domains' true rates about their arm's, over its square, and that figure's standard error."""
    excess = weight = noise = 0.0
    for arm in arms:
        fitted = arm.expected * arm.observed.sum() / arm.expected.sum()
        free = 1 - arm.expected / arm.expected.sum()  # what the fit leaves of each domain's variance
        excess += float(((arm.observed - fitted) ** 2 - fitted * free).sum())
        weight += float((fitted**2 * free).sum())
        noise += float((2 * fitted**2 + fitted).sum())
    return excess / weight, math.sqrt(noise) / weight
