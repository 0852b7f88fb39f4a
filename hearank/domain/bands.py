"""The top of a list in outline: enough to say later whether a host was in its top 1% or 5%, and little to keep."""

import numpy as np
import polars as pl

from hearank.domain.risk_list import RiskList, share_of

PERCENTS = (1, 5)
# Each percentage ends two bands: the hosts above its line, and those that tie across the line. The rest come last.
REST = 2 * len(PERCENTS)


def band_hosts(risks: RiskList) -> tuple[pl.DataFrame, list[int]]:
    """The `band` of each `host` above the rest, and the bands' bounds: 0, and how many hosts there are to each end."""
    ranked = risks.hosts.select("host", "probability").drop_nulls().sort("probability", descending=True)
    safety, bounds = -ranked["probability"].to_numpy(), [0]
    for depth in (share_of(ranked.height, percent) for percent in PERCENTS):
        ends = [depth, depth]
        if 0 < depth < ranked.height and safety[depth - 1] == safety[depth]:
            ends = [int(safety.searchsorted(safety[depth], "left")), int(safety.searchsorted(safety[depth], "right"))]
        bounds += [max(end, bounds[-1]) for end in ends]
    bands = pl.Series("band", np.repeat(range(REST), np.diff(bounds)), pl.UInt8)
    return ranked.head(bounds[-1]).select("host", bands), [*bounds, ranked.height]
