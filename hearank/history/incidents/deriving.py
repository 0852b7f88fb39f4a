"""From failures to incidents: which are outages, which belong together, and which hosts flap."""

from typing import NamedTuple

import polars as pl

from hearank.history.incidents.flapping import mark_flapping
from hearank.history.incidents.merging import DOWN_UNTIL, IS_TICKET, mark_incidents
from hearank.history.incidents.outages import mark_outages
from hearank.history.incidents.tickets import join_tickets
from hearank.history.observation.file_record import find_strays
from hearank.settings.history import IncidentSettings


class Incidents(NamedTuple):
    """The fields of `History` that have these names."""

    failures: pl.DataFrame
    outages: pl.DataFrame
    unsettled: pl.DataFrame


def derive_incidents(failures: pl.DataFrame, service_intervals: pl.DataFrame, rules: IncidentSettings) -> Incidents:
    """`service_intervals` are the inventory's, and tell the groups and their sizes."""
    marked, in_outages = _find_outages(failures, service_intervals, rules)
    (own, tickets), (shared, _) = (
        _merge(marked.filter(part), rules) for part in (pl.col("outage").is_null(), pl.col("outage").is_not_null())
    )
    own, flaps = mark_flapping(own, rules.flapping_at)
    strays = find_strays(own).drop("resumes")
    # Until its host was known to be back, a forgotten ticket seemed to take these in.
    freed = own.select("start", confirmed=pl.when("opens_incident").then(DOWN_UNTIL))
    unsettled = pl.concat([in_outages, tickets, flaps, strays, freed]).filter(pl.col("start") < pl.col("confirmed"))
    return Incidents(own, shared, unsettled)


def _merge(failures: pl.DataFrame, rules: IncidentSettings) -> tuple[pl.DataFrame, pl.DataFrame]:
    return join_tickets(mark_incidents(failures, rules.merge_gap), rules.ticket_delay)


def _find_outages(
    failures: pl.DataFrame, service_intervals: pl.DataFrame, rules: IncidentSettings
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Tickets are written in batches, or have only a date. So one about a failure that a machine saw is no sign of an
    outage, and is part of one if that failure is."""
    if failures.select(IS_TICKET.n_unique()).item() < 2:
        return mark_outages(failures, service_intervals, rules.outage_window)
    merged, joins = _merge(failures, rules)
    merged = merged.with_columns(incident=pl.col("opens_incident").cum_sum())
    joined = IS_TICKET & pl.col("follows_up").any().over("incident")
    marked, members = mark_outages(merged, service_intervals, rules.outage_window, hearsay=joined)
    of_machine = pl.col("outage").filter(~IS_TICKET).first().over("incident")
    marked = marked.with_columns(
        pl.coalesce("outage", pl.when(joined, pl.col("ruling").ne_missing("not-outage")).then(of_machine))
    )
    return marked.select(*failures.columns, "outage"), pl.concat([members, joins])
