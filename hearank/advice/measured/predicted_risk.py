"""What the lists said of each attempt's hosts when it began."""

from collections.abc import Iterable, Iterator

import polars as pl

from hearank.advice.control import control_hosts
from hearank.advice.reliability import rated_hosts
from hearank.advice.tiering import EarlierMarks, assign_tiers
from hearank.core import DAY
from hearank.domain.risk_list import RiskList, share_of
from hearank.settings import Settings

NO_LIST, CONTROL = "no list", "control"
_SAID = {"tier": pl.String(), "rate": pl.Float64(), "at_top": pl.Boolean(), "ranked": pl.Int64(), "room": pl.Int64()}


def with_predicted_risk(runs: pl.DataFrame, lists: Iterable[RiskList], settings: Settings) -> pl.DataFrame:
    """Add each host's `tier` and predicted `rate` by the list in force. `lists` come newest first, and each only once.

    Also whether it was `at_top`, and how many hosts that list `ranked` and had `room` for below its top. A list is
    in force until the next one, and for its horizon at most.
    """
    ordered = runs.sort("start")
    parts = list(_by_list(ordered, lists, settings))
    return pl.concat(parts, how="diagonal_relaxed").with_columns(pl.col("tier").fill_null(NO_LIST))


def _by_list(runs: pl.DataFrame, lists: Iterable[RiskList], settings: Settings) -> Iterator[pl.DataFrame]:
    for risks in lists:
        first, end = (
            runs["start"].search_sorted(time, "left") for time in (risks.as_of, risks.as_of + risks.horizon_days * DAY)
        )
        yield runs[end:]
        if first < end:
            yield runs[first:end].join(_said(risks, settings), on="host", how="left")
        runs = runs[:first]
    yield runs.with_columns(pl.lit(None, kind).alias(name) for name, kind in _SAID.items())


def _said(risks: RiskList, settings: Settings) -> pl.DataFrame:
    control = control_hosts(risks, settings.control)
    marks = assign_tiers(risks.comparable_hosts, settings, {}, EarlierMarks(), risks.topology, control).marks
    tiers = {host: CONTROL if host in control else mark.tier.value for host, mark in marks.items()}
    rate = pl.when(pl.col("probability").is_not_null()).then("rate")
    ranked = risks.hosts["rank"].count()
    top = share_of(ranked, settings.impact.avoid_percent)
    return rated_hosts(risks, settings).select(
        "host",
        tier=pl.col("host").replace_strict(tiers),
        rate=rate,
        at_top=pl.col("rank") <= top,
        ranked=ranked,
        room=ranked - top,
    )
