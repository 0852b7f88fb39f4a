"""A test that may be looked at every day: a bet, on each failure, that it falls on a host with the new value.

Given that some host failed on a day, the odds that it was one of those are known if the value is harmless, however bad
the day was. Wealth from bets at those odds is then not expected to grow, so by Ville's inequality it ever reaches
`1 / a` with a chance of at most `a`. Throwing winnings away, as the caps do, keeps that true.
"""

import math

import numpy as np
from scipy.special import logsumexp

from hearank.core.arrays import Floats

_TOLERATED = 1.1  # a ratio that still counts as harmless, since the odds are only estimated
_BETS = np.array([1.5, 2, 4])  # on the ratio beyond that. Each has an equal stake
_MOST_A_DAY = math.log(5)  # so that no one burst decides
_MOST = math.log(1e5)  # so that wealth can be lost again once a fault is mended


def log_wealth(odds: Floats, new: Floats, others: Floats) -> Floats:
    """After each day. All three have a row a day and a column a stratum, and the last two count failures."""
    chance = _TOLERATED * odds / (_TOLERATED * odds + 1)
    bets = _BETS[:, None, None]
    gains = (new * np.log(bets) - (new + others) * np.log1p((bets - 1) * chance)).sum(axis=2)
    wealth = gains.clip(max=_MOST_A_DAY).cumsum(axis=1)
    wealth -= np.maximum.accumulate((wealth - _MOST).clip(0), axis=1)
    return np.asarray(logsumexp(wealth, axis=0, b=1 / len(_BETS)))


def rate_ratio(odds: Floats, new: Floats, others: Floats) -> float:
    """Mantel and Haenszel's, with one failure of a harmless value added, for peers that have had none."""
    chance = odds / (odds + 1)
    compared = (new + others) * (chance > 0)
    typical = float(np.average(chance, weights=compared)) if compared.any() else 0.5
    above, below = (new * (1 - chance)).sum(), (others * chance).sum()
    return float((above + (1 - typical) * typical) / (below + (1 - typical) * typical))
