"""Hosts to inspect because the jobs on them die."""

from collections.abc import Iterator

import polars as pl

from hearank.domain.actions import Action
from hearank.domain.hostlist import fold_hostlist

_SOURCE = "hearank: Bayesian inference from the jobs that died and those that lived"


def killer_actions(suspected: pl.DataFrame, false_discovery_rate: float) -> Iterator[Action]:
    """Each is wrong with a chance within the rate. Hosts that cannot be told apart get one action between them.

    That has no `host`, and their host list as its `slot`.
    """
    groups = suspected.sort("ever", "host", descending=[True, False]).group_by("alike", maintain_order=True)
    found = groups.agg("host", pl.sum("ever", "now"), pl.first("why", "last_death"))
    for group in found.filter(pl.col("ever") >= 1 - false_discovery_rate, pl.col("now") > 0.5).iter_rows(named=True):
        is_alone = len(group["host"]) == 1
        yield Action(
            action="inspect",
            host=group["host"][0] if is_alone else None,
            slot=None if is_alone else fold_hostlist(group["host"]),
            why=f"{'It' if is_alone else 'One of these hosts'} seems to kill jobs: {group['why']}.",
            rule="kills-jobs",
            source=_SOURCE,
            evidence_at=group["last_death"],
        )
