"""Hosts that fail over and over. That is one fault of that host, and says no more of its rack or lot than any other."""

from datetime import timedelta

import polars as pl

from hearank.history.crowds import count_within, in_crowds

FLAPPING_WINDOW = timedelta(days=30)


def mark_flapping(failures: pl.DataFrame, least_incidents: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Set `flapping` on each failure of such a run. Also gives the `start` and `confirmed` time of its incidents."""
    numbered = failures.with_columns(incident=pl.col("opens_incident").cum_sum())
    incidents = numbered.filter("opens_incident").select("incident", "start", group="host")
    crowded = incidents.filter(count_within(FLAPPING_WINDOW) >= least_incidents).drop("incident")
    flaps = in_crowds(incidents, crowded, FLAPPING_WINDOW)
    marked = numbered.with_columns(flapping=pl.col("incident").is_in(flaps["incident"].implode()))
    return marked.drop("incident"), flaps.select("start", "confirmed")
