"""Probation: a host that is back from a failure is not trusted until its hazard has fallen."""

import numpy as np
import polars as pl

from hearank.core import DAY
from hearank.core.arrays import Floats
from hearank.domain.hazard import expected_failures, faded_days, half_lives
from hearank.domain.records import moment
from hearank.history.cards.blame import brought_failures
from hearank.history.fleet import History
from hearank.history.incidents.merging import OVER_AT
from hearank.history.status.silence import unexplained_returns
from hearank.settings.ranking import ProbationSettings

_SPAN = "host", "start", "end", "open"
_STEPS = 400  # at which a hazard is looked at, over the longest probation
# An outage adds to no hazard, so it earns only the set time. Past this share of hosts, that would empty the safe tier.
_MOST_FOR_OUTAGES = 0.25
_MOST_FOR_SILENCES = 0.5  # with those of outages. A rack may be half of a small fleet


def probation_ends(hosts: pl.DataFrame, horizon_days: int, history: History, rule: ProbationSettings) -> pl.DataFrame:
    """The `host` and `probation_until` of those hosts that have a `probability`, and are on probation."""
    as_of, back, ranked = history.as_of, pl.col("back"), hosts["probability"].count()
    shared = history.outages.filter(moment(as_of - rule.at_least) < OVER_AT)
    if shared["host"].n_unique() > _MOST_FOR_OUTAGES * ranked:
        shared = shared.clear()
    recent = history.failures.select(_SPAN).filter(moment(as_of - rule.at_most) < OVER_AT)
    silences = _silences(history, rule, shared["host"], _MOST_FOR_SILENCES * ranked)
    brought = brought_failures(history, as_of - rule.at_most).with_columns(open=False)
    returned = not_burnt_in(pl.concat([recent, brought, shared.select(_SPAN), *silences]), history.burn_ins)
    returned = returned.join(hosts.filter(pl.col("host").is_in(returned["host"].implode())), on="host")
    returned = returned.drop_nulls("probability")
    # Rounded, since a sum depends on the order of its terms.
    usual = round(hosts.select(expected_failures(pl.col("probability")).mean() / horizon_days).item() or 0.0, 12)
    seconds = pl.lit(days_to_fade(returned, horizon_days, usual, rule) * DAY.total_seconds()).cast(pl.Int64)
    faded = pl.when(seconds > 0).then(moment(as_of) + pl.duration(seconds=seconds))
    until = pl.min_horizontal(pl.max_horizontal(faded, back + rule.at_least), back + rule.at_most)
    return returned.select("host", probation_until=until.dt.truncate("1s")).filter(
        pl.col("probation_until") > moment(as_of)
    )


def _silences(history: History, rule: ProbationSettings, others: pl.Series, most: float) -> list[pl.DataFrame]:
    """Those that earn the set time. If they are too many, only those of hosts that are known to have gone down."""
    if (returns := unexplained_returns(history, history.as_of - rule.at_least)).is_empty():
        return []
    for rows in (returns, returns.drop_nulls("rebooted")):
        if pl.concat([rows["host"], others]).n_unique() <= most:
            return [rows.select("host", "start", "end", open=False)]
    return []


def not_burnt_in(failures: pl.DataFrame, burn_ins: pl.DataFrame) -> pl.DataFrame:
    """Each `host` that has passed no burn-in since it last `failed` and was `back`.

    One that it passed while it was down counts for nothing, since the repair may have gone on after it.
    """
    burnt_in = pl.col("burnt_in")
    return (
        failures.group_by("host")
        .agg(failed=pl.max("start"), back=OVER_AT.max())
        .join(burn_ins.group_by("host").agg(burnt_in=pl.max("time")), on="host", how="left")
        .filter(((burnt_in <= pl.col("failed")) | (burnt_in < pl.col("back"))).fill_null(True))
        .drop("burnt_in")
    )


def days_to_fade(hosts: pl.DataFrame, horizon_days: int, usual: float, rule: ProbationSettings) -> Floats:
    """How long until the fading part of each host's hazard is low enough, beside the fleet's `usual` daily rate."""
    days = np.linspace(0, rule.at_most / DAY, _STEPS)
    expected = hosts.select(expected_failures(pl.col("probability"))).to_series().to_numpy()
    lives = half_lives(hosts)
    at_first = np.array(
        [expected * hosts[name].to_numpy() / faded_days(horizon_days, life) for name, life in lives.items()]
    )
    left = 0.5 ** (days / np.array(list(lives.values()))[:, None])
    # A hazard only falls, so the first step at which it is low enough is found by halving.
    low, high = np.zeros(hosts.height, int), np.full(hosts.height, _STEPS - 1 if lives else 0)
    while (searching := low < high).any():
        middle = (low + high) // 2
        is_high = (at_first * left[:, middle]).sum(axis=0) > rule.until_hazard * usual
        low, high = np.where(is_high & searching, middle + 1, low), np.where(is_high, high, middle)
    needed: Floats = days[low]
    return needed
