"""Joining a ticket to the incident that a machine saw. Tickets come hours or days later, often with only a date."""

from datetime import timedelta

import polars as pl

from hearank.core import DAY
from hearank.history.incidents.merging import IS_ON_THE_HOUR, IS_TICKET

_ABOUT_A_GPU = r"(?i)gpu|xid|ecc|nvidia|cuda"
GPU_CAUSES = ["dbe", "gpu_lost", "gsp", "nvlink", "row_remap"]


def join_tickets(failures: pl.DataFrame, delay: timedelta) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Make one incident of the two, and set `follows_up` on the later part.

    Also gives the `start` of each ticket whose incident rests on later evidence, and when that `confirmed` it.
    """
    if failures.select(IS_TICKET.n_unique()).item() < 2:  # it takes both kinds
        return failures, failures.clear().select("start", confirmed="start")
    numbered = failures.with_columns(incident=pl.col("opens_incident").cum_sum())
    incidents = numbered.group_by("incident", maintain_order=True).agg(
        pl.first("host", "start", "category"),
        last=pl.max("start"),
        machine_at=pl.col("start").filter(~IS_TICKET).min(),
        has_ticket=IS_TICKET.any(),
        words=pl.concat_str("category", "detail", separator=" ", ignore_nulls=True).first(),
    )
    start, category, ticket_only = pl.col("start"), pl.col("category"), pl.col("machine_at").is_null()

    def neighbour(column: str, step: int) -> pl.Expr:
        return pl.when(pl.col("host").shift(-step) == pl.col("host")).then(pl.col(column).shift(-step))

    behind, ahead = start - neighbour("last", -1), neighbour("machine_at", 1) - start
    # After the first day, a ticket that names another cause is another matter.
    fits = (category == neighbour("category", -1)) | (category == "other")
    fits |= ~category.is_in(GPU_CAUSES) & pl.col("words").str.contains(_ABOUT_A_GPU)
    may_follow = (~neighbour("has_ticket", -1) & (behind <= delay) & ((behind <= DAY) | fits)).fill_null(False)
    # A bare date seems to come before that day's Xid.
    may_lead = IS_ON_THE_HOUR & (ahead < min(DAY, delay)) & (ahead == neighbour("start", 1) - start)
    leads = (ticket_only & may_lead & ~(may_follow & (behind <= ahead))).fill_null(False)
    follows = ticket_only & may_follow & ~leads & ~leads.shift(2, fill_value=False)
    incidents = incidents.with_columns(
        joins=follows | leads.shift(fill_value=False),
        confirmed=pl.when(leads).then(neighbour("machine_at", 1)).when(may_follow).then("machine_at"),
    )
    joins = pl.col("incident").is_in(incidents.filter("joins")["incident"].implode())
    joined = numbered.with_columns(opens_incident=pl.col("opens_incident") & ~joins, follows_up=joins)
    return joined.drop("incident"), incidents.select("start", "confirmed")
