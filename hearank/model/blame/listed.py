"""Suspicion on a list: a part of a host's hazard, which fades as a killer's spell does."""

import polars as pl

from hearank.domain.hazard import FADING_PREFIX, expected_failures
from hearank.model.blame.killers import HALF_LIFE_DAYS

# No ranker has a part with this half-life, so a list shows how much of each risk is suspicion.
SUSPICION = f"{FADING_PREFIX}{HALF_LIFE_DAYS:g}"


def own_hazards(listed: pl.DataFrame, horizon_days: float) -> pl.DataFrame:
    """Each listed `host`'s failures an hour, as its `hazard` is without suspicion."""
    own = 1 - pl.col(SUSPICION).cast(pl.Float64) if SUSPICION in listed else 1
    return listed.select("host", hazard=expected_failures(pl.col("probability")) * own / (24 * horizon_days))
