"""How many spares last until an order arrives, where each one that is used is ordered again at once."""

import math
from typing import NamedTuple

import numpy as np
import scipy

from hearank.core.arrays import Floats

_HALF_LIFE_DAYS = 90  # of a day's weight in the rate
_PRIOR = 0.5  # Jeffreys's: a fleet that has used no spare yet may still need one


class Demand(NamedTuple):
    """The spares that one lead time uses, as a negative binomial."""

    mean: float
    dispersion: float  # the variance over the mean: 1 for independent failures at a known rate

    def stock(self, service_level: float) -> int:
        """The least that lasts with this chance."""
        return int(scipy.stats.nbinom.ppf(service_level, self.mean / (self.dispersion - 1), 1 / self.dispersion))


def forecast_demand(used: Floats, in_service: Floats, lead_days: float) -> Demand:
    """From the spares used and the parts in service on each day until now, when some must be in service.

    Parts age, fail in waves and are swapped in batches. So the same forecast is made for each past day, and today's is
    raised by as much as those fell short, and spread as widely as they erred.
    """
    faded_service = _faded(in_service)
    has_served = faded_service > 0
    rate = np.divide(_faded(used) + _PRIOR, faded_service, out=np.zeros(len(used)), where=has_served)
    ahead, days = in_service[-1] * lead_days, math.ceil(lead_days)
    mean, by_chance = float(rate[-1] * ahead), float(1 + ahead / faded_service[-1])

    # A forecast that looked further ahead than it could look back says little of today's.
    is_judged = (np.cumsum(has_served) >= days)[:-days]
    expected, came = rate[:-days] * _following(in_service, days) * is_judged, _following(used, days) * is_judged
    if expected.sum() < days:  # they expected less than one spare between them
        return Demand(mean, by_chance)
    shortfall, errors = (float(_faded(of)[-1] / _faded(expected)[-1]) for of in (came, (came - expected) ** 2))
    return Demand(mean * max(shortfall, 1), max(errors, by_chance))


def _faded(daily: Floats) -> Floats:
    """The sum until each day, in which older days count for less."""
    return np.asarray(scipy.signal.lfilter([1], [1, -(0.5 ** (1 / _HALF_LIFE_DAYS))], daily))


def _following(daily: Floats, days: int) -> Floats:
    """The sum of so many days after each day that has them."""
    total = np.cumsum(daily)
    return np.asarray(total[days:] - total[:-days])
