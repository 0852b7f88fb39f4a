"""From failures to incidents: which are outages, which belong together, and which hosts flap."""

from typing import NamedTuple

import polars as pl

from hearank.history.file_record import find_strays
from hearank.history.flapping import mark_flapping
from hearank.history.merging import mark_incidents
from hearank.history.outages import mark_outages
from hearank.history.tickets import join_tickets
from hearank.settings.history import IncidentSettings


class Incidents(NamedTuple):
    """The fields of `History` that have these names."""

    failures: pl.DataFrame
    outages: pl.DataFrame
    unsettled: pl.DataFrame


def derive_incidents(failures: pl.DataFrame, spells: pl.DataFrame, rules: IncidentSettings) -> Incidents:
    """`spells` are the inventory's, and tell the groups and their sizes."""
    marked, in_outages = mark_outages(failures, spells, rules.outage_window)
    own, shared = (
        mark_incidents(marked.filter(part), rules.merge_gap)
        for part in (pl.col("outage").is_null(), pl.col("outage").is_not_null())
    )
    own, tickets = join_tickets(own, rules.ticket_delay)
    own, flaps = mark_flapping(own, rules.flapping_at)
    strays = find_strays(own).drop("resumes")
    unsettled = pl.concat([in_outages, tickets, flaps, strays]).filter(pl.col("start") < pl.col("confirmed"))
    return Incidents(own, shared, unsettled)
