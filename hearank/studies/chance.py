"""Telling a finding from chance, when a study looks for several at once."""

from collections.abc import Sequence

from scipy.special import ndtri

from hearank.evaluation.intervals import Estimate

ALPHA = 0.05


def sure_side(estimate: Estimate, reference: float, among: int = 1, negligible: float = 0) -> int:
    """Like `Estimate.side_of`, for one of `among` comparisons, whose intervals are widened to be 95% sure together."""
    gap = estimate.value - reference
    if estimate.low is None or estimate.high is None or abs(gap) <= negligible:
        return 0
    # The longer arm, since the other may have been cut short at a limit such as 1.
    margin = max(estimate.value - estimate.low, estimate.high - estimate.value)
    widened = float(margin * ndtri(1 - ALPHA / 2 / among) / ndtri(1 - ALPHA / 2))
    return (gap > widened) - (gap < -widened)


def join_with_and(things: Sequence[object]) -> str:
    phrases = list(map(str, things))
    return " and ".join(filter(None, (", ".join(phrases[:-1]), *phrases[-1:])))
