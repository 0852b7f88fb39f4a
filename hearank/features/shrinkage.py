"""Telling real differences between cohorts' failure rates from chance, by empirical Bayes."""

from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln, softmax

from hearank.core.arrays import Floats, Integers

# Shapes of the gamma distribution that a field's effects may come from: 0.5 for cohorts that differ wildly, and
# 256 for ones that are all alike. A shape is also how many failures a cohort needs before it is half believed.
_SHAPES = 2.0 ** np.arange(-1, 9)[:, None]
_LOG_PRIOR = -0.5 * ((np.log(_SHAPES[:, 0]) - 3) / 2) ** 2
_SWEEPS = 3


def joint_effects(levels: Sequence[Integers], failures: Floats, exposure: Floats) -> list[Floats]:
    """For each field, the factor by which each row's cohort multiplies its failure rate.

    The fields are fitted in turn, each given the others, so a lot that happens to sit in hot racks is not blamed.
    """
    effects = [np.ones(len(exposure)) for _ in levels]
    observed = [totals(level, failures) for level in levels]
    expected = exposure.copy()
    for _ in range(_SWEEPS if failures.any() else 0):
        for field, level in enumerate(levels):
            expected /= effects[field]
            by_cohort = totals(level, expected)
            effects[field] = shrunk_ratios(observed[field], by_cohort * failures.sum() / by_cohort.sum())[level]
            expected *= effects[field]
    return effects


def totals(group: Integers, amount: Floats, groups: int = 0) -> Floats:
    return np.bincount(group, amount, groups).astype(np.float64, copy=False)


def shrunk_ratios(observed: Floats, expected: Floats) -> Floats:
    """The posterior mean of observed over expected for each cohort, averaged over how much cohorts may differ."""
    # The typical cohort's ratio, which a new cohort gets. It is not 1 where a few large cohorts hold the failures.
    typical = np.ones_like(_SHAPES)
    for _ in range(3):
        precision = 1 / (_SHAPES + typical * expected)
        typical = (precision @ observed / (precision @ expected))[:, None]
    spread = _SHAPES + typical * expected
    seen = observed > 0
    evidence = (gammaln(observed[seen] + _SHAPES) - gammaln(_SHAPES)).sum(axis=1) + (
        observed * np.log(typical / _SHAPES) - (observed + _SHAPES) * np.log(spread / _SHAPES)
    ).sum(axis=1)
    ratios: Floats = softmax(evidence + _LOG_PRIOR) @ (typical * (observed + _SHAPES) / spread)
    return ratios
