"""What one job should hold in reserve, given its own hosts' failure rates: spare hosts, and SPARe's groups."""

from collections.abc import Sequence

import numpy as np
import scipy

from hearank.core.arrays import Floats, Integers
from hearank.impact._checks import require_between, require_zero_or_more

MAX_ARRANGED_GROUPS = 5000


def best_spares(hosts: int, rate: float, repair: float) -> tuple[int, float]:
    """The number of spare hosts that gives the most work a host, and the share of time in which they still run out.

    This is `sparing.assess` for one zone whose blocks are hosts. `rate` is that of all the job's hosts together.
    """
    require_zero_or_more(failure_rate=rate, repair_time=repair)
    away = rate * repair / (hosts + rate * repair)
    spares = np.arange(hosts + 1)
    unblocked = scipy.special.bdtr(spares, hosts + spares, away)
    best = int((unblocked / (hosts + spares)).argmax())
    return best, 1 - float(unblocked[best])


def wipe_out_risk(rates: Floats, ruler: Sequence[int]) -> float:
    """What the chance that some shard loses all its holders is proportional to, while failures are few.

    `rates` are those of the groups in their places, and the group in place g holds the shards g + mark.
    """
    return float(_holders_product(rates / rates.mean(), ruler).sum())


def arrange_groups(rates: Floats, ruler: Sequence[int]) -> Integers:
    """The group for each place, such that risky groups share few shards.

    Riskiest first, each takes the place where the other holders of its shards are the safest. A place that is still
    empty counts as the mean of the groups to come, so the result is never worse than a random order's mean.
    """
    require_between(1, MAX_ARRANGED_GROUPS, number_of_groups=len(rates))
    order, relative = np.argsort(-rates, kind="stable"), rates / rates.mean()
    groups = np.full(len(rates), -1)
    for placed, group in enumerate(order):
        weights = np.where(groups < 0, relative[order[placed:]].mean(), relative[groups])
        shards = _holders_product(weights, ruler)
        exposure = sum(np.roll(shards, -mark) for mark in ruler)
        groups[np.where(groups < 0, exposure, np.inf).argmin()] = group
    return groups


def _holders_product(weights: Floats, ruler: Sequence[int]) -> Floats:
    return np.asarray(np.prod([np.roll(weights, mark) for mark in ruler], axis=0))
