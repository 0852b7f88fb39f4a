"""How a host's risk is spread over time, so that one probability gives those of all horizons.

A hazard is a steady part plus parts that each halve at a speed of their own. A list keeps, beside each probability,
the share of it that is due to each half-life. With no such columns the hazard is steady.
"""

import math
from datetime import timedelta

import polars as pl

from hearank.core import DAY, InputError, format_duration

FADING_PREFIX = "fading."  # and then a half-life in days
SHORTEST_HORIZON, LONGEST_HORIZON = timedelta(minutes=1), 3650 * DAY
CERTAINTY_MARGIN = 1e-7  # no host is certain to fail


def horizon_in_days(horizon: timedelta) -> float:
    """A whole number where it is one, as in a list that was made for that horizon."""
    if not SHORTEST_HORIZON <= horizon <= LONGEST_HORIZON:
        raise InputError(f"A horizon of {format_duration(horizon)} is out of range. Give one from 1m to 10y, like 6h.")
    return horizon / DAY if horizon % DAY else horizon.days


def half_lives(hosts: pl.DataFrame) -> dict[str, float]:
    """The columns of shares, with their half-lives in days."""
    return {name: float(name.removeprefix(FADING_PREFIX)) for name in hosts.columns if name.startswith(FADING_PREFIX)}


def faded_days(days: float, half_life: float) -> float:
    """The area under a hazard that starts at 1."""
    speed = math.log(2) / half_life
    return -math.expm1(-speed * days) / speed


def expected_failures(probability: pl.Expr) -> pl.Expr:
    """The area under a hazard that gives this chance of a failure."""
    return -(-probability).log1p()


def over_horizon(hosts: pl.DataFrame, horizon_days: float, days: float) -> pl.DataFrame:
    """Hosts whose `probability` and shares are for `horizon_days`, with those for `days` in their place."""
    shares = {name: pl.col(name).cast(pl.Float64) for name in half_lives(hosts)}
    fading = {
        name: shares[name] * (faded_days(days, half_life) / faded_days(horizon_days, half_life))
        for name, half_life in half_lives(hosts).items()
    }
    steady = (1 - sum(shares.values(), pl.lit(0.0))).clip(lower_bound=0) * (days / horizon_days)
    growth = sum(fading.values(), steady)
    chance = 1 - (-expected_failures(pl.col("probability")) * growth).exp()
    return hosts.with_columns(
        probability=chance.clip(upper_bound=1 - CERTAINTY_MARGIN),
        **{name: (part / growth).cast(pl.Float32) for name, part in fading.items()},
    )
