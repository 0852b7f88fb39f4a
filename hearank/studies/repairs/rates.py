"""Rates of relapse, from the rows of `Followed.watches`, with 95% intervals.

Each interval is Jeffreys's for a count. Repairs of one host, or of one stretch of time, tend to end alike, so the count
is first cut down to as many as would tell as much if they were independent.
"""

import numpy as np
import polars as pl
from scipy.special import betaincinv, gammaincinv, ndtri, stdtrit

from hearank.core.arrays import Flags, Floats
from hearank.evaluation.intervals import Estimate

LEAST_REPAIRS, LEAST_HOSTS = 10, 5
_STRETCHES = 8
_TAILS = np.array([0.025, 0.975])


def are_enough(watches: pl.DataFrame) -> bool:
    return watches.height >= LEAST_REPAIRS and watches["host"].n_unique() >= LEAST_HOSTS


def relapsed_within(watches: pl.DataFrame, days: float) -> Estimate | None:
    """Kaplan and Meier's share. It is None unless enough were watched for that long, or until they relapsed."""
    lasted = watches["days"].to_numpy()
    relapsed = watches["relapsed"].to_numpy() & (lasted <= days)
    known = watches.filter(relapsed | (lasted >= days))
    if not are_enough(known):
        return None
    times, failed = np.unique(lasted[relapsed], return_counts=True)
    survived = len(lasted) - np.searchsorted(np.sort(lasted), times) - failed
    share = float(1 - np.prod(survived / (survived + failed)))
    if share in (0, 1):
        # Nothing shows how alike a host's repairs are, so they count as one.
        return _share(share, known["host"].n_unique())
    if lasted.max() < days:
        return None
    # How far each repair moves the share. Their squares add up to Greenwood's variance.
    passed = np.searchsorted(times, lasted, "right")
    lived_through = np.r_[0, np.cumsum(failed / survived / (survived + failed))][passed]
    pulls = (1 - share) * (relapsed / survived[passed - 1] - lived_through)
    return _share(share, _at_most(known.height, share * (1 - share), _variance(pulls, watches)))


def share_of(watches: pl.DataFrame, flag: str) -> Estimate | None:
    """Of the rows in which the flag is known."""
    known = watches.drop_nulls(flag)
    if not are_enough(known):
        return None
    flags = known[flag].to_numpy()
    share = float(flags.mean())
    if share in (0, 1):
        return _share(share, known["host"].n_unique())
    return _share(share, _at_most(known.height, share * (1 - share), _variance((flags - share) / len(flags), known)))


def against_usual(watches: pl.DataFrame) -> Estimate | None:
    """Relapses, over those that each row's `usual` daily rate would give."""
    relapsed, expected = watches["relapsed"].to_numpy(), (watches["usual"] * watches["days"]).to_numpy()
    if not are_enough(watches) or not expected.sum() > 0:
        return None
    count, ratio = int(relapsed.sum()), float(relapsed.sum() / expected.sum())
    worth = _at_most(1, count, _variance(relapsed - ratio * expected, watches)) if count else _hosts_a_repair(watches)
    low, high = gammaincinv(count * worth + 0.5, _TAILS) / (expected.sum() * worth)
    return Estimate(ratio, min(ratio, float(low)), float(high))


def against_others(watches: pl.DataFrame, kind: str) -> Estimate | None:
    """One kind's rate over that of the rest, by the log-rank method.

    A relapse is weighed only among hosts that had been back for as long. Risk fades, which would flatter a late repair.
    """
    own, since = (watches["kind"] == kind).to_numpy(), watches["waited"].to_numpy()
    until = since + watches["days"].to_numpy()

    def watched(rows: slice | Flags, at: Floats) -> Floats:
        return (np.sort(since[rows]).searchsorted(at) - np.sort(until[rows]).searchsorted(at)).astype(float)

    both_watched = (watched(own, until) > 0) & (watched(~own, until) > 0)
    relapsed = watches["relapsed"].to_numpy() & both_watched
    times = np.sort(until[relapsed])
    hazard = np.r_[0, np.cumsum(1 / watched(slice(None), times))]
    expected = hazard[np.searchsorted(times, until, "right")] - hazard[np.searchsorted(times, since, "right")]
    mine, theirs = int(relapsed[own].sum()), int(relapsed[~own].sum())
    if not theirs or not all(are_enough(watches.filter(side & (expected > 0))) for side in (own, ~own)):
        return None
    due_mine, due_theirs = expected[own].sum(), expected[~own].sum()
    if mine:
        pulls = np.where(own, relapsed / mine - expected / due_mine, expected / due_theirs - relapsed / theirs)
        worth = _at_most(1, 1 / mine + 1 / theirs, _variance(pulls, watches))
    else:
        worth = _hosts_a_repair(watches.filter(own))
    share = _share(mine / (mine + theirs), (mine + theirs) * worth)
    parts = np.array([share.value, share.low, share.high])
    return Estimate(*(parts / np.maximum(1 - parts, 1e-12) * due_theirs / due_mine).tolist())


def _variance(pulls: Floats, watches: pl.DataFrame) -> float:
    """Of a figure that each repair moves by its pull: by host or by stretch of time, whichever is more."""
    hosts = watches["host"].rank("dense").to_numpy().astype(int) - 1
    variances = []
    for group in (hosts, np.arange(len(pulls)) * _STRETCHES // len(pulls)):
        sizes = np.bincount(group)
        # A large group has drawn the figure towards itself, and few groups call for Student's t.
        spread = (np.bincount(group, pulls) ** 2 / (1 - sizes / len(pulls))).sum()
        variances.append(float(spread * (stdtrit(len(sizes) - 1, 0.975) / ndtri(0.975)) ** 2))
    return max(variances)


def _at_most(most: float, part: float, whole: float) -> float:
    return part / whole if part < most * whole else most


def _hosts_a_repair(watches: pl.DataFrame) -> float:
    return watches["host"].n_unique() / watches.height


def _share(share: float, cases: float) -> Estimate:
    low, high = betaincinv(share * cases + 0.5, (1 - share) * cases + 0.5, _TAILS)
    return Estimate(share, min(share, float(low)), max(share, float(high)))
