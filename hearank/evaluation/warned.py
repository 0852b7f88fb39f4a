"""The warned share: of all failures, those whose host was at the top of the newest list before them.

It judges failures and not dates, so lists of any frequency can be compared, and a fresher list gets its due.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime

import polars as pl

from hearank.core import DAY
from hearank.domain.risk_list import share_of
from hearank.evaluation.paired import Paired
from hearank.history.fleet import History
from hearank.history.incidents.merging import DOWN_UNTIL, IS_TICKET

WARNED = {f"warned@{percent}%": percent for percent in (5, 1)}


def failures_to_warn_of(history: History, since: datetime, until: datetime, target: Sequence[str] = ()) -> pl.DataFrame:
    """The `host` and `start` of the failures from `since` to before `until` that struck a running host, oldest first.

    A machine repeats itself, so its evidence counts once an incident. Each row of a failures table stands for itself.
    """
    reported_anew = IS_TICKET & ~pl.col("follows_up") & (pl.col("start") >= DOWN_UNTIL)
    wanted = pl.col("category").is_in(list(target)) if target else pl.lit(True)
    fresh = history.failures.filter(pl.col("opens_incident") | reported_anew, wanted)
    within = fresh.filter(pl.col("start").is_between(since, until, closed="left"))
    return within.select("host", "start").unique().sort("start", "host")


def places_in(lists: pl.DataFrame, failures: pl.DataFrame) -> pl.DataFrame:
    """Each failure's place in the newest of the lists before it. `lists` has `as_of`, `host` and `score`.

    A place is how many hosts were `above` it, how many were `tied` with it, itself included, and how many were
    `ranked`. All three are null if the host was not on that list.
    """
    times = lists.select(pl.col("as_of").unique().sort())
    failures = failures.sort("start").join_asof(times, left_on="start", right_on="as_of")
    first, last = (pl.col("score").rank(end, descending=True).over("as_of").cast(pl.Int64) for end in ("min", "max"))
    places = lists.join(failures, on="as_of", how="semi").select(
        "as_of", "host", above=first - 1, tied=last - first + 1, ranked=pl.len().over("as_of")
    )
    return failures.join(places, on=["as_of", "host"], how="left", maintain_order="left")


def warned_shares(
    places: Mapping[str, pl.DataFrame], since: datetime, until: datetime, horizon_days: float
) -> Paired | None:
    """Each ranking's `WARNED` metrics, from the `start` and the place of the same failures. None if there are none."""
    if all(failures.is_empty() for failures in places.values()):
        return None
    days = pl.datetime_range(since, until, DAY, closed="left", eager=True).to_frame("as_of")
    return Paired.of({name: _by_day(failures, days) for name, failures in places.items()}, horizon_days)


def chance_within(places: pl.DataFrame, percent: int) -> pl.Expr:
    """Of each of these places. A group of ties that straddles the line counts in proportion. Null off the list."""
    sizes = places["ranked"].drop_nulls().unique().to_list()
    depths = [share_of(hosts, percent) for hosts in sizes]
    depth = pl.col("ranked").replace_strict(sizes, depths, default=None, return_dtype=pl.Int64)
    return ((depth - pl.col("above")) / pl.col("tied")).clip(0, 1)


def _by_day(places: pl.DataFrame, days: pl.DataFrame) -> pl.DataFrame:
    warned = {metric: chance_within(places, percent).sum() for metric, percent in WARNED.items()}
    totals = (
        places.with_columns(day=pl.lit(days["as_of"]).search_sorted(pl.col("start"), "right") - 1)
        .group_by("day")
        .agg(failures=pl.len(), **warned)
    )
    return days.with_row_index("day").join(totals, on="day", how="left").drop("day").fill_null(0)
