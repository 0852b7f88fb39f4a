"""From failures to incidents: which are outages, which belong together, and which hosts flap."""

from typing import NamedTuple

import polars as pl

from hearank.core import DAY
from hearank.core.executors import in_background
from hearank.history.incidents.flapping import mark_flapping
from hearank.history.incidents.merging import DOWN_UNTIL, IS_TICKET, mark_incidents
from hearank.history.incidents.outages import mark_outages, may_make_outage
from hearank.history.incidents.tickets import join_tickets
from hearank.history.observation.file_record import find_strays
from hearank.history.status.waves import name_blackouts
from hearank.settings.history import IncidentSettings


class Incidents(NamedTuple):
    """The fields of `History` that have these names."""

    failures: pl.DataFrame
    outages: pl.DataFrame
    unsettled: pl.DataFrame


def derive_incidents(failures: pl.DataFrame, service_intervals: pl.DataFrame, rules: IncidentSettings) -> Incidents:
    """`service_intervals` are the inventory's, and tell the groups and their sizes."""
    marked, in_outages = _find_outages(failures, service_intervals, rules)
    marked = name_blackouts(marked)
    own, unsettled = _own_incidents(marked.filter(pl.col("outage").is_null()), rules)
    shared, _ = _merge(marked.drop_nulls("outage"), rules)
    return Incidents(own, shared, _unsettled(in_outages, unsettled, find_strays(own).drop("resumes")))


def revise_incidents(
    standing: Incidents,
    is_revised: pl.Expr,
    failures: pl.DataFrame,
    service_intervals: pl.DataFrame,
    rules: IncidentSettings,
) -> Incidents | None:
    """With new `failures` for some hosts, which then come last. None if an outage might change."""
    columns = failures.columns
    own, shared = (rows.filter(is_revised).select(columns) for rows in (standing.failures, standing.outages))
    before = pl.concat([own, shared])
    changed = pl.concat([_without(failures, before), _without(before, failures)])
    if changed.is_empty() and failures.height == before.height:
        return standing
    failures, was_in_outages = _without(failures, shared), failures.height - shared.height
    if changed.is_empty() or failures.height != was_in_outages or changed["ruling"].count():
        return None
    # A ticket makes no outage while it is joined to what a machine saw.
    tickets = pl.concat([failures, shared]).filter(
        IS_TICKET, pl.col("start") >= changed.select(pl.min("start")).item() - rules.ticket_delay - DAY
    )
    suspects, others = pl.concat([changed, tickets]), [standing.failures, standing.outages]
    doubt = in_background(may_make_outage, suspects, others, service_intervals, rules.outage_window)
    own, unsettled = _own_incidents(failures.with_columns(outage=pl.lit(None, pl.String)), rules)
    # If its columns were chunked unalike, every later step would begin by copying the fleet's failures.
    spliced = pl.concat([standing.failures.filter(~is_revised), own.rechunk()], rechunk=False)
    # What was unsettled stays so, which at worst makes `History.until` derive more than it need.
    unsettled = _unsettled(standing.unsettled, unsettled, find_strays(spliced).drop("resumes"))
    return None if doubt.result() else Incidents(spliced, standing.outages, unsettled)


def _own_incidents(failures: pl.DataFrame, rules: IncidentSettings) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Of failures that are in no outage. No host's depend on another's."""
    own, tickets = _merge(failures, rules)
    own, flaps = mark_flapping(own, rules.flapping_at)
    # Until its host was known to be back, a forgotten ticket seemed to take these in.
    freed = own.select("start", confirmed=pl.when("opens_incident").then(DOWN_UNTIL))
    return own, pl.concat([tickets, flaps, freed])


def _unsettled(*stretches: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(stretches).filter(pl.col("start") < pl.col("confirmed"))


def _without(rows: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    return rows.filter(~rows.hash_rows().is_in(others.hash_rows().implode())) if others.height else rows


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
