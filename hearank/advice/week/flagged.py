"""How many of a week's failures were foreseen, by lists that someone could really have read before them."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated

import polars as pl

from hearank.advice.week.failures import WEEK
from hearank.core import DAY
from hearank.domain.risk_list import RiskList
from hearank.evaluation.as_seen import with_refreshes
from hearank.evaluation.warned import chance_within, places_in

PERCENT = 5  # a depth to which refreshes are kept
# A list that took longer to make may have been backdated, by someone who knew what came next.
_REFRESHED_WITHIN = timedelta(minutes=10)


@dataclass(frozen=True)
class Flagged:
    """Hosts that tie across the line count in proportion, so the figures need not be whole."""

    had_list: Annotated[bool, "Whether any list stood in the week. A backdated one did not."]
    judged: Annotated[int, "The failures before which a list had been made, within its horizon."] = 0
    by_newest_list: Annotated[float, "Those whose host was in the top 5% of the newest one, refreshes included."] = 0
    by_daily_list: Annotated[float, "The same for the newest daily list."] = 0
    by_count: Annotated[float, "The same for a plain count of failures, as of that daily list."] = 0

    @property
    def by_chance(self) -> Annotated[float, "And for hosts picked at random."]:
        return self.judged * PERCENT / 100


def count_flagged(failures: pl.DataFrame, daily: Iterable[RiskList], moves: pl.DataFrame, end: datetime) -> Flagged:
    """`failures` have a `host` and a `start`. `daily` comes newest first, and is read only as far as is needed."""
    listed, counted, stood = list[pl.DataFrame](), list[pl.DataFrame](), False
    for risks in daily:
        made, lapses = max(risks.as_of, risks.created), risks.as_of + risks.horizon_days * DAY
        stood |= made < min(lapses, end) and lapses > end - WEEK
        is_its = pl.col("start").is_between(made, lapses, "left")
        if (own := failures.filter(is_its)).height:
            for places, score in ((listed, "probability"), (counted, "incidents")):
                # Its time is given anew, since a list with every host down has no row to bring it.
                scores = risks.ranked.select("host", score=score, as_of=risks.as_of)
                places.append(places_in(scores, own).with_columns(as_of=risks.as_of))
        if (failures := failures.filter(~is_its)).is_empty() and stood:
            break
    if not listed:
        return Flagged(stood)
    by_daily = pl.concat(listed).sort("start")
    in_time = (pl.col("created") - pl.col("time") <= _REFRESHED_WITHIN).fill_null(True)
    rankings = with_refreshes(by_daily, moves.filter(in_time)), by_daily, pl.concat(counted)
    return Flagged(
        stood, by_daily.height, *(places.select(chance_within(places, PERCENT).sum()).item() for places in rankings)
    )
