"""The warned shares of the lists that readers really saw, refreshes included, beside the daily lists alone."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

import polars as pl

from hearank.core.results import HIDDEN, Named
from hearank.domain.bands import REST
from hearank.domain.risk_list import RiskList
from hearank.evaluation.intervals import Estimate
from hearank.evaluation.warned import WARNED, places_in, warned_shares

LABELS = {"seen": "With refreshes", "daily": "Daily lists alone", "count": "Failure count, daily"}
_PLACE = ("above", "tied", "ranked")


@dataclass(frozen=True)
class WarnedBy:
    ranker: Annotated[str, "The ranking's short name."]
    label: Annotated[str, "Its name for people."]
    top_5: Annotated[Estimate, Named("warned@5%"), "The share of failures whose host was in its newest top 5%."]
    top_1: Annotated[Estimate, Named("warned@1%"), "The same for its top 1%."]


@dataclass(frozen=True)
class Warned:
    since: Annotated[datetime, "The first list's time."]
    until: Annotated[datetime, "The last one's."]
    failures: Annotated[int, "Between them."]
    after_refresh: Annotated[int, "Those before which the newest list was a refreshed one."]
    shares: Annotated[dict[str, dict[str, Estimate]], HIDDEN]  # for each of `LABELS`, each metric of `WARNED`

    @property
    def rankers(self) -> Annotated[list[WarnedBy], "With refreshes, with daily lists alone, and by counting."]:
        return [WarnedBy(name, LABELS[name], of["warned@5%"], of["warned@1%"]) for name, of in self.shares.items()]


def judge_as_seen(
    daily: Iterable[RiskList], moves: pl.DataFrame, failures: pl.DataFrame, until: datetime
) -> Warned | None:
    """`daily` is in order of time, and is read once. None if no failure falls between its first and `until`."""
    parts: dict[str, list[pl.DataFrame]] = {"daily": [], "count": []}
    times, horizon_days = [], 1
    for risks, end in _with_ends(daily, until):
        times.append(risks.as_of)
        horizon_days = int(risks.horizon_days)
        own = failures.filter(pl.col("start").is_between(risks.as_of, end, "left"))
        for name, score in (("daily", "probability"), ("count", "incidents")):
            if own.height:
                parts[name].append(places_in(risks.ranked.select("host", score=score, as_of=risks.as_of), own))
    if not parts["daily"]:
        return None
    places = {name: pl.concat(frames) for name, frames in parts.items()}
    seen = with_refreshes(places["daily"], moves)
    paired = warned_shares({"seen": seen, **places}, times[0], until, horizon_days)
    shares = {name: {metric: paired.figure(name, metric) for metric in WARNED} for name in LABELS if paired}
    return Warned(times[0], until, seen.height, int(seen["refreshed"].sum()), shares)


def _with_ends(lists: Iterable[RiskList], until: datetime) -> Iterable[tuple[RiskList, datetime]]:
    earlier = None
    for risks in lists:
        if earlier:
            yield earlier, risks.as_of
        earlier = risks
    if earlier:
        yield earlier, until


def with_refreshes(daily: pl.DataFrame, moves: pl.DataFrame) -> pl.DataFrame:
    """Where a refresh was newer than the daily list, the place in that. A band stands for a group of ties."""
    moves = moves.with_columns(day=pl.col("time").dt.date())
    refreshes, bounds, band = (
        moves.drop_nulls("bounds").select("time", "day", "bounds"),
        pl.col("bounds"),
        pl.col("band"),
    )
    rows = (
        daily.join_asof(refreshes, left_on="start", right_on="time", check_sortedness=False)
        .with_columns(refreshed=(pl.col("time") >= pl.col("as_of")).fill_null(False))
        .join_asof(moves.select("time", "day", "host", "band"), on="time", by=["day", "host"], check_sortedness=False)
        .with_columns(band.fill_null(REST))
    )
    above, below = bounds.list.get(band), bounds.list.get(band + 1)
    # A host that was down is counted with the rest, of which there may be no other.
    fresh = dict(zip(_PLACE, (above, (below - above).clip(1), bounds.list.last()), strict=True))
    return rows.with_columns(pl.when("refreshed").then(fresh[name]).otherwise(name).alias(name) for name in _PLACE)
