"""Hosts that fail over and over. That is one fault of that host, and says no more of its rack or lot than any other."""

from datetime import timedelta

import polars as pl

from hearank.history.incidents.bursts import count_within, in_bursts
from hearank.history.incidents.merging import DOWN_UNTIL

FLAPPING_WINDOW = timedelta(days=30)
_BACK_UP = timedelta(minutes=5)  # a driver repeats one fault's message faster than this


def mark_flapping(failures: pl.DataFrame, least_incidents: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Set `flapping` on each failure of such a run. Also gives the `start` and `confirmed` time of its incidents."""
    failures, rapid = _part_rapid_flaps(failures, least_incidents)
    numbered = failures.with_columns(incident=pl.col("opens_incident").cum_sum())
    incidents = numbered.filter("opens_incident").select("incident", "start", group="host")
    bursting = incidents.filter(count_within(FLAPPING_WINDOW) >= least_incidents).drop("incident")
    flaps = in_bursts(incidents, bursting, FLAPPING_WINDOW)
    marked = numbered.with_columns(flapping=pl.col("incident").is_in(flaps["incident"].implode()))
    return marked.drop("incident"), pl.concat([flaps.select("start", "confirmed"), rapid])


def _part_rapid_flaps(failures: pl.DataFrame, least: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A host that is back for minutes and then fails again, that many times, is not in one long incident."""
    relapses = ~pl.col("opens_incident") & ~pl.col("follows_up") & (pl.col("start") - DOWN_UNTIL > _BACK_UP)
    numbered = failures.with_columns(incident=pl.col("opens_incident").cum_sum(), relapses=relapses)
    nth = pl.col("start").get(least - 2, null_on_oob=True)  # with the first failure, that makes `least`
    runs = numbered.filter("relapses").group_by("incident").agg(pl.min("start"), confirmed=nth).drop_nulls()
    parted = pl.col("relapses") & pl.col("incident").is_in(runs["incident"].implode())
    marked = numbered.with_columns(pl.col("opens_incident") | parted)
    return marked.drop("incident", "relapses"), runs.drop("incident")
