"""The hosts that have a degraded card or link."""

import polars as pl

from hearank.domain.slowdowns import IS_OPEN, say_state
from hearank.history.fleet import History


def slow_hosts(history: History) -> pl.DataFrame:
    """Told by the oldest spell, so that the cause stays put while speeds waver."""
    if (spells := history.slowdowns.filter(IS_OPEN)).is_empty():
        return spells
    hosts = spells.group_by("host").agg(
        pl.first("slot", "gpu", "link", "cause", "detail"), since=pl.first("start"), parts=pl.len()
    )
    causes = [
        say_state(host) + (f", and {host['parts'] - 1} more" if host["parts"] > 1 else "")
        for host in hosts.drop("host", "since").iter_rows(named=True)
    ]
    return hosts.drop("detail").with_columns(cause=pl.Series(causes))


def host_speeds(history: History) -> pl.DataFrame:
    """The `speed` of the slowest card of each `host` that has a slow one. A job goes at that pace."""
    cards = history.slowdowns.filter(IS_OPEN, pl.col("link").is_null())
    return cards.group_by("host").agg(pl.min("speed")) if cards.height else cards.select("host", "speed")
